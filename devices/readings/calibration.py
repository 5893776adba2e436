"""From dBFS to dB(A). Stored levels stay as they were measured, so a calibration can be undone."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from django.db import transaction
from django.db.models import QuerySet

from devices.models import Calibration, Event, Sensor
from devices.readings import calendar, raw
from sensors_agent.errors import InputError

REFERENCE_DB = 94  # 1 Pa, at which microphones are rated and calibrators play
CALIBRATOR_SECONDS, STEADY_DB = 15, 0.5
SENSITIVITIES_DBFS = (-70, 0)


class Offsets:
    """Of these sensors, or of all."""

    def __init__(self, sensors: Iterable[int] | QuerySet[Sensor] | None = None) -> None:
        found = Calibration.objects.all()
        if sensors is not None:
            found = found.filter(sensor__in=sensors)
        self._since: dict[int, list[int]] = defaultdict(list)
        self._offsets: dict[int, list[float]] = defaultdict(lambda: [np.nan])
        for sensor, since, offset in found.values_list("sensor", "since", "offset_db"):
            self._since[sensor].append(since)
            self._offsets[sensor].append(offset)

    def at(self, sensor: int, time: int) -> float | None:
        index = bisect_right(self._since.get(sensor, ()), time)
        return self._offsets[sensor][index] if index else None

    def over(self, sensor: int, times: np.ndarray) -> np.ndarray:
        """NaN where it was not calibrated."""
        return np.array(self._offsets[sensor])[np.searchsorted(self._since[sensor], times, "right")]

    def last_changes(self, sensor: int, times: np.ndarray) -> np.ndarray | int:
        if not (since := self._since.get(sensor)):
            return 0
        return np.array([0, *since])[np.searchsorted(since, times, "right")]


def calibrate(
    sensor: Sensor, who: str, sensitivity_dbfs: float | None = None, earlier_too: bool = False
) -> Calibration:
    """With no sensitivity, a calibrator must be playing into the microphone now."""
    method = "from a 94 dB calibrator"
    if sensitivity_dbfs is None:
        sensitivity_dbfs = _calibrator_level(sensor)
    else:
        method = f"from a sensitivity of {sensitivity_dbfs:g} dBFS"
    low, high = SENSITIVITIES_DBFS
    if not low <= sensitivity_dbfs <= high:
        raise InputError(
            f"A microphone reads {low} to {high} dBFS at 94 dB, not {sensitivity_dbfs:.1f}. "
            "An ICS-43434 or INMP441 reads -26."
        )
    with transaction.atomic():
        if earlier_too:
            sensor.calibrations.all().delete()
        made = sensor.calibrations.create(
            since=0 if earlier_too else calendar.now_ms(),
            offset_db=round(REFERENCE_DB - sensitivity_dbfs, 1),
            method=method,
        )
        scope = ", for all its readings" if earlier_too else ""
        Event.objects.create(who=who, what=f"Calibrated {sensor}: {made}{scope}.", sensor=sensor)
    return made


@transaction.atomic
def undo_calibration(sensor: Sensor, who: str) -> None:
    if latest := sensor.calibrations.last():
        Event.objects.create(
            who=who, what=f"Undid a calibration of {sensor}: {latest}.", sensor=sensor
        )
        latest.delete()


def _calibrator_level(sensor: Sensor) -> float:
    now = calendar.now_ms()
    found = raw.newest(
        sensor.pk, since=now - CALIBRATOR_SECONDS * 1000, until=now + 5000, limit=100
    )
    if len(found) < 2:
        raise InputError(f"{sensor} must be online and running a model, to measure the calibrator.")
    levels = [int(reading.record[name]) / 10 for reading in found for name in ("level", "peak")]
    if max(levels) - min(levels) > STEADY_DB:
        raise InputError(
            f"The level is not steady: {min(levels):.1f} to {max(levels):.1f} dBFS. Fit the "
            f"calibrator, leave it playing for {CALIBRATOR_SECONDS + 5} s, and try again."
        )
    return float(np.median(levels[::2]))
