from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from nas.registry.classifying import FileClassifier
from nas.registry.models import ModelVersion
from nas.support.commands import Result, ResultCommand, progress_bar
from nas.support.formatting import percent
from nas.support.names import find
from sensors_agent.errors import InputError


class Command(ResultCommand):
    help = "Label audio files with a model version."
    is_audited = False

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("model")
        parser.add_argument("files", nargs="+", metavar="FILE")
        parser.add_argument("--events", action="store_true", help="list what is heard when")

    def run(self, **options: Any) -> Result:
        self._lists_events = options["events"]
        classifier = FileClassifier(find(ModelVersion, options["model"]))
        results, problems = [], []
        with progress_bar() as show:
            for done, name in enumerate(options["files"]):
                show("Classifying", done / len(options["files"]))
                try:
                    with Path(name).open("rb") as file:
                        results.append(classifier.classify(name, file))
                except (InputError, OSError) as error:
                    problems.append(
                        {"file": name, "reason": getattr(error, "strerror", str(error))}
                    )
        error_lines = "\n".join("{file}: {reason}".format(**problem) for problem in problems)
        return {"results": results, "problems": problems} | (
            {"error": error_lines} if problems else {}
        )

    def summarise(self, result: Result) -> str:
        lines = []
        for row in result["results"]:
            lines.append(f"{row['file']}: {_heard(row)}")
            for event in row["events"] * self._lists_events:
                lines.append(
                    "  {start:9.2f} to {end:9.2f} s  {label} ({score:.0%})".format(**event)
                )
        return "\n".join(lines)


def _heard(row: Result) -> str:
    classes = [f"{name} ({percent(row['scores'][name])})" for name in row["labels"]]
    text = ", ".join(classes) or str(row["label"])
    if row["gated"]:
        text += f" (at {row['level_db']} dBFS, the noise gate stopped {', '.join(row['gated'])})"
    return text
