from typing import Any

from django.core.management.base import CommandParser

from nas.datasets.management.commands._importing import ImportCommand
from nas.datasets.models import Dataset
from nas.support.commands import Result
from nas.support.names import find


class Command(ImportCommand):
    help = "Make a new dataset with the clips of several. Classes of the same name become one."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("datasets", nargs="+", metavar="DATASET")
        parser.add_argument("--name", required=True)

    def run(self, **options: Any) -> Result:
        parts = [find(Dataset, name) for name in options["datasets"]]
        return self.run_import(name=options["name"], combine=parts)
