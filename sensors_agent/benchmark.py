"""Measures a model without activating it.

It runs as a process of its own, with the public key as its argument and the bundle on standard
input. So its peak memory is its own, and a model that crashes takes nothing else with it.
"""

import hashlib
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np

from sensors_agent.bundle import unpack
from sensors_agent.classifier import Classifier
from sensors_agent.errors import InputError
from sensors_agent.frontend import AnyFrontEnd, Floats
from sensors_agent.manifest import score_bytes
from sensors_agent.protocol import PROBE_WINDOWS, Figures

ROUNDS, ENOUGH_SECONDS = 4, 20
MIXERS = (0x9E3779B1, 0x85EBCA6B)


def probes() -> list[tuple[int, int, int, float]]:
    """For each window: its pitch, sweep and pulse, in 2**32ths of a turn, and its noise."""
    drawn = (hashlib.shake_128(bytes([number])).digest(4) for number in range(PROBE_WINDOWS))
    return [
        (round(1.4e7 * 100 ** (a / 255)), 20 * b, 2000 * (c + 1), round(0.003 ** (d / 255), 5))
        for a, b, c, d in drawn
    ]


def probe_windows(front_end: AnyFrontEnd) -> Iterator[Floats]:
    """Synthetic sweeps in noise. They count in 32-bit integers, as a microcontroller can."""
    count = np.arange(front_end.window_samples, dtype=np.uint32)
    for pitch, sweep, pulse, noise in probes():
        phase, fade = (pitch + sweep * count) * count / 2**32, pulse * count / 2**32
        mixed = (count + pitch) * np.uint32(MIXERS[0])
        hiss = (mixed ^ mixed >> 15) * np.uint32(MIXERS[1]) / 2**32 - 0.5
        yield (np.sin(2 * np.pi * phase) * fade**2 / 2 + noise * hiss).astype(np.float32)


def measure(classifier: Classifier) -> Figures:
    times, scores, started = [], [], time.monotonic()
    for _ in range(ROUNDS):
        for window in probe_windows(classifier.front_end):
            before = time.perf_counter()
            quantised = classifier.quantise(window)
            between = time.perf_counter()
            found = classifier.run_network(quantised)
            times.append((between - before, time.perf_counter() - between))
            scores.append(score_bytes(found))
        if time.monotonic() - started > ENOUGH_SECONDS:
            break
    front_end, network = np.percentile(np.array(times[1:]) * 1000, [50, 95], axis=0).T.tolist()
    # getrusage would give the parent's peak, if that were higher.
    [peak_kib] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return Figures(tuple(front_end), tuple(network), int(peak_kib) * 1024, scores[:PROBE_WINDOWS])


if __name__ == "__main__":
    try:
        bundle = unpack(sys.stdin.buffer.read(), bytes.fromhex(sys.argv[1]))
        figures = measure(Classifier.of(bundle.tflite, bundle.manifest))
    except InputError as error:
        sys.exit(str(error))
    sys.stdout.buffer.write(msgspec.json.encode(figures))
