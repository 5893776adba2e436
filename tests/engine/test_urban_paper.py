"""Against Cassens et al., "Urban sound classification on the edge", Forum Acusticum 2025."""

import statistics

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.costs import leave_one_out
from nas.engine.architectures import spaces
from nas.engine.data.corpus import Corpus
from nas.engine.evaluation import metrics
from nas.engine.evaluation.metrics import ClassCounts
from nas.engine.hardware import timing
from nas.engine.search.strategies import find_pareto_front
from nas.engine.training.batches import Batches
from nas.engine.training.loop import compute_loss

NAMES = spaces.SPACES["urban"].grid
TABLE_3_F1 = [59.96, 63.41, 61.38, 61.90, 62.52, 65.69, 61.97, 64.77, 65.69]
TABLE_4_MS = [186, 268, 368, 346, 589, 877, 1147, 2182, 3962]
NAN = float("nan")


def test_the_papers_tables_give_its_three_models():
    assert [time.total_ms for _, time in timing.ESP32_TIMINGS] == TABLE_4_MS
    per_second = [
        timing.Timing.of(a, t.total_ms, True).ms_per_second for a, t in timing.ESP32_TIMINGS
    ]
    front = find_pareto_front(TABLE_3_F1, per_second, timing.REAL_TIME_MS)
    assert [NAMES[index] for index in front] == [
        "urban-small-32",
        "urban-small-64",
        "urban-medium-104",
    ]
    too_slow = [
        name for name, ms in zip(NAMES, per_second, strict=True) if ms > timing.REAL_TIME_MS
    ]
    assert too_slow == ["urban-large-104"]
    assert find_pareto_front([*TABLE_3_F1[:-1], 99], per_second, timing.REAL_TIME_MS) == front


def test_esp32_estimates_hold_on_timings_left_out_of_the_fit():
    errors = [abs(estimate.total_ms / real.total_ms - 1) for _, real, estimate in leave_one_out()]
    assert len(errors) == 9
    assert statistics.median(errors) < 0.2


def test_unknown_labels_add_nothing_to_the_loss():
    logits = torch.tensor([[0.0, 5.0], [0.0, -5.0]], requires_grad=True)
    loss = compute_loss(logits, torch.tensor([[1, NAN], [0, NAN]]), multi_label=True)
    loss.backward()
    assert loss.item() == pytest.approx(np.log(2))
    assert logits.grad.tolist() == [[-0.25, 0], [0.25, 0]]


def test_a_mix_has_both_clips_labels_and_stays_unsure_of_the_rest(corpus, tmp_path):
    targets = np.array([[1, 0, NAN, 0], [NAN, 1, 0, 0]], np.float32)
    pair = Corpus(corpus.clips[:2], targets, True, tmp_path)
    _, drawn = Batches(
        pair, np.arange(2), spaces.build_by_name("compact", 4).front_end, 0
    ).draw_augmented(64)
    seen = {tuple(row) for row in np.nan_to_num(drawn, nan=-1).tolist()}
    assert seen == {(1, 0, -1, 0), (-1, 1, 0, 0), (1, 1, -1, 0)}


def test_precision_recall_and_f1_by_hand():
    scores = np.array([[0.9, 0.9, 0.9], [0.9, 0.1, 0.1], [0.1, 0.9, 0.1], [0.9, 0.3, 0.1]])
    targets = np.array([[1, NAN, 0], [1, 1, 0], [1, 1, 0], [0, 0, 0]])
    found = metrics.evaluate_scores(scores, targets, [0.5, 0.5, 0.5])
    assert found.classes == [ClassCounts(2, 1, 1), ClassCounts(1, 0, 1), ClassCounts(0, 1, 0)]
    assert found.macro("precision") == pytest.approx((2 / 3 + 1) / 2)
    assert found.macro("recall") == pytest.approx((2 / 3 + 1 / 2) / 2)
    assert found.score == metrics.pool_evaluations([found, found]).score == pytest.approx(2 / 3)


@given(st.lists(st.tuples(st.integers(0, 255), st.sampled_from([0, 1, NAN])), max_size=12))
def test_no_threshold_beats_the_chosen_one_on_validation_clips(rows):
    steps, targets = np.array([(200, 1), (10, 0), *rows]).T[:, :, None]
    chosen = metrics.choose_f1_thresholds(steps / 256, targets)
    f1 = [
        metrics.evaluate_scores(steps / 256, targets, [t]).score
        for t in [*chosen, *np.arange(1, 256, 5) / 256]
    ]
    assert f1[0] == max(f1)
