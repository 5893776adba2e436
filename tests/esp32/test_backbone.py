"""The backbone, with random weights, on the virtual boards and in the Python agent."""

import re
from dataclasses import replace

import numpy as np
import pytest

from nas.engine.architectures import spaces
from nas.engine.hardware import costs
from nas.engine.tflite import profiling
from sensors_agent import bundle
from sensors_agent.capture import Block
from sensors_agent.esp32 import limits
from sensors_agent.listener import Listener
from sensors_agent.ready import ReadyModel
from tests.esp32.conftest import STRICT, untrained
from tests.esp32.rig import KEY, SMALL, Rig, altered
from tests.esp32.test_signal import both, feature_error

pytestmark = STRICT
PSRAM_BOARD = limits.BOARDS["esp32-s3-psram"]
CLASS_COUNT = 50


@pytest.fixture(scope="module")
def int8_bundle():
    return untrained("mn04-int8", CLASS_COUNT)


@pytest.fixture(scope="module")
def float32_bundle():
    return untrained("mn04", CLASS_COUNT)


def generate_audio(seconds, rate):
    count = seconds * rate
    envelope = np.abs(np.sin(np.linspace(0, 7, count)))
    return (np.random.default_rng(0).normal(0, 0.1, count) * envelope + 0.01).astype(np.float32)


def test_the_psram_board_passes_the_self_test_and_agrees_with_python(int8_bundle):
    audio = generate_audio(10, 32_000)
    rig, python_readings, classifier = both(int8_bundle, audio, 32_000, PSRAM_BOARD)
    assert feature_error(rig, classifier, audio) <= 1
    assert len(python_readings) == 2
    for actual, expected in zip(rig.readings, python_readings, strict=True):
        np.testing.assert_allclose(list(actual.scores), list(expected.scores), atol=25)
        assert actual.level_db == pytest.approx(expected.level_db, abs=0.21)


def test_the_arena_and_the_kernels_scratch_fit_beside_the_resampler(int8_bundle):
    rig = Rig(PSRAM_BOARD, rate=48_000).boot()
    assert rig.assign(1, int8_bundle).state == "done"
    tflite = bundle.unpack(int8_bundle, bundle.public_bytes(KEY)).tflite
    architecture = spaces.build_by_name("mn04-int8", CLASS_COUNT)
    measured = profiling.measure_costs(tflite, costs.estimate_costs(architecture))
    print(f"{len(int8_bundle)} bytes in a slot of {PSRAM_BOARD.slot_bytes}; {measured}")
    print(f"At most {limits.front_end_bytes(architecture.front_end)} bytes for the front end")
    assert measured.arena_bytes + measured.scratch_bytes <= rig.arena_bytes


@pytest.mark.parametrize(
    ("board", "expected_reason"),
    [
        (SMALL, "larger than this board's flash"),
        (replace(SMALL, slot_bytes=PSRAM_BOARD.slot_bytes), "this board's (memory|arena)"),
    ],
    ids=["flash", "RAM"],
)
def test_the_plain_board_refuses_it_and_keeps_its_model(int8_bundle, tiny, board, expected_reason):
    rig = Rig(board).boot()
    rig.assign(1, tiny)
    report = rig.assign(2, altered(int8_bundle, model=2))
    assert report.state == "failed"
    assert re.search(expected_reason, report.reason)
    assert rig.working_model() == 1


@pytest.mark.parametrize("rate", [32_000, 44_100])
def test_the_python_agent_runs_float32_on_consecutive_windows(float32_bundle, rate):
    listener = Listener()
    listener.model = ReadyModel.from_bundle(float32_bundle, bundle.public_bytes(KEY))
    parts = np.split(generate_audio(16, rate), 160)
    blocks = (Block(part, rate, number / 10) for number, part in enumerate(parts, start=1))
    readings = list(listener.readings(blocks))
    assert [reading.uptime for reading in readings] == [5, 10, 15]
    assert {len(reading.scores) for reading in readings} == {CLASS_COUNT}
    assert listener.dropped_windows == 0
