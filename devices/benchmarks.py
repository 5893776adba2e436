"""Measuring a model on a sensor, without activating it."""

import statistics
from collections import defaultdict
from typing import Any

import numpy as np
from django.db import transaction

from devices.models import Benchmark, Event, Sensor
from nas.registry.device_times import record_measurement
from nas.registry.models import ModelVersion
from nas.support.jobs import State
from sensors_agent.benchmark import probe_windows
from sensors_agent.errors import InputError
from sensors_agent.manifest import SCORE_STEPS, score_bytes
from sensors_agent.protocol import PROBE_WINDOWS, Figures, Measured

FIGURES = (
    "front_end_p50_ms", "front_end_p95_ms", "network_p50_ms", "network_p95_ms",
    "peak_memory_bytes", "agreement", "largest_difference",
)  # fmt: skip


def request_benchmark(sensor: Sensor, model: ModelVersion, who: str) -> Benchmark:
    """An offline sensor runs it when it returns."""
    if queued := sensor.benchmarks.filter(model=model, state=State.QUEUED).first():
        return queued
    front_end = model.manifest.front_end
    classifier = model.classifier()
    scores = (classifier.score_window(window) for window in probe_windows(front_end))
    expected = b"".join(map(score_bytes, scores))
    with transaction.atomic():
        Event.objects.create(who=who, what=f"Benchmarked {model} on {sensor}.", sensor=sensor)
        return sensor.benchmarks.create(model=model, expected=expected)


def record_result(sensor_id: int, result: Measured) -> None:
    benchmark = Benchmark.objects.filter(pk=result.benchmark, sensor=sensor_id).first()
    if benchmark is None or (sensor := benchmark.sensor) is None:
        raise InputError(f"Benchmark {result.benchmark} is not one of this sensor's.")
    row, figures = Benchmark.objects.filter(pk=benchmark.pk, state=State.QUEUED), result.figures
    if figures is None or len(b"".join(figures.scores)) != len(benchmark.expected):
        row.update(state=State.FAILED, error=result.reason or "It gave the wrong number of scores.")
        return
    values = dict(zip(FIGURES, _values(figures, bytes(benchmark.expected)), strict=True))
    row.update(state=State.DONE, hardware=sensor.hardware, **values)
    total_ms = figures.front_end_ms[0] + figures.network_ms[0]
    record_measurement(benchmark.model, sensor.key, sensor.hardware, total_ms)


def _values(figures: Figures, expected: bytes) -> tuple[float, ...]:
    theirs, ours = (
        np.frombuffer(scores, np.uint8).reshape(PROBE_WINDOWS, -1).astype(int)
        for scores in (b"".join(figures.scores), expected)
    )
    return (
        *figures.front_end_ms,
        *figures.network_ms,
        figures.peak_memory_bytes,
        float((theirs.argmax(axis=1) == ours.argmax(axis=1)).mean()),
        float(np.abs(theirs - ours).max() / SCORE_STEPS),
    )


def by_hardware(model: ModelVersion) -> list[dict[str, Any]]:
    """Medians of the costs, and the worst of the agreement."""
    runs = defaultdict(list)
    for run in model.benchmarks.filter(state=State.DONE).values("hardware", *FIGURES):
        runs[run["hardware"]].append(run)
    worst = {"agreement": min, "largest_difference": max}
    return [
        {"hardware": hardware, "runs": len(own)}
        | {name: worst.get(name, statistics.median)([run[name] for run in own]) for name in FIGURES}
        for hardware, own in sorted(runs.items())
    ]
