"""Examines someone else's .tflite file.

It runs as a process of its own, because a damaged file can crash LiteRT or never finish.
"""

import hashlib
import math
import subprocess
import sys
from contextlib import suppress
from itertools import islice
from typing import Literal

import msgspec
import numpy as np
from msgspec import Struct, structs

from nas.engine.architectures.graph import ImportedNetwork
from nas.engine.audio.decoding import MIN_SAMPLE_RATE
from nas.engine.hardware import costs
from nas.engine.hardware.costs import Costs
from nas.engine.tflite import profiling
from nas.engine.tflite.parser import TFLiteGraph
from sensors_agent import selftest
from sensors_agent.benchmark import probe_windows
from sensors_agent.classifier import Classifier
from sensors_agent.errors import InputError
from sensors_agent.frontend import (
    AnyFrontEnd,
    LibrosaMel,
    LogMel,
    RawAudio,
    Waveform,
    window_seconds,
)
from sensors_agent.manifest import Activation, SelfTest

INPUTS = {
    "raw": "Samples from −1 to 1, as YAMNet takes them",
    "librosa_mel": "librosa's mel spectrogram, in decibels",
    "waveform": "ESC-NAS's waveform, scaled to its peak",
    "log_mel": "ESC-NAS's log-mel",
}
MAX_SECONDS = 60  # for the examination
MIN_WINDOW_SECONDS, MAX_WINDOW_SECONDS = 0.1, 30
MAX_SAMPLE_RATE, MAX_FFT_SIZE, MAX_FRAMES = 384_000, 16_384, 8192


class InputFormat(Struct, frozen=True):
    """What the file's own input shape cannot say."""

    input: str
    sample_rate: int
    seconds: float | None = None
    fft_size: int | None = None
    hop: int | None = None
    mels: int | None = None
    low_hz: float | None = None
    high_hz: float | None = None
    reference: Literal["max", "one"] | None = None


class InspectionResult(Struct, frozen=True):
    network: ImportedNetwork
    number_type: str
    activation: Activation
    costs: Costs
    latency_ms: tuple[float, float]
    self_test: SelfTest


_InspectionRequest = tuple[bytes, InputFormat, int, bool]


def inspect_model(
    tflite: bytes, stated: InputFormat, classes: int, multi_label: bool
) -> InspectionResult:
    if tflite[4:8] != b"TFL3":
        raise InputError("This is not a .tflite file.")
    try:
        request = msgspec.msgpack.encode((tflite, stated, classes, multi_label))
    except OverflowError:
        raise InputError("The sample rate, FFT size, hop or mels is far out of range.") from None
    command = [sys.executable, "-P", "-m", __name__]
    try:
        finished = subprocess.run(command, input=request, capture_output=True, timeout=MAX_SECONDS)
    except subprocess.TimeoutExpired:
        raise InputError(
            f"The model is too slow: {MAX_SECONDS} s was not enough to try it."
        ) from None
    if finished.returncode:
        raise InputError("The file is damaged, or uses something that LiteRT cannot run.")
    response: InspectionResult | str = msgspec.msgpack.decode(
        finished.stdout, type=InspectionResult | str
    )
    if isinstance(response, str):
        raise InputError(response)
    return response


def _run_inspection(
    tflite: bytes, stated: InputFormat, classes: int, multi_label: bool
) -> InspectionResult:
    file = TFLiteGraph(tflite)
    if len(file.input_shapes) != 1:
        raise InputError(f"The model must have one input, and it has {len(file.input_shapes)}.")
    front_end = _build_front_end(stated, [side for side in file.input_shapes[0] if side != 1])
    if not MIN_WINDOW_SECONDS <= window_seconds(front_end) <= MAX_WINDOW_SECONDS:
        raise InputError(
            f"Its window would last {window_seconds(front_end):.3g} s, outside "
            f"{MIN_WINDOW_SECONDS} to {MAX_WINDOW_SECONDS} s. Check the sample rate."
        )
    plain = Classifier(tflite, front_end)
    outputs = np.array([plain.score_window(w) for w in islice(probe_windows(front_end), 8)])
    if outputs.shape[1] != classes:
        raise InputError(f"Its first output has {outputs.shape[1]} scores, for {classes} labels.")
    activation: Activation = ""
    if outputs.min() < -0.01 or outputs.max() > 1.01:
        activation = "sigmoid" if multi_label else "softmax"
    classifier = Classifier(tflite, front_end, activation)
    # Times that sensors measure are shared by name, and depend on the front end too.
    identity = hashlib.sha256(tflite + repr(front_end).encode()).hexdigest()[:8]
    network = ImportedNetwork(f"imported-{identity}", front_end, classes, file.list_operators())
    found = structs.replace(
        costs.estimate_costs(network), flash_bytes=len(tflite), flash_measured=True
    )
    peak = max(layer.live_bytes for layer in file.list_layers())  # the estimate counts in int8
    found = structs.replace(found, arena_bytes=max(peak, found.arena_bytes))
    with suppress(RuntimeError):  # TFLite Micro lacks one of its operators
        found = profiling.measure_costs(tflite, found)
    latency = profiling.measure_latency_ms(classifier, repeats=20)
    return InspectionResult(
        network, file.number_type, activation, found, latency, selftest.record(classifier)
    )


def _build_front_end(stated: InputFormat, sides: list[int]) -> AnyFrontEnd:
    rate = stated.sample_rate
    if not MIN_SAMPLE_RATE <= rate <= MAX_SAMPLE_RATE:
        raise InputError(f"The sample rate must be {MIN_SAMPLE_RATE:,} to {MAX_SAMPLE_RATE:,} Hz.")
    if not 0 < (stated.seconds or 1) <= MAX_WINDOW_SECONDS:
        raise InputError(f"A window lasts up to {MAX_WINDOW_SECONDS} s.")
    samples = round(stated.seconds * rate) if stated.seconds else 0
    if stated.input in ("raw", "waveform"):
        if len(sides) > 1:
            raise InputError(f"The model takes {sides} values: a spectrogram, and not samples.")
        if not (samples := samples or math.prod(sides) * len(sides)):
            raise InputError("The model takes audio of any length. Give the seconds in a window.")
        return (RawAudio if stated.input == "raw" else Waveform)(rate, samples)
    size, hop, mels = stated.fft_size, stated.hop, stated.mels
    if not (size and hop and mels):
        raise InputError("A spectrogram needs its FFT size, its hop and its number of mels.")
    if len(sides) != 2 or mels not in sides:
        raise InputError(f"The model takes {sides} values, which is not frames of {mels} mels.")
    frames, high = math.prod(sides) // mels, stated.high_hz or rate / 2
    if not (16 <= size <= MAX_FFT_SIZE and hop > 0 and frames <= MAX_FRAMES):
        raise InputError(
            f"The FFT size must be 16 to {MAX_FFT_SIZE:,}, in {MAX_FRAMES:,} frames or fewer."
        )
    if not 0 <= (stated.low_hz or 0) < high <= rate / 2:
        raise InputError("The band must lie between 0 Hz and half the sample rate.")
    if stated.input == "log_mel":
        if high != rate / 2:
            raise InputError("log_mel always reaches half the sample rate. Give no upper limit.")
        found = LogMel(rate, size, hop, mels, frames)
        return found if stated.low_hz is None else structs.replace(found, low_hz=stated.low_hz)
    if stated.reference is None:
        raise InputError("Say what power_to_db took as its reference: max, or one (its default).")
    return LibrosaMel(
        rate, samples or (frames - 1) * hop, size, hop, mels, stated.low_hz or 0, high,
        stated.reference, mels_first=sides[0] == mels,
    )  # fmt: skip


if __name__ == "__main__":
    result: InspectionResult | str
    try:
        result = _run_inspection(
            *msgspec.msgpack.decode(sys.stdin.buffer.read(), type=_InspectionRequest)
        )
    except InputError as error:
        result = str(error)
    sys.stdout.buffer.write(msgspec.msgpack.encode(result))
