from typing import Any

from django.core.management.base import CommandParser

from nas.datasets.models import Dataset
from nas.engine.evaluation.calibration import DEFAULT_FALSE_ALARMS_PER_HOUR
from nas.registry.calibration import create_calibration_job, run_calibration_job
from nas.registry.models import ModelVersion
from nas.registry.serializers import ModelVersionSerializer
from nas.registry.summaries import summarise_detection
from nas.support.commands import Result, ResultCommand, progress_bar
from nas.support.names import find
from sensors_agent.errors import InputError


class Command(ResultCommand):
    help = "Set a model's thresholds from a false-alarm budget or by hand, as a new version."

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_argument
        add("model")
        add("--background", metavar="DATASET", help="the sites' sound (default: the model's own)")
        add(
            "--false-alarms-per-hour",
            type=float,
            metavar="N",
            help=f"for all classes together (default: {DEFAULT_FALSE_ALARMS_PER_HOUR:g}, "
            "unless there is a --threshold)",
        )
        add("--threshold", action="append", metavar="CLASS=X", help="may be repeated")
        add("--test-dataset", metavar="DATASET", help="for recall (default: the model's test fold)")

    def run(self, **options: Any) -> Result:
        background, test_dataset = (
            find(Dataset, name) if name else None
            for name in (options["background"], options["test_dataset"])
        )
        job = create_calibration_job(
            find(ModelVersion, options["model"]),
            background,
            options["false_alarms_per_hour"],
            _parse_thresholds(options["threshold"] or []),
            test_dataset,
        )
        with progress_bar() as show_progress:
            run_calibration_job(job.pk, show_progress)
        job.check_done()
        return dict(ModelVersionSerializer(job.result).data)

    def summarise(self, result: Result) -> str:
        thresholds = ", ".join(
            f"{name} {value:.2f}" for name, value in result["thresholds"].items()
        )
        return f"Model {result['model']}\nThresholds: {thresholds}\n{summarise_detection(result)}"


def _parse_thresholds(arguments: list[str]) -> dict[str, float]:
    thresholds = {}
    for argument in arguments:
        name, _, value = argument.rpartition("=")
        if name in thresholds:
            raise InputError(f"The threshold of {name} is given twice.")
        try:
            thresholds[name] = float(value)
        except ValueError:
            raise InputError(
                f"--threshold takes CLASS=X, such as dog=0.6, not {argument!r}."
            ) from None
    return thresholds
