from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from devices import sensor_table
from devices.address import server_address
from devices.models import Event
from devices.serializers import invitation
from nas.support.commands import Result, ResultCommand


class Command(ResultCommand):
    help = "Register sensors from a CSV file, and print a CSV of their install commands."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path, help="name, latitude, longitude, and perhaps groups")

    def run(self, **options: Any) -> Result:
        path, server = options["file"], server_address()
        with path.open("rb") as file:
            imported = sensor_table.import_sensors(file, path.name, Event.COMMAND_LINE)
        return {"sensors": [invitation(*pair, server) for pair in imported]}

    def summarise(self, result: Result) -> str:
        return sensor_table.as_csv(result["sensors"])
