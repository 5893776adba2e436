import tracemalloc
from functools import partial

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from nas.engine.architectures import spaces
from nas.engine.data import cache, folds, noise
from nas.engine.data.corpus import Corpus, CorpusClip
from nas.engine.evaluation import metrics, scoring
from nas.engine.evaluation.results import CONDITIONS, GAINS_DB, Recipe, format_gain_name
from nas.engine.tflite.runner import ThreadSafeClassifier
from nas.engine.training import augmentation, loop
from nas.engine.training.crops import Crops
from sensors_agent.frontend import LogMel
from sensors_agent.levels import level_db

RATE = 16_000


@pytest.mark.parametrize("gain", GAINS_DB)
def test_the_answers_hold_at_every_gain(trained, corpus, gain):
    architecture, _, outcome = trained
    assert tuple(outcome.test.conditions) == CONDITIONS
    classifier = ThreadSafeClassifier(outcome.tflite, architecture.front_end)
    scorer = scoring.Scorer(classifier, outcome.gate, corpus)
    clips = np.arange(0, 30, 5)
    scores, _ = scorer.score_clips(clips, scoring.build_gain_condition(gain))
    assert scores.argmax(axis=1).tolist() == [0, 0, 1, 1, 2, 2]
    if gain < 0:  # above 0 they clip, which changes the sound
        np.testing.assert_allclose(scores, scorer.score_clips(clips)[0], atol=0.1)
    # Only the noise gate may lose one: the faintest engine sinks to the level of mains hum.
    assert outcome.test.conditions[format_gain_name(gain)].score >= (1 if gain > 0 else 4 / 6)


def test_a_clip_too_faint_for_a_sensor_counts_as_missed(trained, corpus):
    architecture, _, outcome = trained
    scorer = scoring.Scorer(
        ThreadSafeClassifier(outcome.tflite, architecture.front_end), outcome.gate, corpus
    )
    assert (
        scorer.evaluate_condition(np.arange(30), None, lambda samples, _: samples * 1e-5).score == 0
    )


def test_a_gain_clips_and_rounds_as_a_recorder_would():
    samples = np.float32([0.5, -0.5, 1e-4])
    assert scoring.build_gain_condition(10)(samples, 0)[:2].tolist() == [32767 / 32768, -1]
    assert scoring.build_gain_condition(-40)(samples, 0).tolist() == [164 / 32768, -164 / 32768, 0]


@pytest.mark.parametrize("snr", [0, 20])
def test_noise_is_added_at_the_stated_ratio(snr):
    tone = np.sin(np.arange(4 * RATE, dtype=np.float32) * 2 * np.pi / 16) / 10
    street = noise.generate_street_noise(RATE, np.random.default_rng(0))
    added = scoring.build_noise_condition(snr, [street], RATE)(tone, 0) - tone
    assert level_db(tone, RATE) - level_db(added, RATE) == pytest.approx(snr, abs=0.1)


def test_an_echo_follows_its_sound_and_fades():
    power = np.zeros((8, 20, 4), np.float32)
    power[:, 5] = 1
    augmentation.add_echo(power, LogMel(RATE, 512, 320, 4, 20), np.random.default_rng(0))
    assert (power[:, :5] == 0).all()
    assert (power[:, 5] == 1).all()
    assert (np.diff(power[:, 5:], axis=1) <= 0).all()
    assert (power[:, 6, 0] > 0).sum() == 4


def test_average_precision_ignores_unknown_labels():
    scores, targets = np.array([[0.9], [0.8], [0.7], [0.6]]), np.array([[1], [np.nan], [0], [1]])
    assert metrics.compute_average_precision(scores, targets) == pytest.approx((1 + 2 / 3) / 2)


@given(st.lists(st.integers(0, cache.KEPT_FILES + 4), max_size=40))
def test_the_cache_stays_small_and_never_gives_wrong_rows(tmp_path_factory, keys):
    folder = tmp_path_factory.mktemp("cache")
    held = []
    for key in keys:
        rows = iter([np.full((2, 3), key, np.float32)])
        held.append(cache.read_or_write(folder, str(key), rows))
        cache.evict_old_files(folder)
    assert [found[0].mean() for found in held] == keys
    assert len(list(folder.glob("*.f32"))) == min(len(set(keys)), cache.KEPT_FILES)


def test_crops_cover_a_long_recording_despite_one_bang():
    front_end, frames = LogMel(RATE, 512, 320, 1, 40), 1200 * 50
    rows = (1 + np.arange(frames, dtype=np.float32) / frames)[:, None]
    rows[5000:5010] = 1e4
    analysed = cache.Ragged(rows, np.array([0, frames]))
    crops = Crops(analysed, np.arange(1), front_end, np.random.default_rng(0))
    assert len(np.unique(crops.sample_any(10_000))) > 0.95 * frames


def test_a_long_clip_is_analysed_in_less_memory_than_its_samples_take(tmp_path):
    front_end, path = LogMel(RATE, 512, 160, 16, 40), tmp_path / "long.wav"
    soundfile.write(path, np.random.default_rng(0).uniform(-0.5, 0.5, 900 * RATE + 77), RATE)
    clips = [CorpusClip("long", 1, "long", partial(path.open, "rb"))]
    corpus = Corpus(clips, np.ones((1, 1), np.float32), False, tmp_path)
    samples = corpus.load_audio(RATE)[0][:, 0]
    tracemalloc.start()
    frames = corpus.load_features(front_end)[0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < samples.nbytes
    np.testing.assert_allclose(frames, front_end.analyse(samples), rtol=0.02)


def test_a_sensor_in_both_datasets_is_tested_in_both(tmp_path):
    def corpus_of(name, shift):
        clips = [CorpusClip(f"{name}{n}", (n + shift) % 5 + 1, str(n % 5), None) for n in range(20)]
        return Corpus(clips, np.eye(2)[np.arange(20) % 2], False, tmp_path)

    corpus = corpus_of("own", 0)
    corpus.background = corpus_of("other", 2)
    split = folds.split_corpus(corpus, 3)
    assert split.background.test.tolist() == split.test.tolist() == [2, 7, 12, 17]


def test_a_network_with_one_channel_trains(corpus):
    architecture = spaces.build_by_name("compact-w8-d1-f1-b0", 3)
    assert (
        loop.train_network(architecture, corpus, folds.split_corpus(corpus, 1), Recipe(epochs=2))[1]
        == 2
    )
