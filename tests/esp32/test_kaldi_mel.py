"""The core's `kaldi_mel` front end against Python's. It also runs under the sanitizers."""

import json
import random

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from sensors_agent import bundle, protocol, selftest
from sensors_agent.esp32 import limits
from sensors_agent.esp32.virtual.board import _Network, _Tensor
from sensors_agent.frontend import KaldiMel, features
from sensors_agent.manifest import Manifest, NoiseGate
from tests.esp32.conftest import STRICT
from tests.esp32.rig import KEY, Rig
from tests.esp32.test_core import garbled

pytestmark = STRICT
PSRAM_BOARD = limits.BOARDS["esp32-s3-psram"]
DEFAULT = KaldiMel(32_000, 160_000, 1024, 800, 320, 128, 15_000, 0.97, 0.3)
SHORT = replace(DEFAULT, window_samples=16_000)
INPUT_SCALE, INPUT_ZERO_POINT = 0.0125, -15  # covers ln(KALDI_FLOOR) up to the highest feature
FRONT_ENDS = {
    "5 s": DEFAULT,
    "0.5 s": SHORT,
    "10 s": replace(DEFAULT, window_samples=320_000),
    "no trailing samples": replace(DEFAULT, window_samples=16_161),
    "most trailing samples": replace(DEFAULT, window_samples=16_160),
    "no zero padding": replace(SHORT, frame_samples=1024, high_hz=16_000),
    "odd frame shorter than the hop": KaldiMel(16_000, 8400, 512, 201, 450, 40, 7000, 0.5, 2),
    "empty bands": replace(SHORT, high_hz=2000),
}


class StubNetworkRig(Rig):
    """Replaces the interpreter with a stub that records its input and outputs one score of 0."""

    def __init__(self, front_end, **options):
        super().__init__(PSRAM_BOARD, **options)
        self.input, self.output = np.zeros(front_end.shape, np.int8), np.zeros(1, np.int8)
        self.on_invoke = lambda: None

    def load_network(self, tflite, size, arena, arena_bytes, out):
        self.arena_bytes = arena_bytes
        out[0] = _Network(
            _Tensor(self.input.ctypes.data, self.input.size, INPUT_SCALE, INPUT_ZERO_POINT),
            _Tensor(self.output.ctypes.data, 1, 1 / 256, 0),
            0,
        )
        return True

    def invoke(self):
        self.inputs.append(self.input.copy())
        self.on_invoke()
        return True


class StubClassifier:
    def __init__(self, front_end):
        self.front_end = front_end

    def score_window(self, window):
        return np.zeros(1)


def make_bundle(front_end, model=1):
    self_test = selftest.record(StubClassifier(front_end))
    manifest = Manifest(model, "m", ["a"], [0.5], front_end, 0, self_test, NoiseGate([0]))
    return bundle.Bundle(manifest, b"stub")


def start_rig(front_end, **options):
    rig = StubNetworkRig(front_end, **options).boot()
    report = rig.assign(1, bundle.pack(make_bundle(front_end), KEY))
    assert report.state == "done", report.reason
    rig.inputs.clear()
    return rig


def generate_windows(front_end):
    """Return test signals by name, each one window long."""
    count, generator = front_end.window_samples, np.random.default_rng(0)
    position, noise = np.linspace(0, 1, count), generator.normal(size=count)
    sweep = np.sin(np.pi / 2 * count * position**2) * np.exp(-6 * position)
    signals = {
        "noise": noise / 4,
        "silence": np.zeros(count),
        "sweep": sweep,
        "DC offset": np.full(count, 0.3),
        "faint noise with a DC offset": noise * 1e-4 - 0.05,
        "sweep with a DC offset": sweep / 100 + 0.1,
        "hum": np.sin(2 * np.pi * 50 * np.arange(count) / front_end.sample_rate),
        "burst in silence": noise * (np.abs(position - 0.4) < 0.02) / 4,
    }
    return {name: signal.astype(np.float32) for name, signal in signals.items()}


@pytest.mark.parametrize("block_samples", [256, 997])
@pytest.mark.parametrize("name", FRONT_ENDS)
def test_features_match_python_within_one_int8_step(name, block_samples):
    front_end = FRONT_ENDS[name]
    rig, windows = start_rig(front_end), generate_windows(front_end)
    rig.play(np.concatenate(list(windows.values())), block_samples)
    for (signal, window), actual in zip(windows.items(), rig.inputs, strict=True):
        expected = features(front_end, window) / INPUT_SCALE + INPUT_ZERO_POINT
        # Less than 1 from the unrounded value is at most one step from the rounded one.
        assert np.abs(expected.clip(-128, 127) - actual).max() < 1, signal


@pytest.mark.parametrize("microphone_rate", [32_000, 44_100, 48_000])
@pytest.mark.parametrize("name", FRONT_ENDS)
def test_front_end_bytes_is_a_tight_upper_bound(name, microphone_rate):
    rig = start_rig(FRONT_ENDS[name], rate=microphone_rate)
    spare_bytes = limits.front_end_bytes(FRONT_ENDS[name]) - (
        rig.kind.workspace_bytes - rig.arena_bytes
    )
    assert 0 <= spare_bytes <= limits.RESAMPLER_BYTES + limits.KIB


@pytest.mark.parametrize(("name", "inference_seconds"), [("5 s", 2), ("5 s", 4.5), ("10 s", 9)])
def test_slow_inference_drops_nothing_and_keeps_the_watchdog_fed(name, inference_seconds):
    rig, generator = start_rig(FRONT_ENDS[name]), np.random.default_rng(0)
    window_seconds = FRONT_ENDS[name].window_samples / 32_000

    def capture_audio(seconds):
        rig.now += seconds
        rig.hear(generator.normal(0, 0.1, round(seconds * 32_000)))

    rig.on_invoke = lambda: capture_audio(inference_seconds)  # as the audio task does meanwhile
    while len(rig.readings) < 13:
        capture_audio(0.125)
        rig.run(1)
        assert rig.is_healthy()
    heartbeats = rig.sent(protocol.Heartbeat)
    assert (heartbeats[-1].health.dropped_windows, len(rig.sent(protocol.Hello))) == (0, 1)
    assert {heartbeat.health.microphone for heartbeat in heartbeats} == {"ok"}
    # The server marks a sensor offline after four heartbeat intervals.
    assert np.diff([heartbeat.uptime for heartbeat in heartbeats]).max() < 15
    assert set(np.diff([reading.uptime for reading in rig.readings])) == {window_seconds}


def pack_manifest_text(text, monkeypatch):
    """Return a correctly signed bundle whose manifest is `text`."""
    with monkeypatch.context() as patch:
        patch.setattr(bundle.msgspec.json, "encode", lambda _: text)
        return bundle.pack(bundle.Bundle(None, b"stub"), KEY)


@pytest.fixture(scope="module")
def manifest_fields():
    fields = json.loads(msgspec.json.encode(make_bundle(SHORT, model=2).manifest))
    return {key: fields[key] for key in ("model", "front_end", "self_test")}


@pytest.mark.parametrize(
    ("changes", "expected_reason"),
    [
        ({"type": "future_mel"}, "lacks the model's front end"),
        ({"fft_size": 1000}, "power of two"),
        ({"window_samples": 1000}, "50 ms to 30 s"),
        ({"window_samples": 960_001}, "50 ms to 30 s"),
        ({"window_samples": 800}, "cannot read"),  # pre-emphasis leaves no whole frame
        ({"frame_samples": 1025}, "cannot read"),
        ({"frame_samples": 1}, "cannot read"),
        ({"hop": 0}, "cannot read"),
        ({"hop": 1}, "cannot read"),  # too many frames
        ({"mels": 0}, "cannot read"),
        ({"high_hz": 0}, "cannot read"),
        ({"high_hz": 16_001}, "cannot read"),
        ({"preemphasis": 1.5}, "cannot read"),
        ({"preemphasis": None}, "cannot read"),
        ({"peak_power": 0}, "cannot read"),
        ({"hop": 2, "mels": 1024}, "does not fit"),
        ({"preemphasis": 0}, "features differ"),
        ({"peak_power": 1}, "features differ"),
    ],
    ids=str,
)
def test_an_invalid_front_end_is_refused(manifest_fields, monkeypatch, changes, expected_reason):
    rig = start_rig(SHORT)
    fields = manifest_fields | {"front_end": manifest_fields["front_end"] | changes}
    report = rig.assign(2, pack_manifest_text(json.dumps(fields).encode(), monkeypatch))
    assert (report.state, expected_reason in report.reason) == ("failed", True), report
    assert rig.working_model() == 1


def test_fuzzed_front_ends_are_refused_or_run(manifest_fields, monkeypatch):
    rig, generator, reasons = start_rig(SHORT), random.Random(3), set()
    for model in range(2, 302):
        text = json.dumps(manifest_fields | {"model": model, "front_end": "FUZZED"}).encode()
        text = text.replace(b'"FUZZED"', garbled(manifest_fields["front_end"], generator))
        reasons.add(rig.assign(model, pack_manifest_text(text, monkeypatch)).reason)
    assert len(reasons) >= 3
    assert rig.working_model()
