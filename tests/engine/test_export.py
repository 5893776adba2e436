import dataclasses
import sys

import numpy as np
import pytest
import torch
from ai_edge_litert.interpreter import Interpreter

from benchmarks.costs import measure_untrained, random_architectures
from nas.engine.architectures import spaces
from nas.engine.data import folds
from nas.engine.data.corpus import Corpus
from nas.engine.evaluation.results import Recipe
from nas.engine.hardware import costs
from nas.engine.tflite import profiling
from nas.engine.training import experiment, loop
from nas.engine.training.batches import Batches
from nas.engine.training.export import export_tflite
from nas.engine.training.network import FloatModelScorer
from sensors_agent import selftest
from sensors_agent.classifier import BATCH_WINDOWS, Classifier, clip_windows
from sensors_agent.frontend import features
from sensors_agent.levels import level_db


def tflite_micro():
    return pytest.importorskip("tflite_micro.python.tflite_micro.runtime")


@pytest.mark.parametrize(
    ("name", "multi_label"),
    [("compact-w8-d3", False), ("escnas-k4-c2", False), ("urban-small-32", True)],
)
def test_the_int8_file_computes_what_torch_computes(name, multi_label, corpus):
    architecture = spaces.build_by_name(name, 3, multi_label)
    front_end = architecture.front_end
    batches = Batches(corpus, np.arange(30), front_end, seed=0)
    network, _ = loop.train_network(
        architecture, corpus, folds.split_corpus(corpus, None), Recipe(epochs=20)
    )
    tflite = export_tflite(architecture, network, batches.draw_plain(30)[0])
    windows = [
        corpus.load_audio(front_end.sample_rate)[clip][: front_end.window_samples, 0]
        for clip in range(0, 30, 2)
    ]
    with torch.no_grad():
        inputs = torch.from_numpy(np.array([features(front_end, window) for window in windows]))
        logits = network(inputs)
    expected = (logits.sigmoid() if multi_label else logits.softmax(dim=1)).numpy()
    classifier = Classifier(tflite, front_end)
    found = np.array([classifier.score_window(window) for window in windows])
    assert np.ptp(expected, axis=0).max() > 0.3, (
        "the network tells nothing apart, so nothing is tested"
    )
    np.testing.assert_allclose(found, expected, atol=0.08)
    types = {tensor["dtype"] for tensor in Interpreter(model_content=tflite).get_tensor_details()}
    assert types == {np.int8, np.int32}


def test_a_clip_longer_than_a_batch_scores_as_its_windows_do_one_by_one(corpus):
    architecture = spaces.build_by_name("compact-w8-d2-t20", 3, False)
    front_end = architecture.front_end
    network, _ = loop.train_network(
        architecture, corpus, folds.split_corpus(corpus, None), Recipe(epochs=5)
    )
    in_float = FloatModelScorer(architecture, network)
    clip = np.concatenate([corpus.load_audio(front_end.sample_rate)[n][:, 0] for n in range(30)])
    windows = list(clip_windows([clip], front_end.window_samples))
    assert len(windows) > 2 * BATCH_WINDOWS
    scores, levels = in_float.score_windows(np.array_split(clip, 7))
    assert np.ptp(scores, axis=0).max() > 0.01
    np.testing.assert_allclose(scores, [in_float.score_window(w) for w in windows], atol=1e-5)
    assert levels.tolist() == [level_db(window, front_end.sample_rate) for window in windows]


def test_estimates_match_exported_files_over_random_architectures():
    tflite_micro()
    for architecture in random_architectures(50, seed=0):
        estimate, measured = costs.estimate_costs(architecture), measure_untrained(architecture)
        assert measured.arena_measured
        assert estimate.arena_bytes == pytest.approx(measured.arena_bytes, rel=0.05), (
            architecture.name
        )
        assert estimate.flash_bytes == pytest.approx(measured.flash_bytes, rel=0.05), (
            architecture.name
        )


def test_without_tflite_micro_the_arena_stays_a_marked_estimate(trained, monkeypatch):
    monkeypatch.setitem(sys.modules, "tflite_micro.python.tflite_micro", None)
    estimate = costs.estimate_costs(trained[0])
    found = profiling.measure_costs(trained[2].tflite, estimate)
    assert (found.arena_bytes, found.arena_measured) == (estimate.arena_bytes, False)
    assert (found.flash_bytes, found.flash_measured) == (len(trained[2].tflite), True)


def test_tflite_micro_passes_the_self_test_in_the_stated_arena(trained):
    architecture, _, outcome = trained
    classifier = Classifier(outcome.tflite, architecture.front_end)
    expected = selftest.record(classifier)
    # The recording allocator that measures the arena needs a little room for its own records.
    micro = tflite_micro().Interpreter.from_bytes(
        outcome.tflite, arena_size=outcome.costs.arena_bytes + 2048
    )
    micro.set_input(
        classifier.quantise(selftest.window_of(expected.audio, architecture.front_end)), 0
    )
    micro.invoke()
    scores = (micro.get_output(0)[0].astype(int) + 128) / 256
    np.testing.assert_allclose(scores, expected.scores, atol=selftest.SCORE_TOLERANCE)


def test_it_learns(trained):
    assert trained[2].test.evaluation.confusion == [[2, 0, 0], [0, 2, 0], [0, 0, 2]]


@pytest.mark.parametrize("multi_label", [False, True])
def test_test_clips_play_no_part_in_the_file_or_its_thresholds(corpus, tmp_path, multi_label):
    """Swap the test fold's audio and labels for others: only the test's own result changes."""
    architecture = spaces.build_by_name("compact-w8-d2", 3, multi_label)
    stand_in = dataclasses.replace(corpus.clips[1], fold=1, digest="another")
    clips = [stand_in if clip.fold == 1 else clip for clip in corpus.clips]
    targets = np.where(corpus.folds[:, None] == 1, corpus.targets[1], corpus.targets)
    one, other = (
        experiment.Experiment(
            architecture, data, folds.split_corpus(data, 1, validate=True), Recipe(epochs=10)
        ).run()
        for data in (
            Corpus(corpus.clips, corpus.targets, multi_label, tmp_path),
            Corpus(clips, targets, multi_label, tmp_path),
        )
    )
    assert one.test != other.test
    assert (one.tflite, one.thresholds, one.validation) == (
        other.tflite,
        other.thresholds,
        other.validation,
    )
