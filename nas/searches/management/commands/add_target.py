from typing import Any

from django.core.management.base import CommandParser

from nas.engine.hardware.timing import PROCESSORS
from nas.searches.serializers import TargetSerializer
from nas.searches.targets import add_target
from nas.support.commands import Result, ResultCommand


class Command(ResultCommand):
    help = "Describe a device of your own, to search or train for."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--processor", choices=PROCESSORS, required=True, help="the nearest")
        parser.add_argument("--ram-kib", type=int, required=True, help="RAM free for the model")
        parser.add_argument("--flash-kib", type=int, required=True, help="flash free for the model")

    def run(self, **options: Any) -> Result:
        fields = {name: options[name] for name in ("name", "processor", "ram_kib", "flash_kib")}
        return TargetSerializer(add_target(**fields)).data

    def summarise(self, result: Result) -> str:
        return f"Added the target {result['name']}."
