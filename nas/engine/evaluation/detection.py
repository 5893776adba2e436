"""Recall and false alarms, counted in windows and by the rule that a sensor applies."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from msgspec import Struct, field, structs

from nas.engine.evaluation.intervals import Interval, compute_wilson_interval
from sensors_agent.classifier import audible
from sensors_agent.frontend import Floats
from sensors_agent.manifest import SCORE_STEPS, NoiseGate

NOISY_RECALL_SNR_DB = 5

# Synthetic scenes, a background dataset, or the labelled clips in which a class is absent.
NegativeSource = Literal["generated", "background", "dataset"]
Histogram = dict[int, int]  # from a score in 256ths to a count; scores of 0 are omitted


@dataclass(frozen=True)
class ScoredWindows:
    """Each array has a row for each window. A clip's windows are adjacent."""

    scores: np.ndarray  # rounded as a sensor sends them; 0 where the noise gate stops a class
    targets: np.ndarray  # of its clip; a class is NaN in a window too faint to contain it
    clip_numbers: np.ndarray
    top_classes: np.ndarray  # from before the noise gate

    def get_reportable_scores(self, multi_label: bool) -> np.ndarray:
        """Return the scores, with 0 for all but the top class of a single-label model."""
        if multi_label:
            return self.scores
        is_top = np.arange(self.scores.shape[1]) == self.top_classes[:, None]
        return self.scores * is_top

    def list_positive_scores(self, multi_label: bool) -> list[np.ndarray]:
        """Return, for each class, the score of each window that contains it.

        A multi-label clip does not say when a class occurs, so it counts once, by its maximum.
        """
        scores, present = self.get_reportable_scores(multi_label), self.targets == 1
        if multi_label and len(scores):
            starts = np.unique(self.clip_numbers, return_index=True)[1]
            scores = np.maximum.reduceat(scores * present, starts)
            present = np.logical_or.reduceat(present, starts)
        return [column[mask] for column, mask in zip(scores.T, present.T, strict=True)]

    def select_negatives(self, multi_label: bool) -> ScoredWindows:
        """Return the windows that can raise a false alarm, with 0 where a class is not absent."""
        absent = self.targets == 0
        rows = absent.any(axis=1) if multi_label else absent.all(axis=1)
        scores = self.get_reportable_scores(multi_label) * absent
        return ScoredWindows(
            scores[rows], self.targets[rows], self.clip_numbers[rows], self.top_classes[rows]
        )


def collect_windows(
    clips: Sequence[tuple[Floats, np.ndarray]], targets: np.ndarray, gate: NoiseGate
) -> ScoredWindows:
    """Join each clip's window scores and levels. Windows below `gate.quiet_db` are omitted."""
    scores = np.concatenate([np.empty((0, targets.shape[1])), *(pair[0] for pair in clips)])
    levels = np.concatenate([[], *(pair[1] for pair in clips)])
    is_audible = np.concatenate([np.empty(0, bool), *(audible(pair[1]) for pair in clips)])
    clip_numbers = np.repeat(np.arange(len(clips)), [len(pair[1]) for pair in clips])
    window_targets = targets[clip_numbers]
    window_targets[(window_targets == 1) & ~is_audible[:, None]] = np.nan
    scores = np.rint(scores * SCORE_STEPS).clip(0, SCORE_STEPS - 1) / SCORE_STEPS
    top_classes = scores.argmax(axis=1)
    scores *= gate.passes(scores, levels)
    rows = levels >= gate.quiet_db
    return ScoredWindows(scores[rows], window_targets[rows], clip_numbers[rows], top_classes[rows])


class ClassDetection(Struct, frozen=True):
    """One class's counts at its threshold, and the histograms that give them at any other."""

    positive_count: int
    detected_count: int
    negative_count: int
    false_alarm_count: int
    positive_histogram: Histogram
    negative_histogram: Histogram


class DetectionResult(Struct, frozen=True):
    """A model's counts on test audio. Older stored versions have only the first four."""

    negative_count: int = field(name="background_windows")
    false_alarm_count: int = field(name="false_alarms")  # windows with any false class
    positive_count: int = field(name="class_windows")
    detected_count: int = field(name="recognised")
    negative_source: NegativeSource = "background"
    # Windows of one clip are correlated, so confidence intervals count clips.
    negative_clip_count: int = 0
    positive_clip_count: int = 0
    noisy_positive_count: int = 0  # mixed into the background at NOISY_RECALL_SNR_DB
    noisy_detected_count: int = 0
    classes: list[ClassDetection] = []

    @property
    def false_alarm_share(self) -> float | None:
        return self.false_alarm_count / self.negative_count if self.negative_count else None

    @property
    def recall(self) -> float | None:
        return self.detected_count / self.positive_count if self.positive_count else None

    @property
    def recall_in_background(self) -> float | None:
        count = self.noisy_positive_count
        return self.noisy_detected_count / count if count else None

    @property
    def false_alarm_share_interval(self) -> Interval | None:
        return compute_wilson_interval(self.false_alarm_share, self.negative_clip_count)

    @property
    def recall_interval(self) -> Interval | None:
        return compute_wilson_interval(self.recall, self.positive_clip_count)


def count_detections(
    labelled: ScoredWindows,
    background: ScoredWindows,
    negative_source: NegativeSource,
    thresholds: Sequence[float],
    multi_label: bool,
    noisy: ScoredWindows | None = None,
) -> DetectionResult:
    """Count recall in `labelled` and in `noisy`, and false alarms in `background`."""
    negatives = background.select_negatives(multi_label)
    classes = []
    for index, positive in enumerate(labelled.list_positive_scores(multi_label)):
        negative = negatives.scores[negatives.targets[:, index] == 0, index]
        classes.append(
            ClassDetection(
                len(positive),
                int((positive >= thresholds[index]).sum()),
                len(negative),
                int((negative >= thresholds[index]).sum()),
                _build_histogram(positive),
                _build_histogram(negative),
            )
        )
    noisy_scores = noisy.list_positive_scores(multi_label) if noisy else []
    return DetectionResult(
        negative_count=len(negatives.scores),
        false_alarm_count=int((negatives.scores >= thresholds).any(axis=1).sum()),
        positive_count=sum(counts.positive_count for counts in classes),
        detected_count=sum(counts.detected_count for counts in classes),
        negative_source=negative_source,
        negative_clip_count=len(np.unique(negatives.clip_numbers)),
        positive_clip_count=len(set(labelled.clip_numbers[(labelled.targets == 1).any(axis=1)])),
        noisy_positive_count=sum(map(len, noisy_scores)),
        noisy_detected_count=sum(
            int((scores >= thresholds[index]).sum()) for index, scores in enumerate(noisy_scores)
        ),
        classes=classes,
    )


def pool_results(results: Sequence[DetectionResult]) -> DetectionResult:
    """Add the counts of several folds."""
    per_class = zip(*(result.classes for result in results), strict=False)  # older folds have none
    pooled = structs.replace(_add_counts(results), classes=list(map(_add_counts, per_class)))
    if pooled.negative_source != "generated":
        return pooled
    # Every fold is tested on the same scenes, which narrows no interval.
    return structs.replace(pooled, negative_clip_count=results[0].negative_clip_count)


def copy_recall(
    result: DetectionResult, earlier: DetectionResult, thresholds: Sequence[float]
) -> DetectionResult:
    """Return `result` with the recall that the histograms of `earlier` give at `thresholds`."""
    if not earlier.classes:
        return result
    classes = [
        structs.replace(
            new,
            positive_count=old.positive_count,
            detected_count=count_from_threshold(old.positive_histogram, threshold),
            positive_histogram=old.positive_histogram,
        )
        for new, old, threshold in zip(result.classes, earlier.classes, thresholds, strict=True)
    ]
    return structs.replace(
        result,
        positive_count=earlier.positive_count,
        detected_count=sum(counts.detected_count for counts in classes),
        positive_clip_count=earlier.positive_clip_count,
        classes=classes,
    )


def count_from_threshold(histogram: Histogram, threshold: float) -> int:
    return sum(count for step, count in histogram.items() if step >= threshold * SCORE_STEPS)


def convert_to_hourly(window_share: float, window_seconds: float) -> float:
    return window_share * 3600 / window_seconds


def _add_counts[Counts: Struct](parts: Sequence[Counts]) -> Counts:
    totals: dict[str, object] = {}
    for name in parts[0].__struct_fields__:
        values = [getattr(part, name) for part in parts]
        if isinstance(values[0], int):
            totals[name] = sum(values)
        elif isinstance(values[0], dict):
            totals[name] = dict(sum(map(Counter, values), Counter()))
    return structs.replace(parts[0], **totals)


def _build_histogram(scores: np.ndarray) -> Histogram:
    return dict(Counter((scores[scores > 0] * SCORE_STEPS).astype(int).tolist()))
