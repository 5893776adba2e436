from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from escnas_web import backups
from nas.support.commands import Result, ResultCommand, progress_bar


class Command(ResultCommand):
    help = "Fill a new installation from a backup, before it is started. Sensors then carry on."
    is_audited = False  # until there is a table for that

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)

    def run(self, **options: Any) -> Result:
        with options["file"].open("rb") as file, progress_bar() as show:
            about = backups.restore(file, show)
        self.is_audited = True
        return {name: getattr(about, name) for name in ("made_at", "rows", "files")}

    def summarise(self, result: Result) -> str:
        return "Restored {rows:,} rows and {files:,} files, as of {made_at}.".format(**result)
