from typing import Any

from django.core.management.base import CommandParser

from nas.datasets.management.commands._importing import (
    ImportCommand,
    add_layout_arguments,
    layout_choices,
)
from nas.datasets.models import Dataset
from nas.support.commands import Result
from nas.support.names import find


class Command(ImportCommand):
    help = "Add labelled audio to a dataset, in any layout that import_dataset takes."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("dataset")
        parser.add_argument("path")
        add_layout_arguments(parser)

    def run(self, **options: Any) -> Result:
        into = find(Dataset, options["dataset"])
        return self.run_import(into=into, path=options["path"], **layout_choices(options))
