from typing import Any

from django.core.management.base import CommandParser

from nas.registry.describing import describe
from nas.registry.summaries import summarise_costs
from nas.support.commands import Result, ResultCommand


class Command(ResultCommand):
    help = "Estimate what an architecture costs, without training it."
    is_audited = False

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("architecture", help="such as compact or escnas-k16-c4")
        parser.add_argument("--classes", type=int, required=True)

    def run(self, **options: Any) -> Result:
        return describe(options["architecture"], options["classes"])

    def summarise(self, result: Result) -> str:
        return summarise_costs(result)
