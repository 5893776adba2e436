from typing import Any

from django.core.management.base import CommandParser

from nas.registry.serializers import ModelVersionSerializer
from nas.registry.starter import DEFAULT_NAME, STARTER_TARGETS, create_starter_job, run_starter_job
from nas.registry.summaries import summarise_costs
from nas.support.commands import Result, ResultCommand, progress_bar


class Command(ResultCommand):
    help = "Make a model version from the pretrained AudioSet backbone, with no dataset."

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_argument
        add(
            "--class",
            action="append",
            dest="classes",
            metavar="NAME",
            help="an AudioSet class; may be repeated (default: the 11 urban classes)",
        )
        add("--name", default=DEFAULT_NAME, help=f"default: {DEFAULT_NAME}")
        add("--target", choices=STARTER_TARGETS, default=STARTER_TARGETS[0])

    def run(self, **options: Any) -> Result:
        job = create_starter_job(options["classes"] or (), options["name"], options["target"])
        with progress_bar() as show_progress:
            run_starter_job(job.pk, show_progress)
        job.check_done()
        return dict(ModelVersionSerializer(job.result).data)

    def summarise(self, result: Result) -> str:
        return (
            f"Model {result['model']}: {'; '.join(result['labels'])}\n"
            f"{result['score_method']}\n{summarise_costs(result)}"
        )
