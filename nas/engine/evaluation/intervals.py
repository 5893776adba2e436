"""95% confidence intervals, and the score of a model that ignores the audio."""

import math
import statistics

import numpy as np

from nas.engine.evaluation.metrics import Evaluation

Z_95 = 1.96
BOOTSTRAP_SAMPLES = 1000

Interval = tuple[float, float]


def compute_wilson_interval(share: float | None, sample_count: int) -> Interval | None:
    if share is None or not sample_count:
        return None
    ratio = Z_95**2 / sample_count
    centre = share + ratio / 2
    radius = math.sqrt(ratio * share * (1 - share) + ratio**2 / 4)
    return max(0, (centre - radius) / (1 + ratio)), min(1, (centre + radius) / (1 + ratio))


def compute_score_interval(evaluation: Evaluation) -> Interval | None:
    """Return Wilson's interval for accuracy, or a Bayesian bootstrap's for macro F1."""
    if not evaluation.multi_label:
        return compute_wilson_interval(evaluation.score, evaluation.clips)
    counts = [
        (entry.true_positives, entry.false_positives + entry.false_negatives)
        for entry in evaluation.classes
        if entry.clips
    ]
    if not counts:
        return None
    # Jeffreys' prior of a half keeps the interval open when a class has no errors.
    shape = (BOOTSTRAP_SAMPLES, len(counts), 2)
    hits, errors = np.random.default_rng(0).gamma(np.add(counts, 0.5), size=shape).T
    low, high = np.quantile((2 * hits / (2 * hits + errors)).mean(axis=0), [0.025, 0.975])
    return min(float(low), evaluation.score), max(float(high), evaluation.score)


def compute_baseline_score(evaluation: Evaluation) -> float:
    """Return the score for always predicting the majority class or, if multi-label, all classes."""
    shares = [entry.clips / evaluation.clips for entry in evaluation.classes if entry.clips] or [0]
    if evaluation.multi_label:
        return statistics.fmean(2 * share / (1 + share) for share in shares)
    return max(shares)
