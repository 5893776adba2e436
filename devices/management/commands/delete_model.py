from typing import Any

from django.core.management.base import CommandParser

from devices.models import Event
from devices.retiring import delete_model
from nas.registry.models import ModelVersion
from nas.support.commands import Result, ResultCommand
from nas.support.names import find


class Command(ResultCommand):
    help = "Delete a model version that no sensor uses. The readings that it made stay."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("model")

    def run(self, **options: Any) -> Result:
        model = find(ModelVersion, options["model"])
        delete_model(model, Event.COMMAND_LINE)
        return {"deleted": model.name}

    def summarise(self, result: Result) -> str:
        return "Deleted {deleted}.".format(**result)
