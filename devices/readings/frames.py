"""What every sensor heard during one span of the past, for replaying on the map."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
from django.db.models import QuerySet

from devices.models import Block, Day, Placement
from devices.readings import calendar, tallies
from devices.readings.calendar import HOUR, LONGEST_DAY, MINUTE, QUARTER
from devices.readings.calibration import Offsets
from devices.readings.raw import END_OF_TIME
from devices.readings.records import Layouts
from devices.readings.tallies import ANSWERS, ENERGY, WINDOWS
from sensors_agent.errors import InputError

MAIN_ANSWERS = 2


def frame(since: int, until: int, label: str = "") -> list[dict[str, Any]]:
    """To the minute below an hour, or else to the quarter. It leaves out who had no readings."""
    if not 0 < until - since <= LONGEST_DAY:
        raise InputError("A frame must end after it starts, and last at most a day.")
    if not 0 <= since < END_OF_TIME:
        raise InputError("A frame cannot be before 1970, or so far ahead.")
    rows: QuerySet[Any, Any]
    if until - since < HOUR:
        step, rows = (
            MINUTE,
            Block.objects.filter(last__gte=since, last__lt=until + QUARTER).values_list(
                "sensor", "model", "start", "minutes"
            ),
        )
    else:
        step, rows = (
            QUARTER,
            Day.objects.filter(start__gt=since - LONGEST_DAY).values_list(
                "sensor", "model", "start", "quarters"
            ),
        )
    first, last = since // step, -(-until // step)
    layouts, offsets, parts = Layouts(), Offsets(), defaultdict(list)
    for sensor, model, start, content in rows.filter(start__lt=until).iterator(500):
        if (layout := layouts.find(model)) is None:
            continue
        width = tallies.row_bytes(layout)
        places = range(len(content) // width)[
            max(0, first - start // step) : max(0, last - start // step)
        ]
        runs = [(offsets.at(sensor, start), places)]
        # A calibration begins a day's row anew, but may fall within a block.
        if step == MINUTE and runs[0][0] != offsets.at(sensor, until):
            runs = [
                (offsets.at(sensor, start + (at + 1) * step - 1), range(at, at + 1))
                for at in places
            ]
        for offset, run in runs:
            if run:
                parts[model].append((sensor, offset, content[run.start * width : run.stop * width]))
    heard: dict[int, _Heard] = defaultdict(_Heard)
    for model, own in parts.items():
        layout = layouts[model]
        tally = tallies.unpack(layout, b"".join(cut for _, _, cut in own))
        starts = np.cumsum([0, *(len(cut) // tally[0].nbytes for _, _, cut in own[:-1])])
        names = layout.manifest.answers
        for (sensor, offset, _), total in zip(
            own, (np.add.reduceat(tally, starts) * layout.seconds).tolist(), strict=True
        ):
            if total[WINDOWS]:
                heard[sensor].add(total, names, offset)
    positions = positions_at(until)
    return [own.described(pk, label, positions[pk]) for pk, own in heard.items() if pk in positions]


class _Heard:
    def __init__(self) -> None:
        self._answers: dict[str, float] = defaultdict(float)
        self._seconds, self._exposure = [0.0, 0.0], [0.0, 0.0]  # uncalibrated, then calibrated

    def add(self, total: list[float], names: list[str], offset: float | None) -> None:
        self._seconds[offset is not None] += total[WINDOWS]
        self._exposure[offset is not None] += total[ENERGY] * 10 ** ((offset or 0) / 10)
        for name, seconds in zip(names, total[ANSWERS:], strict=True):
            if seconds:
                self._answers[name] += seconds

    def described(self, sensor: int, label: str, position: tuple[float, float]) -> dict[str, Any]:
        is_calibrated, answers = bool(self._seconds[1]), self._answers
        return {
            "id": sensor,
            "latitude": position[0],
            "longitude": position[1],
            "labels": sorted(answers, key=answers.__getitem__, reverse=True)[:MAIN_ANSWERS],
            "share": round(answers.get(label, 0) / sum(self._seconds), 3),
            "level_db": round(
                10 * math.log10(self._exposure[is_calibrated] / self._seconds[is_calibrated]), 1
            ),
            "calibrated": is_calibrated,
        }


def positions_at(time: int) -> dict[int, tuple[float, float]]:
    """Where each sensor stood then, or else where it first stood."""
    positions: dict[int, tuple[float, float]] = {}
    rows = Placement.objects.order_by("since").values_list("sensor", "latitude", "longitude")
    for sensor, latitude, longitude in rows.filter(since__lte=calendar.local(time)):
        positions[sensor] = latitude, longitude
    for sensor, latitude, longitude in rows.filter(since__gt=calendar.local(time)):
        positions.setdefault(sensor, (latitude, longitude))
    return positions
