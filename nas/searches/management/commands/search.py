from typing import Any

from django.core.management.base import CommandParser

from nas.engine.architectures import spaces
from nas.engine.hardware import targets
from nas.engine.search import strategies
from nas.registry.summaries import summarise_model
from nas.searches.management.commands._running import add_run_arguments, run_to_model
from nas.searches.serializers import SearchSerializer
from nas.searches.starting import SEARCH_BUDGET, create_search
from nas.support.commands import Result, ResultCommand
from nas.support.formatting import ms, percent

WIDTH = 44  # of the longest architecture names


class Command(ResultCommand):
    help = "Search for the best architecture that fits a target, and train it."

    def add_arguments(self, parser: CommandParser) -> None:
        add_run_arguments(parser, f"time for the whole search (default: {SEARCH_BUDGET})")
        parser.add_argument("--target", help=f"default: {targets.DEFAULT_TARGET}")
        parser.add_argument("--strategy", choices=strategies.STRATEGIES, help="default: bayes")
        parser.add_argument(
            "--space",
            choices=spaces.SPACES,
            help="default: backbone if it fits, or else compact; urban for a grid",
        )
        parser.add_argument(
            "--include-unfit", action="store_true", help="in a grid, also train what does not fit"
        )

    def run(self, **options: Any) -> Result:
        search, model = run_to_model(create_search, options, "strategy", "space", "include_unfit")
        found = SearchSerializer(search).data
        return {**model, "search": search.pk} | {
            k: found[k] for k in ("trials", "results", "pareto", "teacher_score")
        }

    def summarise(self, result: Result) -> str:
        skipped = [
            f"{t['architecture']:{WIDTH}} {t['state']}. {t['error']}"
            for t in result["trials"]
            if t["error"]
        ]
        rows = list(map(_row, result["results"]))
        if result["teacher_score"] is not None:
            rows.append(f"{'the teacher':{WIDTH}} {percent(result['teacher_score']):>6}")
        return "\n".join([*skipped, *rows, summarise_model(result)])


def _row(found: Result) -> str:
    time = found["time"]
    notes = [
        found["model"],
        found["pareto"] and "Pareto-optimal",
        not found["fits"] and "does not fit",
    ]
    return (
        f"{found['architecture']:{WIDTH}} {percent(found['score']):>6} "
        f"{ms(time['ms_per_second']):>9} per second "
        f"({'measured' if time['measured'] else 'estimated'})  "
        + ", ".join(str(note) for note in notes if note)
    )
