"""The noise indicators of a period: LAeq, percentiles, and Lden with its parts."""

from collections import defaultdict
from typing import Any

import numpy as np
from django.conf import settings

from devices.readings import tallies
from devices.readings.calendar import PARTS
from devices.readings.period import Period
from devices.readings.tallies import BIN_DB, BINS, ENERGY, LOWEST_DB, PEAK, WINDOWS
from nas.support.formatting import level_unit

PENALTIES_DB = (0, 5, 10)  # Lden's, for each of PARTS


class Levels:
    """Sound in one unit, for each quarter of a period. It may be several sensors'."""

    def __init__(self, period: Period, is_calibrated: bool) -> None:
        self.period, self.is_calibrated = period, is_calibrated
        self.seconds, self.exposure, self.peak = np.zeros((3, len(period.quarters)))
        self._histograms: dict[float, np.ndarray] = defaultdict(lambda: np.zeros(BINS))  # by offset

    def add(self, place: slice, tally: np.ndarray, seconds: float, offset: float) -> None:
        gain = 10 ** (offset / 10)
        self.seconds[place] += tally[:, WINDOWS] * seconds
        self.exposure[place] += tally[:, ENERGY] * (seconds * gain)
        self.peak[place] = np.maximum(self.peak[place], tally[:, PEAK] * gain)

    def add_histogram(self, counts: np.ndarray, seconds: float, offset: float) -> None:
        self._histograms[offset] += counts * seconds

    def by(self, bins: np.ndarray, count: int) -> np.ndarray:
        """LAeq for each bin that the quarters are dealt into."""
        exposure, seconds = (np.bincount(bins, x, count) for x in (self.exposure, self.seconds))
        return tallies.decibels(exposure / np.maximum(seconds, 1e-9))

    def indicators(self, sensors: int = 1) -> dict[str, Any]:
        period = self.period
        parts = self.by(period.parts, len(PARTS))
        hours = np.diff([*settings.DAY_HOURS, settings.DAY_HOURS[0] + 24])
        levels = {
            "laeq": self.by(np.zeros_like(period.parts), 1)[0],
            "lafmax": tallies.decibels(self.peak.max()),
            **dict(zip(("la10", "la50", "la90"), self._exceeded_for([0.1, 0.5, 0.9]), strict=True)),
            **{f"l{part}": level for part, level in zip(PARTS, parts, strict=True)},
            # NaN, and so None, unless all three parts were heard.
            "lden": tallies.decibels(tallies.energy(parts + PENALTIES_DB) @ hours / 24),
        }
        possible = period.elapsed * sensors
        covered, possible = (
            np.bincount(period.parts, x, 3) for x in (np.minimum(self.seconds, possible), possible)
        )
        shares = np.append(covered, covered.sum()) / np.append(possible, possible.sum()).clip(
            min=1e-9
        )
        return {
            "unit": level_unit(self.is_calibrated),
            **dict(zip(levels, plain(np.array(list(levels.values())), 1), strict=True)),
            "covered": dict(zip([*PARTS, "all"], plain(shares, 4), strict=True)),
        }

    def _exceeded_for(self, shares: list[float]) -> np.ndarray:
        if not self._histograms:
            return np.full(len(shares), np.nan)
        centres = LOWEST_DB + BIN_DB * np.arange(BINS)
        levels = np.concatenate([centres + offset for offset in self._histograms])
        weights = np.concatenate(list(self._histograms.values()))
        return np.quantile(levels, 1 - np.array(shares), weights=weights, method="inverted_cdf")


def plain(values: np.ndarray, digits: int) -> list[Any]:
    """For JSON, with None for NaN."""
    return list(np.where(np.isnan(values), np.array(None), values.round(digits)).tolist())
