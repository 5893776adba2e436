from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from nas.registry.downloads import DOWNLOADS
from nas.registry.models import ModelVersion
from nas.support.commands import Result, ResultCommand
from nas.support.names import find


class Command(ResultCommand):
    help = "Write a model version's .tflite file, signed bundle, C array and card to a folder."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("model")
        parser.add_argument("--out", type=Path, required=True, metavar="DIR")

    def run(self, **options: Any) -> Result:
        version = find(ModelVersion, options["model"])
        contents = {kind: form.make(version) for kind, form in DOWNLOADS.items()}
        folder = options["out"].resolve()
        folder.mkdir(parents=True, exist_ok=True)
        paths = {kind: folder / (version.name + DOWNLOADS[kind].suffix) for kind in contents}
        for kind, path in paths.items():
            path.write_bytes(contents[kind])
        return {kind: str(path) for kind, path in paths.items()}

    def summarise(self, result: Result) -> str:
        return "\n".join(result.values())
