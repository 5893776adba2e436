"""A model's recall and false alarms, as pages, the API and commands present them."""

from dataclasses import dataclass
from typing import Any

from nas.engine.evaluation.detection import (
    NOISY_RECALL_SNR_DB,
    ClassDetection,
    DetectionResult,
    convert_to_hourly,
    count_from_threshold,
)
from nas.engine.evaluation.intervals import Interval
from sensors_agent.frontend import window_seconds
from sensors_agent.manifest import SCORE_STEPS, Manifest

NOT_MEASURED = "False alarms were never measured on real background sound."


@dataclass(frozen=True)
class DetectionReport:
    result: DetectionResult
    manifest: Manifest
    dataset_name: str  # of the labelled clips
    background_name: str
    has_isolated_clips: bool  # each labelled clip is one sound, so they are no background
    noisy_snr_db = NOISY_RECALL_SNR_DB

    @property
    def is_real_background(self) -> bool:
        real_sources = ("background",) if self.has_isolated_clips else ("background", "dataset")
        return self.result.negative_source in real_sources and self.result.negative_count > 0

    @property
    def false_alarms_per_hour(self) -> float | None:
        share = self.result.false_alarm_share
        return None if share is None else self._convert_to_hourly(share)

    @property
    def false_alarms_per_hour_interval(self) -> Interval | None:
        if not (interval := self.result.false_alarm_share_interval):
            return None
        return self._convert_to_hourly(interval[0]), self._convert_to_hourly(interval[1])

    @property
    def recall_audio(self) -> str:
        if not self.result.positive_count:
            return ""
        unit = "labels" if self.manifest.multi_label else "windows"
        return f"{self.result.positive_count:,} {unit} in test clips of {self.dataset_name}"

    @property
    def false_alarm_audio(self) -> str:
        source = {
            "generated": "synthetic background",
            "background": self.background_name,
            "dataset": f"{self.dataset_name}, counting classes that a clip lacks",
        }[self.result.negative_source]
        return f"{self.result.negative_count:,} windows of {source}"

    @property
    def false_alarm_summary(self) -> str:
        if self.false_alarms_per_hour is None:
            return NOT_MEASURED
        rate = f"{self.false_alarms_per_hour:,.1f} false alarms per hour"
        if interval := self.false_alarms_per_hour_interval:
            rate += f" (95% interval {interval[0]:,.0f} to {interval[1]:,.0f})"
        summary = f"{rate}, on {self.false_alarm_audio}."
        return summary if self.is_real_background else f"{summary} {NOT_MEASURED}"

    @property
    def classes(self) -> list[dict[str, Any]]:
        """A row for each class. It is empty for a version that stored only totals."""
        rows = zip(
            self.manifest.labels, self.manifest.thresholds, self.result.classes, strict=False
        )
        return [
            {"name": name, "threshold": threshold, "positive_count": counts.positive_count}
            | self._compute_rates(counts, counts.detected_count, counts.false_alarm_count)
            for name, threshold, counts in rows
        ]

    @property
    def curves(self) -> list[list[dict[str, Any]]]:
        """For each class, its rates at every threshold where one of them changes."""
        return [
            [
                {"threshold": step / SCORE_STEPS}
                | self._compute_rates(
                    counts,
                    count_from_threshold(counts.positive_histogram, step / SCORE_STEPS),
                    count_from_threshold(counts.negative_histogram, step / SCORE_STEPS),
                )
                for step in sorted({*counts.positive_histogram, *counts.negative_histogram})
            ]
            for counts in self.result.classes
        ]

    def _compute_rates(
        self, counts: ClassDetection, detected_count: int, false_alarm_count: int
    ) -> dict[str, float | None]:
        positives, negatives = counts.positive_count, counts.negative_count
        return {
            "recall": detected_count / positives if positives else None,
            "false_alarms_per_hour": (
                self._convert_to_hourly(false_alarm_count / negatives) if negatives else None
            ),
        }

    def _convert_to_hourly(self, share: float) -> float:
        return convert_to_hourly(share, window_seconds(self.manifest.front_end))
