"""Levels and class shares over whole local days, from the roll-ups."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
from django.db.models import QuerySet

from devices.models import Day, Sensor
from devices.readings import calendar, tallies
from devices.readings.calendar import DAY, HOUR, LONGEST_DAY, QUARTER
from devices.readings.calibration import Offsets
from devices.readings.levels import Levels, plain
from devices.readings.period import Period
from devices.readings.records import Layout, Layouts
from devices.readings.tallies import ANSWERS, BINS, WINDOWS

FINE_DAYS = 7  # up to here a timeline is in quarters of an hour, and beyond in days
ROWS_AT_ONCE = 1000


class Summary:
    """Of one sensor or several. Where any level is calibrated, the others are left out."""

    def __init__(self, period: Period) -> None:
        self.period = period
        self._levels = {known: Levels(period, known) for known in (True, False)}
        self._seconds = np.zeros(len(period.quarters))
        self._answers: dict[int, tuple[list[str], np.ndarray]] = {}  # by model

    @property
    def levels(self) -> Levels:
        return self._levels[bool(self._levels[True].seconds.any())]

    @cached_property
    def heard(self) -> dict[str, np.ndarray]:
        """Seconds of each answer in each quarter. Models that share a class's name share it."""
        heard: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(self._seconds)))
        for names, seconds in self._answers.values():
            for name, column in zip(names, seconds.T, strict=True):
                heard[name] += column
        return {
            name: heard[name]
            for name in sorted(heard, key=lambda n: -heard[n].sum())
            if heard[name].any()
        }

    def shares(self) -> dict[str, float]:
        total = self._seconds.sum()
        return {name: round(float(own.sum() / total), 4) for name, own in self.heard.items()}

    def figures(self) -> dict[str, Any]:
        return self.levels.indicators() | {"shares": self.shares()}

    def timeline(self) -> dict[str, Any]:
        quarters = self.period.quarters
        is_fine = self.period.days <= FINE_DAYS
        _, firsts, bins = np.unique(
            quarters if is_fine else calendar.wall_clock(quarters) // DAY,
            return_index=True,
            return_inverse=True,
        )
        seconds = np.bincount(bins, self._seconds)
        seconds[seconds == 0] = np.nan
        return {
            "step": "quarter" if is_fine else "day",
            "times": [calendar.local(time).isoformat() for time in quarters[firsts].tolist()],
            "laeq": plain(self.levels.by(bins, len(firsts)), 1),
            "lafmax": plain(tallies.decibels(np.maximum.reduceat(self.levels.peak, firsts)), 1),
            "shares": {
                name: plain(np.bincount(bins, own) / seconds, 3) for name, own in self.heard.items()
            },
        }

    def week(self, label: str = "") -> list[list[float | None]]:
        """From Monday, by local hour: LAeq, or the share of time of a label."""
        bins = (calendar.wall_clock(self.period.quarters) // HOUR + 3 * 24) % (7 * 24)
        if not label:
            return plain(self.levels.by(bins, 7 * 24).reshape(7, 24), 1)
        own, seconds = (
            np.bincount(bins, x, 7 * 24)
            for x in (self.heard.get(label, 0 * self._seconds), self._seconds)
        )
        return plain((own / np.where(seconds, seconds, np.nan)).reshape(7, 24), 3)

    def add(
        self, days: Sequence[tuple[Any, Any]], layout: Layout, start: int, offset: float | None
    ) -> None:
        """The tallies and histograms of days that start together and are equally long."""
        tally, seconds = tallies.combined(layout, [day[0] for day in days]), layout.seconds
        histogram = np.frombuffer(b"".join(day[1] for day in days), "<u4").reshape(-1, BINS).sum(0)
        first = start // QUARTER - self.period.since // QUARTER
        place = slice(max(0, first), max(0, min(len(self._seconds), first + len(tally))))
        tally = tally[place.start - first : place.stop - first]
        if not tally[:, WINDOWS].any():
            return
        levels = self._levels[offset is not None]
        levels.add(place, tally, seconds, offset or 0)
        levels.add_histogram(histogram, seconds, offset or 0)
        self._seconds[place] += tally[:, WINDOWS] * seconds
        if layout.id not in self._answers:
            names = layout.manifest.answers
            self._answers[layout.id] = names, np.zeros((len(self._seconds), len(names)))
        self._answers[layout.id][1][place] += tally[:, ANSWERS:] * seconds


def days_of(sensors: QuerySet[Sensor], period: Period) -> QuerySet[Day]:
    return Day.objects.filter(
        sensor__in=sensors.values("pk"),
        start__gt=period.since - LONGEST_DAY,
        start__lt=period.until,
    )


def summarise(
    sensors: QuerySet[Sensor], period: Period, each_too: Collection[int] = ()
) -> tuple[Summary, dict[int, dict[str, Any]]]:
    """All of them together, and the indicators and shares of some of them one by one."""
    whole, each, layouts, offsets = Summary(period), {}, Layouts(), Offsets(sensors)
    rows = days_of(sensors, period).order_by("sensor")
    days = rows.values_list("sensor", "model", "start", "quarters", "histogram").iterator(200)
    alike: dict[tuple[int, int, float | None, int], list[tuple[Any, Any]]] = defaultdict(list)

    def add_alike() -> None:
        for (model, start, offset, _), gathered in alike.items():
            whole.add(gathered, layouts[model], start, offset)
        alike.clear()

    waiting = 0
    for sensor, own_days in groupby(days, key=lambda row: row[0]):
        own = Summary(period) if sensor in each_too else None
        for _, model, start, quarters, histogram in own_days:
            if (layout := layouts.find(model)) is None:
                continue
            offset, waiting = offsets.at(sensor, start), waiting + 1
            alike[model, start, offset, len(quarters)].append((quarters, histogram))
            if waiting % ROWS_AT_ONCE == 0:
                add_alike()
            if own:
                own.add([(quarters, histogram)], layout, start, offset)
        if own:
            each[sensor] = own.figures()
    add_alike()
    return whole, each


def model_changes(sensor: Sensor, period: Period) -> list[dict[str, Any]]:
    """The first model of the period, and each later one, to a quarter of an hour."""
    blocks = sensor.blocks.filter(start__gte=period.since, start__lt=period.until)
    days = days_of(Sensor.objects.filter(pk=sensor.pk), period).filter(start__gte=period.since)
    firsts = list(days.order_by("first").values_list("first", "model"))
    # Only a day that had several models can have gone back to one, which its blocks then show.
    midnights = Counter(calendar.midnight_before(first) for first, _ in firsts)
    for midnight in (midnight for midnight, models in midnights.items() if models > 1):
        own = blocks.filter(start__gte=midnight, start__lt=midnight + DAY)
        firsts += own.values_list("last", "model")
    layouts = Layouts()
    return [
        {"time": calendar.local(next(same)[0]), "model": layout.name}
        for model, same in groupby(sorted(firsts), key=lambda pair: pair[1])
        if (layout := layouts.find(model))
    ]
