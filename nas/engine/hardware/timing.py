"""Estimated time on processors that are not at hand, from published measurements."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
from msgspec import Struct

from nas.engine.architectures import spaces
from nas.engine.architectures.graph import Operator, Runnable, list_operators
from nas.engine.architectures.layers import Architecture
from sensors_agent.frontend import AnyFrontEnd, KaldiMel, LibrosaMel, LogMel, window_seconds

PROCESSORS = {"pi-3": "Raspberry Pi 3 B+", "esp32-s3": "ESP32-S3 at 240 MHz"}
REAL_TIME_MS = 1000  # for a second of audio


class Timing(Struct, frozen=True):
    """From audio to scores on some processor."""

    ms_per_window: float
    ms_per_second: float
    measured: bool

    @classmethod
    def of(cls, architecture: Runnable, ms_per_window: float, measured: bool) -> Timing:
        return cls(ms_per_window, ms_per_window / window_seconds(architecture.front_end), measured)

    @property
    def origin(self) -> str:
        return "measured" if self.measured else "estimated"


class Stages(Struct, frozen=True):
    """Milliseconds for one window."""

    front_end_ms: float
    network_ms: float

    @property
    def total_ms(self) -> float:
        return self.front_end_ms + self.network_ms


Timings = Sequence[tuple[Architecture, Stages]]

# Cassens et al. (2025), Table 4, measured on an ESP32-S3 at 240 MHz.
ESP32_TIMINGS: Timings = [
    (spaces.build_urban(size, mels, classes=11), Stages(front_end_ms, network_ms))
    for size, row in {
        "small": (79, 155, 250),
        "medium": (239, 476, 759),
        "large": (1040, 2069, 3844),
    }.items()
    for mels, front_end_ms, network_ms in zip((32, 64, 104), (107, 113, 118), row, strict=True)
]
# Ranmal et al. (2024), Table 6, measured on a Raspberry Pi 3 B+.
PI_TIMING = (spaces.build_escnas(16, 4, classes=26), 57.33)

_ESP32_CYCLES_PER_MS = 240_000
_ESP32_CACHE_BYTES = 32 * 1024


@lru_cache(maxsize=1024)  # a search's page asks several times for each trial
def estimate_latency(architecture: Runnable, processor: str) -> Stages:
    if processor == "esp32-s3":
        return estimate_esp32_latency(architecture, _get_esp32_rates())
    reference, reference_ms = PI_TIMING
    ms_per_mac = reference_ms / _count_macs(reference)
    # One figure gives one rate. An FFT butterfly counts as four MACs, two per point and stage.
    fft_work, mel_work = _count_front_end_work(architecture.front_end)
    return Stages(
        float(2 * fft_work + mel_work) * ms_per_mac, _count_macs(architecture) * ms_per_mac
    )


def estimate_esp32_latency(architecture: Runnable, rates: tuple[np.ndarray, np.ndarray]) -> Stages:
    graph = list_operators(architecture)
    known_cycles = sum(_estimate_kernel_cycles(graph, operator) for operator in graph)
    return Stages(
        front_end_ms=float(rates[0] @ _count_front_end_work(architecture.front_end)),
        network_ms=float(rates[1] @ _count_network_work(graph))
        + known_cycles / _ESP32_CYCLES_PER_MS,
    )


def fit_esp32(timings: Timings) -> tuple[np.ndarray, np.ndarray]:
    """Milliseconds per unit of front-end and network work, with the least relative error."""
    front_ends = [
        _count_front_end_work(model.front_end) / time.front_end_ms for model, time in timings
    ]
    networks = [
        _count_network_work(list_operators(model)) / time.network_ms for model, time in timings
    ]
    ones = np.ones(len(timings))
    return np.linalg.lstsq(front_ends, ones)[0], np.linalg.lstsq(networks, ones)[0]


@cache
def _get_esp32_rates() -> tuple[np.ndarray, np.ndarray]:
    return fit_esp32(ESP32_TIMINGS)


def _count_macs(architecture: Runnable) -> int:
    return sum(operator.macs for operator in list_operators(architecture))


def _count_front_end_work(front_end: AnyFrontEnd) -> np.ndarray:
    """FFT points times stages, and values written."""
    if not isinstance(front_end, LogMel | KaldiMel | LibrosaMel):
        # Scaling a sample is counted as one point of one stage.
        return np.array([front_end.window_samples, 0])
    size = front_end.fft_size
    return front_end.frames * np.array([size * math.log2(size), front_end.mels])


def _count_network_work(graph: list[Operator]) -> np.ndarray:
    """General MACs, those whose filters overflow the data cache, and values requantised."""
    general = [operator for operator in graph if operator.kind in ("conv", "dense")]
    return np.array(
        [
            sum(operator.macs for operator in general),
            sum(operator.macs for operator in general if operator.weights > _ESP32_CACHE_BYTES),
            sum(operator.size for operator in general),
        ]
    )


def _estimate_kernel_cycles(graph: list[Operator], operator: Operator) -> float:
    """Kernels that the nine timed models do not use.

    The fast rates are ESP-NN's own benchmarks. The others are cautious guesses.
    """
    channels = graph[operator.inputs[0]].shape[2] if operator.inputs else 0
    match operator.kind:
        case "pointwise":
            return operator.macs * (2.4 if channels % 8 == 0 else 10)
        case "depthwise":
            return operator.macs * (5 if channels % 16 == 0 else 15)
        case "mean":
            return graph[operator.inputs[0]].size * 30
        case "add" | "transpose" | "activation":
            return operator.size * 30
        case "pad":
            return operator.size * 2
    return 0
