import time
from typing import Any

from django.core.management.base import CommandParser

from devices.benchmarks import request_benchmark
from devices.models import Event, Sensor
from devices.serializers import BenchmarkSerializer
from nas.registry.models import ModelVersion
from nas.support.commands import Result, ResultCommand
from nas.support.formatting import megabytes, ms, percent
from nas.support.jobs import State
from nas.support.names import find
from sensors_agent.errors import InputError


class Command(ResultCommand):
    help = "Measure a model version on a sensor, without activating it."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("model")
        parser.add_argument("--sensor", required=True, metavar="NAME")
        parser.add_argument("--timeout", type=float, default=120, metavar="SECONDS")

    def run(self, **options: Any) -> Result:
        sensor, model = find(Sensor, options["sensor"]), find(ModelVersion, options["model"])
        benchmark = request_benchmark(sensor, model, Event.COMMAND_LINE)
        deadline = time.monotonic() + options["timeout"]
        while benchmark.state == State.QUEUED:
            if time.monotonic() > deadline:
                raise InputError(f"{sensor} has not answered. It will run it when it connects.")
            time.sleep(0.1)
            benchmark.refresh_from_db()
        if benchmark.state != State.DONE:
            reason = benchmark.error or "The sensor or the model was deleted."
            raise InputError(f"{sensor} could not run it. {reason}")
        return dict(BenchmarkSerializer(benchmark).data)

    def summarise(self, result: Result) -> str:
        times = [
            f"{title}: p50 {ms(result[f'{part}_p50_ms'])}, p95 {ms(result[f'{part}_p95_ms'])}"
            for title, part in [("Front end", "front_end"), ("Network", "network")]
        ]
        return "\n".join(
            [
                f"{result['model']} on {result['hardware']}, for one window",
                *times,
                f"Peak memory: {megabytes(result['peak_memory_bytes'])}",
                f"Same top class as the server: {percent(result['agreement'])}",
            ]
        )
