from datetime import date
from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from devices.models import Group, Sensor
from devices.readings import exports
from devices.readings.report import Question
from nas.support.commands import Result, ResultCommand, whole_file
from nas.support.names import choose, find


class Command(ResultCommand):
    help = "Write readings, events or levels to a CSV or GeoJSON file."

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_argument
        add("kind", choices=exports.KINDS)
        add("--out", type=Path, required=True, metavar="FILE", help="ending in .csv or .geojson")
        add("--sensor", metavar="NAME")
        add("--group", metavar="NAME", help="default: all sensors")
        add(
            "--first", type=date.fromisoformat, metavar="DAY", help="default: the day before --last"
        )
        add("--last", type=date.fromisoformat, metavar="DAY", help="default: today")

    def run(self, **options: Any) -> Result:
        path, sensor, group = options["out"], options["sensor"], options["group"]
        form = choose({f".{form}": form for form in exports.FORMATS}, path.suffix.lower(), "format")
        question = Question.of(
            sensor and find(Sensor, sensor),
            group and find(Group, group),
            options["first"],
            options["last"],
        )
        with whole_file(path) as file:
            file.writelines(
                exports.export(options["kind"], form, question.sensors, question.period)
            )
        return {"file": str(path), "bytes": path.stat().st_size}

    def summarise(self, result: Result) -> str:
        return f"Wrote {result['bytes']:,} bytes to {result['file']}."
