from typing import Any

from django.core.management.base import CommandParser

from nas.datasets.catalogue import CATALOGUE
from nas.datasets.management.commands._importing import (
    ImportCommand,
    add_layout_arguments,
    layout_choices,
)
from nas.support.commands import Result


class Command(ImportCommand):
    help = "Import labelled audio: a folder per class, a spreadsheet, label files or a public set."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("path", nargs="?", default="", help="a folder, or a zip or tar file")
        parser.add_argument("--name", default="")
        offered = [key for key, offer in CATALOGUE.items() if offer.files]
        parser.add_argument("--download", choices=offered, default="", help="in place of a path")
        add_layout_arguments(parser)

    def run(self, **options: Any) -> Result:
        what = {name: options[name] for name in ("name", "path", "download")}
        return self.run_import(**what, **layout_choices(options))
