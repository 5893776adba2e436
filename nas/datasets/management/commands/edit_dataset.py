from typing import Any

from django.core.management.base import CommandParser

from nas.datasets import editing
from nas.datasets.models import Dataset
from nas.datasets.serializers import DatasetSerializer
from nas.support.commands import Result, ResultCommand
from nas.support.names import find


class Command(ResultCommand):
    help = "Change a dataset. Earlier models keep the clips and labels that they had."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("dataset")
        parser.add_argument("edit", choices=editing.EDITS)
        parser.add_argument("name", nargs="?", default="", metavar="CLASS")
        parser.add_argument("to", nargs="?", default="", metavar="NEW", help="a class merges them")

    def run(self, **options: Any) -> Result:
        dataset = find(Dataset, options["dataset"])
        editing.apply(dataset, options["edit"], options["name"], options["to"])
        return dict(DatasetSerializer(dataset).data)

    def summarise(self, result: Result) -> str:
        names = ", ".join(result["class_names"])
        return "{name} has {clips:,} clips. Classes ({classes}): ".format(**result) + f"{names}."
