"""How near the cost estimates come: to TFLite Micro's accounts, and to the published timings."""

import random
import statistics
import time
from collections.abc import Iterator

import numpy as np
import torch

from nas.engine.architectures import compact, spaces
from nas.engine.architectures.layers import Architecture, InfeasibleError
from nas.engine.hardware import costs, timing
from nas.engine.tflite import profiling
from nas.engine.training.export import export_tflite
from nas.engine.training.network import Network


def random_architectures(count: int, seed: int) -> Iterator[Architecture]:
    draw = random.Random(seed)
    while count:
        [name] = draw.choices(
            [
                compact.Design(**{k: draw.choice(v) for k, v in compact.CHOICES.items()}).name,
                f"escnas-k{draw.randint(1, 32)}-c{draw.randint(1, 5)}-p{draw.randint(8, 120)}",
                draw.choice(spaces.SPACES["urban"].grid),
            ],
            weights=[2, 2, 1],
        )
        architecture = spaces.build_by_name(
            name, draw.randint(2, 60), multi_label=draw.random() < 0.3
        )
        try:
            costs.estimate_costs(architecture)
        except InfeasibleError:
            continue
        count -= 1
        yield architecture


def export_untrained(architecture: Architecture) -> bytes:
    """Sizes do not depend on what the weights are, as long as the biases are not all zero."""
    network = Network(architecture)
    inputs = (
        np.random.default_rng(0).normal(size=(2, *architecture.front_end.shape)).astype(np.float32)
    )
    network(torch.from_numpy(inputs))  # gives batch norm its statistics
    return export_tflite(architecture, network, inputs)


def measure_untrained(architecture: Architecture) -> costs.Costs:
    return profiling.measure_costs(
        export_untrained(architecture), costs.estimate_costs(architecture)
    )


def leave_one_out() -> list[tuple[str, timing.Stages, timing.Stages]]:
    """Each published ESP32-S3 timing, with its estimate from a fit to the other eight."""
    rows = []
    for architecture, published in timing.ESP32_TIMINGS:
        others = [row for row in timing.ESP32_TIMINGS if row[0] != architecture]
        estimate = timing.estimate_esp32_latency(architecture, timing.fit_esp32(others))
        rows.append((architecture.name, published, estimate))
    return rows


def report(what: str, errors: list[float]) -> None:
    print(f"{what}: median error {statistics.median(errors):.2%}, worst {max(errors):.2%}")


def main() -> None:
    arena, flash, milliseconds = [], [], []
    for architecture in random_architectures(50, seed=1):
        started = time.perf_counter()
        estimate = costs.estimate_costs(architecture)
        milliseconds.append((time.perf_counter() - started) * 1000)
        measured = measure_untrained(architecture)
        assert measured.arena_measured, "this needs the tflite-micro wheel"
        arena.append(abs(estimate.arena_bytes / measured.arena_bytes - 1))
        flash.append(abs(estimate.flash_bytes / measured.flash_bytes - 1))
    report("Arena of 50 random architectures (target: all within 5%)", arena)
    report("Flash of the same", flash)
    print(f"Slowest estimate: {max(milliseconds):.2f} ms (target: under 10)")

    rows = leave_one_out()
    for name, published, fitted in rows:
        print(f"{name:18} published {published.total_ms:5.0f} ms, estimated {fitted.total_ms:5.0f}")
    for stage in ("front_end_ms", "network_ms", "total_ms"):
        errors = [abs(getattr(e, stage) / getattr(p, stage) - 1) for _, p, e in rows]
        report(f"ESP32-S3 {stage}, leaving one out (target: median under 20%)", errors)


if __name__ == "__main__":
    main()
