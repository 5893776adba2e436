from functools import partial
from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from nas.datasets.class_lists import read_mapping
from nas.datasets.models import Dataset
from nas.registry.assessing import new_assessment, run_assessment
from nas.registry.models import ModelVersion
from nas.registry.serializers import AssessmentSerializer
from nas.registry.summaries import summarise_detection, summarise_score
from nas.support.commands import Result, ResultCommand, progress_bar
from nas.support.formatting import percent
from nas.support.names import find


class Command(ResultCommand):
    help = "Score a model version on a dataset. Clips of other sounds give its false alarms."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("model")
        parser.add_argument("dataset")
        parser.add_argument(
            "--classes", type=Path, metavar="FILE", help="a table of class and label, to pair them"
        )

    def run(self, **options: Any) -> Result:
        table = options["classes"]
        assessment = new_assessment(
            find(ModelVersion, options["model"]),
            find(Dataset, options["dataset"]),
            table and read_mapping(table.read_bytes(), table.name),
        )
        with progress_bar() as show:
            run_assessment(assessment.pk, partial(show, "Scoring"))
        assessment.check_done()
        return dict(AssessmentSerializer(assessment).data)

    def summarise(self, result: Result) -> str:
        if result["score"] is None:
            return f"No clip is labelled with a class of the model.\n{summarise_detection(result)}"
        others = f" {result['left_out']:,} clips of other classes are not in that score." * bool(
            result["left_out"]
        )
        score = (
            f"{summarise_score(result)} and {percent(result['average_precision'])} macro average "
            f"precision, on {result['clips']:,} clips.{others} {result['warning']}"
        )
        return f"{score.strip()}\n{summarise_detection(result)}"
