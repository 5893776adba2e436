from typing import Any

from django.core.management.base import CommandParser

from nas.registry.summaries import summarise_model
from nas.searches.management.commands._running import add_run_arguments, run_to_model
from nas.searches.starting import TRAINING_BUDGET, create_training
from nas.support.commands import Result, ResultCommand


class Command(ResultCommand):
    help = "Train one architecture into a model version."

    def add_arguments(self, parser: CommandParser) -> None:
        add_run_arguments(parser, f"training time for each model (default: {TRAINING_BUDGET})")
        parser.add_argument(
            "--arch", dest="architecture", help="default: the backbone if it fits, or else compact"
        )
        parser.add_argument("--target", help="a device that the model must fit")

    def run(self, **options: Any) -> Result:
        return run_to_model(create_training, options, "architecture")[1]

    def summarise(self, result: Result) -> str:
        return summarise_model(result)
