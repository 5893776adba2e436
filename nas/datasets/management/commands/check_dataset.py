from functools import partial
from typing import Any

from django.core.management.base import CommandParser

from nas.datasets.management.commands._importing import SHOWN, findings
from nas.datasets.models import Dataset
from nas.datasets.report import Report
from nas.datasets.reviewing import new_review, run_review
from nas.datasets.serializers import ReviewSerializer
from nas.support.commands import Result, ResultCommand, progress_bar
from nas.support.formatting import percent
from nas.support.names import find


class Command(ResultCommand):
    help = "List a dataset's faulty clips, and those that are most likely mislabelled."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("dataset")

    def run(self, **options: Any) -> Result:
        dataset = find(Dataset, options["dataset"])
        review = new_review(dataset)
        with progress_bar() as show:
            run_review(review.pk, partial(show, "Listening"))
        review.check_done()
        found = ReviewSerializer(review).data
        return {
            "report": Report(dataset).in_full(),
            **{k: found[k] for k in ("agreement", "suspects")},
        }

    def summarise(self, result: Result) -> str:
        suspects = map(_doubt, result["suspects"][:SHOWN])
        return "\n".join([*findings(result["report"]), "Listen to these first:", *suspects])


def _doubt(suspect: Result) -> str:
    labels, suggested = suspect["labels"], suspect["suggested"]
    given = ", ".join(labels) or "no label"
    line = f"  {suspect['file']}: {given} is {percent(suspect['belief'])} likely"
    if set(labels) == set(suggested):
        return line
    return f"{line}; it sounds like {', '.join(suggested) or 'none'}"
