"""What the core hears, against what the Python agent hears."""

from functools import partial

import numpy as np
import pytest
import soundfile
import soxr

from nas.engine.architectures import spaces
from nas.engine.data import folds
from nas.engine.data.corpus import Corpus, CorpusClip
from nas.engine.evaluation.results import Recipe
from nas.engine.hardware import costs
from nas.engine.tflite import profiling
from sensors_agent import bundle, protocol
from sensors_agent.capture import Block
from sensors_agent.esp32 import limits
from sensors_agent.levels import a_weighting
from sensors_agent.listener import Listener
from sensors_agent.ready import ReadyModel
from tests.esp32.conftest import STRICT, untrained
from tests.esp32.rig import KEY, Rig, bundled

pytestmark = STRICT
DEFAULT = "compact-w24-d3-f8-t20"
LARGE = limits.BOARDS["esp32-s3-psram"]


@pytest.fixture(scope="module")
def esc10(real_datasets, tmp_path_factory):
    paths = sorted((real_datasets / "esc10").glob("*/*.ogg"))
    clips = [CorpusClip(str(p), int(p.name[0]), p.stem, partial(p.open, "rb")) for p in paths]
    targets = np.eye(10, dtype=np.float32).repeat(40, axis=0)
    return Corpus(clips, targets, False, tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="module")
def default_model(esc10):
    from nas.engine.training import experiment

    architecture, split = spaces.build_by_name(DEFAULT, 10), folds.split_corpus(esc10, None)
    outcome = experiment.Experiment(architecture, esc10, split, Recipe(epochs=100)).run()
    return bundled(outcome.tflite, architecture.front_end)


def both(content, audio, rate, kind=limits.BOARDS["esp32-s3"]):
    rig = Rig(kind, rate=rate).boot()
    assert rig.assign(1, content).state == "done"
    rig.inputs.clear()
    rig.play(np.append(audio, np.zeros(400)))
    listener = Listener()
    listener.model = ReadyModel.from_bundle(content, bundle.public_bytes(KEY))
    blocks = (Block(part, rate, 0) for part in np.array_split(audio, len(audio) // rate))
    return rig, list(listener.readings(blocks)), listener.model.classifier


def feature_error(rig, classifier, audio):
    size = classifier.front_end.window_samples
    windows = audio[: len(audio) // size * size].reshape(-1, size)
    pairs = zip(windows, rig.inputs[: len(windows)], strict=True)
    return max(np.abs(classifier.quantise(w).astype(int) - taken).max() for w, taken in pairs)


def check_readings(ours, theirs):
    pairs = list(zip(ours[: len(theirs)], theirs, strict=True))
    top = np.mean([np.argmax(list(a.scores)) == np.argmax(list(b.scores)) for a, b in pairs])
    audible = [(a, b) for a, b in pairs if b.level_db > -90]  # below, a sensor says quiet
    level, highest = (
        max(abs(getattr(a, name) - getattr(b, name)) for a, b in audible)
        for name in ("level_db", "max_db")
    )
    print(
        f"{len(pairs)} windows: top class {top:.2%}, LAeq {level:.1f} dB, LAFmax {highest:.1f} dB"
    )
    assert top >= 0.99
    assert max(level, highest) < 0.21
    assert all(a.level_db < -89 for a, b in pairs if b.level_db <= -90)


def test_all_of_esc10_at_the_models_rate(esc10, default_model):
    audio = esc10.load_audio(16_000).rows[:, 0]
    rig, python, classifier = both(default_model, audio, 16_000)
    assert feature_error(rig, classifier, audio) <= 1
    check_readings(rig.readings, python)


def test_all_of_esc10_through_the_resampler(esc10, default_model):
    rig, python, _ = both(default_model, esc10.load_audio(48_000).rows[:, 0], 48_000)
    check_readings(rig.readings, python)


@pytest.mark.parametrize(
    "name", ["urban-small-104", "compact-w4-d2-r8-m96-h10-t10", "escnas-k4-c1"]
)
def test_other_front_ends_on_faint_sound_with_an_offset(real_datasets, name):
    rate = spaces.build_by_name(name, 3).front_end.sample_rate
    paths = sorted((real_datasets / "esc10").glob("*/1-*.ogg"))[8:24:3]
    audio = np.concatenate([soundfile.read(path, dtype="float32")[0] for path in paths])
    audio = soxr.resample(audio, 44_100, rate) / 100 + 0.002
    rig, _, classifier = both(untrained(name), audio, rate, LARGE)
    assert feature_error(rig, classifier, audio) <= 1


@pytest.mark.parametrize("rate", [16_000, 44_100, 48_000])
def test_tones_read_as_the_standard_says(tiny, rate):
    for hertz in (31.5, 100, 1000, 4000, 7000):
        tone = np.sin(2 * np.pi * hertz * np.arange(4 * rate) / rate).astype(np.float32)
        level = both(tiny, tone, rate)[0].readings[2].level_db
        assert level == pytest.approx(10 * np.log10(a_weighting(np.array([hertz]))[0]), abs=0.15)


@pytest.mark.parametrize("rate", [16_000, 32_000, 44_100, 48_000])
def test_the_server_never_underestimates_a_front_ends_memory(default_model, bundle_folder, rate):
    small = (bundle_folder / "many").read_bytes()
    for content in (default_model, small):
        manifest = bundle.unpack(content, bundle.public_bytes(KEY)).manifest
        rig = Rig(rate=rate).boot()
        assert rig.assign(1, content).state == "done"
        assert rig.kind.workspace_bytes - rig.arena_bytes <= limits.front_end_bytes(
            manifest.front_end
        )


@pytest.mark.parametrize("classes", [10, 50])
def test_the_default_model_and_the_whole_core_fit_in_200_kib(classes):
    architecture, rig = spaces.build_by_name(DEFAULT, classes), Rig(rate=44_100).boot()
    content = untrained(DEFAULT, classes)
    assert rig.assign(1, content).state == "done"
    tflite = bundle.unpack(content, bundle.public_bytes(KEY)).tflite
    needs = profiling.measure_costs(tflite, costs.estimate_costs(architecture))
    held = rig.sent(protocol.Heartbeat)[-1].health.memory_bytes
    print(f"{held} held; {needs.arena_bytes} + {needs.scratch_bytes} of {rig.arena_bytes}")
    assert needs.arena_bytes + needs.scratch_bytes <= rig.arena_bytes
    assert rig.kind.workspace_bytes + rig.kind.queue_bytes < held <= 200 * 1024
