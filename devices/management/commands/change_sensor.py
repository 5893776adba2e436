from typing import Any

from django.core.management.base import CommandParser

from devices import sensors, visits
from devices.models import Event, Sensor
from devices.serializers import SensorSerializer
from nas.support.commands import Result, ResultCommand
from nas.support.names import find

CHANGES = sensors.CHANGES | {"forget-host-key": visits.forget_login}


class Command(ResultCommand):
    help = "Pin or unpin a sensor's model, revoke its credential, or forget its SSH host key."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")
        parser.add_argument("action", choices=CHANGES)

    def run(self, **options: Any) -> Result:
        CHANGES[options["action"]](find(Sensor, options["name"]), Event.COMMAND_LINE)
        return dict(SensorSerializer(find(Sensor, options["name"])).data)

    def summarise(self, result: Result) -> str:
        return (
            f"{result['name']} is {result['status']}, and {'not ' * (not result['pinned'])}pinned."
        )
