from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from nas.datasets.exporting import as_zip
from nas.datasets.models import Dataset
from nas.support.commands import Result, ResultCommand, whole_file
from nas.support.names import find


class Command(ResultCommand):
    help = "Write a dataset as a zip, with its labels, folds and sources in a labels.csv."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("dataset")
        parser.add_argument("--out", type=Path, required=True, metavar="FILE")

    def run(self, **options: Any) -> Result:
        with whole_file(options["out"]) as file:
            file.writelines(as_zip(find(Dataset, options["dataset"])))
        return {"file": str(options["out"].resolve())}

    def summarise(self, result: Result) -> str:
        return str(result["file"])
