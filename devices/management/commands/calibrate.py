from typing import Any

from django.core.management.base import CommandParser

from devices.models import Event, Sensor
from devices.readings.calibration import calibrate
from devices.serializers import CalibrationSerializer
from nas.support.commands import Result, ResultCommand
from nas.support.names import find


class Command(ResultCommand):
    help = "Turn a sensor's levels from dBFS into dB(A)."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")
        how = parser.add_mutually_exclusive_group(required=True)
        how.add_argument("--sensitivity", type=float, metavar="DBFS", help="at 94 dB, such as -26")
        how.add_argument("--calibrator", action="store_true", help="a 94 dB one is playing now")
        parser.add_argument(
            "--earlier-too", action="store_true", help="apply it to all its readings"
        )

    def run(self, **options: Any) -> Result:
        sensor = find(Sensor, options["name"])
        made = calibrate(sensor, Event.COMMAND_LINE, options["sensitivity"], options["earlier_too"])
        return dict(CalibrationSerializer(made).data)

    def summarise(self, result: Result) -> str:
        return f"Its levels now get {result['offset_db']:+.1f} dB, {result['method']}."
