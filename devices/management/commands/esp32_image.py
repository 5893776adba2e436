from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from devices import esp32
from devices.address import server_address
from devices.management.commands._secrets import ask_secret
from devices.models import Event, Sensor
from nas.support.commands import Result, ResultCommand
from nas.support.names import find
from sensors_agent.esp32.limits import BOARDS
from sensors_agent.files import write_atomically


class Command(ResultCommand):
    help = "Write a sensor's ESP32-S3 settings. It reads the Wi-Fi password from its input."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("sensor")
        parser.add_argument("--ssid", required=True, help="the Wi-Fi network")
        parser.add_argument("--board", choices=BOARDS, default="esp32-s3")
        parser.add_argument("--server", metavar="URL", help="as the board reaches it")
        parser.add_argument("--out", type=Path, metavar="FILE")

    def run(self, **options: Any) -> Result:
        sensor = find(Sensor, options["sensor"])
        image = esp32.nvs_image(
            sensor,
            Event.COMMAND_LINE,
            options["server"] or server_address(),
            options["ssid"],
            ask_secret("Wi-Fi password"),
            options["board"],
        )
        write_atomically(path := options["out"] or Path(esp32.image_name(sensor)), image)
        return {"file": str(path), "flash_command": esp32.flash_command(str(path))}

    def summarise(self, result: Result) -> str:
        return f"{esp32.UNTRIED}\nAfter the firmware, flash this:\n\n  {result['flash_command']}"
