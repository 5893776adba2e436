"""Figures read from an exported file, as opposed to those estimated in costs.py."""

import re

import msgspec
import numpy as np

from nas.engine.hardware.costs import Costs
from nas.engine.native_output import captured_stderr
from sensors_agent.classifier import Classifier


def measure_costs(tflite: bytes, estimate: Costs) -> Costs:
    costs = msgspec.structs.replace(estimate, flash_bytes=len(tflite), flash_measured=True)
    try:
        from tflite_micro.python.tflite_micro import runtime
    except ModuleNotFoundError:  # built for Linux x86-64 only; the arena stays an estimate
        return costs
    with captured_stderr() as output:
        interpreter = runtime.Interpreter.from_bytes(
            tflite, arena_size=2 * estimate.arena_bytes + 2**20
        )
        interpreter.print_allocations()
        output.seek(0)
        [arena] = re.findall(rb"Arena allocation total (\d+) bytes", output.read())
    return msgspec.structs.replace(costs, arena_bytes=int(arena), arena_measured=True)


def measure_latency_ms(classifier: Classifier, repeats: int = 40) -> tuple[float, float]:
    """Median and 95th percentile from a window of audio to its scores, on one thread here."""
    size = classifier.front_end.window_samples
    window = np.random.default_rng(0).uniform(-1, 1, size).astype(np.float32)
    median, tail = np.percentile(classifier.time_windows(window, repeats), [50, 95])
    return float(median), float(tail)
