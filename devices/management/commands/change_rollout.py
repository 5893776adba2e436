from typing import Any

from django.core.management.base import CommandParser

from devices.management.commands.rollout import summary_of
from devices.models import Event
from devices.rollouts import controls
from devices.serializers import RolloutSerializer
from nas.support.commands import Result, ResultCommand


class Command(ResultCommand):
    help = "Pause, resume, cancel, retry or roll back a rollout. Promote or end a shadow run."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("id", type=int)
        parser.add_argument("action", choices=controls.CONTROLS)

    def run(self, **options: Any) -> Result:
        rollout = controls.apply(options["id"], options["action"], Event.COMMAND_LINE)
        return dict(RolloutSerializer(rollout).data)

    def summarise(self, result: Result) -> str:
        return summary_of(result)
