"""Chooses each class's threshold from validation windows."""

import numpy as np

from nas.engine.evaluation import metrics
from nas.engine.evaluation.detection import ScoredWindows
from sensors_agent.manifest import SCORE_STEPS

DEFAULT_FALSE_ALARMS_PER_HOUR = 5.0
# With no recorded background, false alarms cannot be measured. Thresholds are then as high as they
# can be while these shares of the correctly classified validation windows still reach them: of all
# classes together, and of each class. A head separates unfamiliar sounds better, so it keeps more.
HEAD_RETAINED_SHARES, NETWORK_RETAINED_SHARES = (0.83, 0.5), (0.77, 0.25)
# A class that generated scenes resemble more than others gets a higher threshold: by this share of
# the difference between their logits, at this quantile of the scenes.
RESEMBLANCE_WEIGHT, RESEMBLANCE_QUANTILE = 0.75, 0.95
DEFAULT_THRESHOLD_RANGE = (0.5, 0.95)
UNCALIBRATED_MARGIN = 0.1
MIN_BUDGET_THRESHOLD = 0.1

ScoreRange = tuple[float, float]  # the lowest and highest score that a file can give


def get_minimum_threshold(class_count: int, multi_label: bool) -> float:
    """Return `chance + 0.1 × (1 − chance)`, where chance is 1/C for a softmax and 0 otherwise."""
    chance = 0 if multi_label else 1 / class_count
    return chance + UNCALIBRATED_MARGIN * (1 - chance)


def choose_default_thresholds(
    labelled: ScoredWindows,
    generated: ScoredWindows,
    background: ScoredWindows | None,
    multi_label: bool,
    window_seconds: float,
    generated_logits: np.ndarray | None = None,
) -> np.ndarray:
    """Return the thresholds that training gives a model.

    A backbone's head gives `generated_logits`, because its scores for those scenes round to 0.
    """
    positives = [scores[scores > 0] for scores in labelled.list_positive_scores(multi_label)]
    budget, (lowest, highest) = DEFAULT_FALSE_ALARMS_PER_HOUR, DEFAULT_THRESHOLD_RANGE
    if background:
        thresholds = np.full(len(positives), lowest)
    else:
        is_head = generated_logits is not None
        share, class_share = HEAD_RETAINED_SHARES if is_head else NETWORK_RETAINED_SHARES
        quartiles, ceilings = np.transpose(
            [np.quantile(s, [0.25, 1 - class_share]) if len(s) else [1, 1] for s in positives]
        )
        logits = _compute_logits(generated.scores) if generated_logits is None else generated_logits
        pooled = _find_retaining_thresholds(positives, share, logits)
        above_generated = choose_budget_thresholds(generated, multi_label, budget, window_seconds)
        # Generated scenes can resemble a class, such as an engine, and must not disable it.
        thresholds = np.maximum(
            np.minimum(pooled, ceilings), np.minimum(above_generated, quartiles)
        )
        thresholds = thresholds.clip(lowest, highest)
    if multi_label:
        thresholds = _prefer_f1_thresholds(labelled, thresholds)
    if background:
        above_background = choose_budget_thresholds(background, multi_label, budget, window_seconds)
        thresholds = np.maximum(thresholds, above_background)
    return thresholds


def choose_budget_thresholds(
    background: ScoredWindows,
    multi_label: bool,
    false_alarms_per_hour: float,
    window_seconds: float,
) -> np.ndarray:
    """Return the lowest thresholds at which `background` stays within the false-alarm budget.

    A threshold that all classes share comes first, because it needs the least audio. Then each
    class goes halfway down to the threshold at which it would raise no further false alarm.
    """
    scores = background.select_negatives(multi_label).scores
    allowed_count = count_allowed_false_alarms(false_alarms_per_hour, len(scores), window_seconds)
    top_scores = np.sort(scores.max(axis=1))[::-1]
    shared = top_scores[allowed_count] if allowed_count < len(top_scores) else 0
    highest_below = (scores * (scores <= shared)).max(axis=0, initial=0)
    thresholds = (shared + highest_below) / 2 + 1 / SCORE_STEPS
    return np.asarray(thresholds.clip(min=MIN_BUDGET_THRESHOLD))


def count_allowed_false_alarms(per_hour: float, window_count: int, window_seconds: float) -> int:
    return int(per_hour * window_seconds / 3600 * window_count)


def clamp_thresholds(thresholds: np.ndarray, score_range: ScoreRange) -> list[float]:
    """Round each threshold up to a score step that is above the lowest score and reachable."""
    lowest_step, highest_step = (round(score * SCORE_STEPS) for score in score_range)
    steps = np.ceil(thresholds * SCORE_STEPS).clip(lowest_step + 1, highest_step)
    return [float(step) / SCORE_STEPS for step in steps]


def _prefer_f1_thresholds(labelled: ScoredWindows, thresholds: np.ndarray) -> np.ndarray:
    """Use the best F1 over clips for each class that has both positive and negative clips."""
    chosen = thresholds.copy()
    for index, positive in enumerate(labelled.list_positive_scores(multi_label=True)):
        absent = labelled.targets[:, index] == 0
        if len(positive) and absent.any():
            starts = np.unique(labelled.clip_numbers[absent], return_index=True)[1]
            negative = np.maximum.reduceat(labelled.scores[absent, index], starts)
            best = metrics.choose_f1_threshold(positive, negative)
            # A threshold that every negative clip reaches would detect nothing.
            chosen[index] = max(best, negative.min() + 1 / SCORE_STEPS)
    return chosen


def _find_retaining_thresholds(
    positives: list[np.ndarray], share: float, generated_logits: np.ndarray
) -> np.ndarray:
    """Return thresholds that `share` of further such scores are expected to reach."""
    offsets = RESEMBLANCE_WEIGHT * np.quantile(generated_logits, RESEMBLANCE_QUANTILE, axis=0)
    scores = np.concatenate(positives)
    rank = int((len(scores) + 1) * (1 - share))
    if not rank:  # with so few scores, even the lowest would be too high
        threshold = np.mean([DEFAULT_THRESHOLD_RANGE[0], *np.sort(scores)[:1]])
        return np.full(len(positives), threshold)
    margins = _compute_logits(scores) - offsets.repeat(list(map(len, positives)))
    # Rounding error must not put a threshold one step above the score that defines it.
    return np.asarray(1 / (1 + np.exp(-np.sort(margins)[rank - 1] - offsets)) - 1e-9)


def _compute_logits(scores: np.ndarray) -> np.ndarray:
    """A score of 0 counts as half a step."""
    return np.asarray(np.log(scores.clip(min=0.5 / SCORE_STEPS) / (1 - scores)))
