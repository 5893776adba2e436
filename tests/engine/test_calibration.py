"""Thresholds, detection counts and confidence intervals."""

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from nas.engine.evaluation import calibration, detection, intervals, metrics
from nas.engine.evaluation.detection import DetectionResult, ScoredWindows
from sensors_agent.manifest import SCORE_STEPS, Manifest, NoiseGate

NAN = np.nan
score_steps = arrays(int, st.tuples(st.integers(1, 60), st.just(3)), elements=st.integers(0, 254))


def build_windows(scores, targets=0, clip_numbers=None):
    scores = np.array(scores, float)
    clip_numbers = np.arange(len(scores)) if clip_numbers is None else np.array(clip_numbers)
    return ScoredWindows(
        scores,
        np.broadcast_to(np.array(targets, float), scores.shape),
        clip_numbers,
        scores.argmax(axis=1),
    )


def build_manifest(thresholds, gate, multi_label):
    labels = [f"class {index}" for index in range(len(thresholds))]
    return Manifest(1, "model", labels, thresholds, None, 0, None, gate, multi_label)


@given(score_steps, st.booleans(), st.floats(0, 720))
def test_budget_thresholds_keep_the_background_within_the_budget(steps, multi_label, budget):
    windows = build_windows(steps / SCORE_STEPS)
    chosen = calibration.choose_budget_thresholds(windows, multi_label, budget, window_seconds=5)
    thresholds = calibration.clamp_thresholds(chosen, (0, 255 / 256))
    result = detection.count_detections(windows, windows, "background", thresholds, multi_label)
    assert detection.convert_to_hourly(result.false_alarm_share, 5) <= budget + 1e-9


def test_a_class_that_the_background_does_not_resemble_gets_a_lower_threshold():
    windows = build_windows([[0.8, 0], [0.6, 0], [0, 0.2]])
    noisy, quiet = calibration.choose_budget_thresholds(windows, True, 0, window_seconds=5)
    assert (noisy, quiet) == pytest.approx((0.8, 0.5), abs=0.005)


@given(st.floats(-1, 2), st.floats(0, 0.45), st.floats(0.55, 255 / 256))
def test_a_threshold_never_lies_outside_the_score_range(threshold, lowest, highest):
    [clamped] = calibration.clamp_thresholds(np.array([threshold]), (lowest, highest))
    assert round(lowest * SCORE_STEPS) < clamped * SCORE_STEPS <= round(highest * SCORE_STEPS)


def test_a_threshold_stays_above_negatives_when_reporting_everything_has_the_best_f1():
    labelled = build_windows([[0.25], [0.25], [0.25], [0.25]], [[1], [1], [1], [0]])
    [threshold] = calibration.choose_default_thresholds(
        labelled, build_windows([[0]]), None, True, 5
    )
    assert threshold > 0.25


def test_generated_scenes_that_resemble_a_class_do_not_disable_it():
    labelled = build_windows([[0.7, 0], [0.8, 0], [0.9, 0], [0, 0.9]], [[1, 0]] * 3 + [[0, 1]])
    generated = build_windows([[0.99, 0]])
    assert calibration.choose_default_thresholds(labelled, generated, None, False, 5)[
        0
    ] == pytest.approx(0.75)


def test_a_class_that_resembles_generated_scenes_gets_the_higher_threshold():
    scores = np.linspace(0.55, 0.95, 50)[:, None, None] * np.eye(2)
    labelled = build_windows(scores.reshape(-1, 2), np.tile(np.eye(2), (50, 1)))
    thresholds = calibration.choose_default_thresholds(
        labelled, build_windows([[0, 0]]), None, False, 5, generated_logits=np.array([[-7, -8]])
    )
    assert thresholds[0] > thresholds[1] + 0.1
    assert (labelled.scores >= thresholds).any(axis=1).mean() == pytest.approx(0.83, abs=0.02)


@given(score_steps, st.booleans(), st.data())
def test_false_alarm_counts_follow_the_sensors_rule(steps, multi_label, data):
    levels = data.draw(arrays(float, len(steps), elements=st.floats(-100, -60)))
    scores, gate, thresholds = steps / SCORE_STEPS, NoiseGate([0.3, 0.6, 0.9]), [0.2, 0.5, 0.7]
    reported = build_manifest(thresholds, gate, multi_label).answered(scores, levels)[:, :3]
    windows = detection.collect_windows([(scores, levels)], np.zeros((1, 3)), gate)
    result = detection.count_detections(windows, windows, "background", thresholds, multi_label)
    assert [entry.false_alarm_count for entry in result.classes] == reported.sum(axis=0).tolist()
    assert result.false_alarm_count == reported.any(axis=1).sum()
    for entry, threshold in zip(result.classes, thresholds, strict=True):
        count = detection.count_from_threshold(entry.negative_histogram, threshold)
        assert count == entry.false_alarm_count


def test_multi_label_recall_counts_clips_and_ignores_unknown_labels():
    targets = [[1, NAN], [1, NAN], [1, 0]]
    windows = build_windows([[0.9, 0.9], [0.1, 0.9], [0.1, 0.9]], targets, clip_numbers=[0, 0, 1])
    result = detection.count_detections(windows, windows, "dataset", [0.5, 0.5], multi_label=True)
    assert (result.positive_count, result.detected_count) == (2, 1)
    assert (result.negative_count, result.false_alarm_count) == (1, 1)


def test_pooled_results_survive_json():
    windows = build_windows([[0.75], [0.25]], [[1], [0]])
    result = detection.count_detections(windows, windows, "dataset", [0.5], multi_label=True)
    stored = msgspec.json.decode(msgspec.json.encode(detection.pool_results([result, result])))
    pooled = msgspec.convert(stored, DetectionResult, str_keys=True)
    assert (pooled.recall, pooled.classes[0].negative_histogram) == (1, {64: 2})


def test_a_fold_from_the_previous_release_pools_with_a_new_one():
    windows = build_windows([[0.75]])
    result = detection.count_detections(windows, windows, "background", [0.5], multi_label=True)
    assert detection.pool_results([DetectionResult(3, 0, 0, 0), result]).false_alarm_share == 0.25


def test_the_gate_passes_street_levels_of_a_calibrated_microphone():
    """A −26 dBFS microphone reads 66 dB(A) as −54 dBFS, and its own noise as about −88."""
    manifest = build_manifest([0.5], NoiseGate([0.9]), multi_label=True)
    assert manifest.shown([0.77], 66 - 120) == manifest.shown([0.77], 41 - 120) == ["class 0"]
    assert manifest.shown([0.77], -88) == ["quiet"]
    assert manifest.list_gated_classes(np.array([0.77]), -88) == ["class 0"]
    assert manifest.list_gated_classes(np.array([0.4]), -88) == []


def test_wilson_interval_matches_published_values():
    assert intervals.compute_wilson_interval(0.8, 10) == pytest.approx((0.490, 0.943), abs=0.001)
    assert intervals.compute_wilson_interval(0, 100) == pytest.approx((0, 0.037), abs=0.001)


def test_the_f1_interval_narrows_with_more_clips_and_the_baseline_reports_every_class():
    def build_evaluation(scale):
        counts = [metrics.ClassCounts(4 * scale, scale, scale)]
        return metrics.Evaluation(10 * scale, counts, multi_label=True)

    (low, high), (inner_low, inner_high) = (
        intervals.compute_score_interval(build_evaluation(scale)) for scale in (1, 100)
    )
    assert low < inner_low < 0.8 < inner_high < high
    assert intervals.compute_baseline_score(build_evaluation(1)) == pytest.approx(2 / 3)
