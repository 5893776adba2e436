from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from escnas_web import backups
from nas.support.commands import Result, ResultCommand, progress_bar, whole_file


class Command(ResultCommand):
    help = "Write the database, clips, models and keys to one file. The server may be running."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path, help="such as escnas.zip; it holds private keys")

    def run(self, **options: Any) -> Result:
        with whole_file(options["file"], mode=0o600) as file, progress_bar() as show:
            about = backups.back_up(file, show)
        result = {
            name: getattr(about, name) for name in ("made_at", "rows", "files", "missing_files")
        }
        if missing := about.missing_files:
            result["error"] = (
                f"{len(missing):,} files are not in it, such as {missing[0]}. "
                "If something was deleted meanwhile, run it again."
            )
        return result | {"file": str(options["file"])}

    def summarise(self, result: Result) -> str:
        return "Wrote {rows:,} rows and {files:,} files to {file}.".format(**result)
