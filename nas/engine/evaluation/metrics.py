"""Scores, from a model's outputs on labelled clips.

Targets are (clips, classes): 1 where a class is present, 0 where it is absent, and NaN where nobody
has said. What nobody has said counts neither for nor against a model.
"""

import statistics
from collections.abc import Sequence

import numpy as np
from msgspec import Struct, field, structs

from sensors_agent.manifest import SCORE_STEPS

DEFAULT_THRESHOLD = 0.5
THRESHOLD_STEPS = np.arange(1, SCORE_STEPS) / SCORE_STEPS  # all that an int8 output tells apart
MEASURES = ("precision", "recall", "f1")


class ClassCounts(Struct, frozen=True):
    true_positives: int = field(name="found")
    false_positives: int = field(name="false_alarms")
    false_negatives: int = field(name="missed")

    @property
    def clips(self) -> int:
        return self.true_positives + self.false_negatives

    @property
    def precision(self) -> float:
        return self.true_positives / max(1, self.true_positives + self.false_positives)

    @property
    def recall(self) -> float:
        return self.true_positives / max(1, self.clips)

    @property
    def f1(self) -> float:
        return (
            2
            * self.true_positives
            / max(1, self.true_positives + self.false_positives + self.clips)
        )


class Evaluation(Struct, frozen=True):
    clips: int
    classes: list[ClassCounts]
    multi_label: bool
    confusion: list[list[int]] | None = None  # [true][predicted], with one label per clip

    @property
    def score(self) -> float:
        if self.multi_label:
            return self.macro("f1")
        return sum(counts.true_positives for counts in self.classes) / self.clips

    def drop_confusion(self) -> Evaluation:
        return structs.replace(self, confusion=None)

    def macro(self, measure: str) -> float:
        """The mean over the classes that occur in these clips."""
        return statistics.fmean([getattr(c, measure) for c in self.classes if c.clips] or [0])


class Misclassification(Struct, frozen=True, array_like=True):
    clip: int  # its position in the snapshot
    missed: list[int]  # classes
    wrong: list[int]
    confidence: float  # the highest score among the wrong ones


def predict_labels(scores: np.ndarray, thresholds: Sequence[float] | None) -> np.ndarray:
    """With no thresholds, each clip has one label and the top score is the answer."""
    if thresholds is None:
        return np.eye(scores.shape[1], dtype=bool)[scores.argmax(axis=1)]
    return np.asarray(scores >= thresholds)


def find_misclassifications(
    clips: np.ndarray, scores: np.ndarray, targets: np.ndarray, thresholds: Sequence[float] | None
) -> list[Misclassification]:
    predicted = predict_labels(scores, thresholds)
    missed, wrong = ~predicted & (targets == 1), predicted & (targets == 0)
    return [
        Misclassification(
            int(clips[row]),
            np.flatnonzero(missed[row]).tolist(),
            np.flatnonzero(wrong[row]).tolist(),
            round(float(scores[row, wrong[row]].max(initial=0)), 3),
        )
        for row in np.flatnonzero((missed | wrong).any(axis=1))
    ]


def evaluate_scores(
    scores: np.ndarray,
    targets: np.ndarray,
    thresholds: Sequence[float] | None,
    gated_mask: np.ndarray | None = None,
) -> Evaluation:
    predicted, confusion = predict_labels(scores, thresholds), None
    if thresholds is None:
        confusion = (targets.T @ predicted).round().astype(int).tolist()
    if gated_mask is not None:
        predicted[gated_mask] = False
    present, absent = targets == 1, targets == 0
    counts = np.sum([predicted & present, predicted & absent, ~predicted & present], axis=1).T
    classes = [ClassCounts(*row) for row in counts.tolist()]
    return Evaluation(len(targets), classes, thresholds is not None, confusion)


def pool_evaluations(evaluations: Sequence[Evaluation]) -> Evaluation:
    """As if the folds were one test. A rare class has too few clips for an F1 in each fold."""
    counts = [
        [(c.true_positives, c.false_positives, c.false_negatives) for c in e.classes]
        for e in evaluations
    ]
    matrices = [evaluation.confusion for evaluation in evaluations if evaluation.confusion]
    return Evaluation(
        clips=sum(evaluation.clips for evaluation in evaluations),
        classes=[ClassCounts(*row) for row in np.sum(counts, axis=0).tolist()],
        multi_label=evaluations[0].multi_label,
        confusion=np.sum(matrices, axis=0).tolist() if matrices else None,
    )


def score_over_folds(evaluations: Sequence[Evaluation]) -> float:
    if evaluations[0].multi_label:
        return pool_evaluations(evaluations).score
    return statistics.fmean(evaluation.score for evaluation in evaluations)


def compute_average_precision(scores: np.ndarray, targets: np.ndarray) -> float:
    """The mean over the classes that occur. On few clips it is far steadier than a score."""
    means = []
    for score, target in zip(scores.T, targets.T, strict=True):
        present, known = score[target == 1], score[~np.isnan(target)]
        if len(present):
            means.append(
                (count_at_or_above(present, present) / count_at_or_above(known, present)).mean()
            )
    return statistics.fmean(means or [0])


def choose_f1_thresholds(scores: np.ndarray, targets: np.ndarray) -> list[float]:
    """For each class, the threshold with the best F1 on these validation clips."""
    thresholds = []
    for score, target in zip(scores.T, targets.T, strict=True):
        present, absent = score[target == 1], score[target == 0]
        has_both = len(present) and len(absent)
        thresholds.append(choose_f1_threshold(present, absent) if has_both else DEFAULT_THRESHOLD)
    return thresholds


def choose_f1_threshold(positive_scores: np.ndarray, negative_scores: np.ndarray) -> float:
    hits, false_positives = count_at_or_above(positive_scores), count_at_or_above(negative_scores)
    return find_best_threshold(hits / (hits + false_positives + len(positive_scores)))


def count_at_or_above(scores: np.ndarray, thresholds: np.ndarray = THRESHOLD_STEPS) -> np.ndarray:
    """How many of the scores are at or above each threshold."""
    return len(scores) - np.searchsorted(np.sort(scores), thresholds)


def find_best_threshold(objective: np.ndarray) -> float:
    """Return the threshold that maximises `objective`; among ties, the middle one."""
    best = THRESHOLD_STEPS[objective == objective.max()]
    return float(best[len(best) // 2])
