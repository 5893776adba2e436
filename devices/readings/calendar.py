"""Local time, for Unix milliseconds. Every zone's days and hours begin on a quarter of an hour."""

from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np
from django.conf import settings

MINUTE, QUARTER, HOUR, DAY = 60_000, 900_000, 3_600_000, 86_400_000
LONGEST_DAY = 26 * HOUR
PARTS = ("day", "evening", "night")


def zone() -> ZoneInfo:
    return ZoneInfo(settings.TIME_ZONE)


def to_ms(moment: datetime) -> int:
    return round(moment.timestamp() * 1000)


def now_ms() -> int:
    return to_ms(datetime.now(UTC))


def local(ms: int) -> datetime:
    return datetime.fromtimestamp(ms / 1000, zone())


def midnight_of(day: date) -> int:
    return to_ms(datetime.combine(day, time(), zone()))


def midnight_before(ms: int) -> int:
    return _midnight_before(ms // QUARTER, settings.TIME_ZONE)


@lru_cache(maxsize=4096)
def _midnight_before(quarter: int, zone_name: str) -> int:
    return midnight_of(local(quarter * QUARTER).date()) // QUARTER * QUARTER


def wall_clock(times: np.ndarray) -> np.ndarray:
    """What the local clock showed, as milliseconds since its 1970."""
    days, which = np.unique(times // DAY, return_inverse=True)
    before, after = (
        np.array([_offset(day * DAY) for day in (days + n).tolist()], int) for n in (0, 1)
    )
    offsets = before[which]
    for index in np.flatnonzero((before != after)[which]):  # the clocks changed that day
        offsets[index] = _offset(int(times[index]))
    return times + offsets


def _offset(ms: int) -> int:
    return (local(ms).utcoffset() or timedelta()) // timedelta(milliseconds=1)


def part_of_day(times: np.ndarray) -> np.ndarray:
    """Indices into PARTS."""
    hours = wall_clock(times) // HOUR % 24
    return (np.searchsorted(settings.DAY_HOURS, hours, side="right") - 1) % len(PARTS)
