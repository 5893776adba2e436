from typing import Any

from django.core.management.base import CommandParser

from devices.address import server_address
from devices.sensors import register
from devices.serializers import invitation
from nas.support.commands import Result, ResultCommand


class Command(ResultCommand):
    help = "Register a sensor, and get its one-time enrolment code."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--lat", type=float, required=True, help="degrees north")
        parser.add_argument("--lon", type=float, required=True, help="degrees east")
        parser.add_argument("--group", action="append", default=[], help="may be repeated")

    def run(self, **options: Any) -> Result:
        sensor, code = register(options["name"], options["lat"], options["lon"], options["group"])
        return invitation(sensor, code, server_address())

    def summarise(self, result: Result) -> str:
        return (
            f"Added {result['sensor']}. To install the agent as a service, run this on the sensor:"
            f"\n\n  {result['install_command']}\n\n"
            f"Or, where the agent is installed already:\n\n  {result['command']}"
        )
