"""The true time of a reading, from its sensor's uptime, which no wrong clock can upset."""

import time
from collections import deque

from devices.models import ClockState, SensorClock
from sensors_agent.protocol import Reading

TOLERANCE_SECONDS = 5
DRIFT = 1e-4  # of a cheap crystal, at worst
OBSERVATIONS = 12


class Clocks:
    """One sensor's, for the length of a connection."""

    def __init__(self, sensor_id: int, current: int | None) -> None:
        self.sensor_id, self.current = sensor_id, current
        self.origins: dict[int | None, float] = {}
        self._observed: deque[float] = deque(maxlen=OBSERVATIONS)

    def observe(self, uptime: float | None) -> None:
        """Call it as a message arrives. Delay only ever adds, so the least is the truest."""
        if uptime is not None and self.current is not None:
            self._observed.append(time.time() - uptime)
            self.origins[self.current] = min(self._observed)

    def error(self, stated: float | None, uptime: float | None) -> float:
        """How far its clock is ahead now, or 0 if that is not enough to matter."""
        if stated is None:
            return 0
        return round(stated - self._checked(stated, self.current, uptime)[0])

    def time_of(self, reading: Reading) -> tuple[float, ClockState]:
        return self._checked(reading.time, reading.clock, reading.uptime)

    def _checked(
        self, stated: float, clock: int | None, uptime: float | None
    ) -> tuple[float, ClockState]:
        if uptime is None or (origin := self.origins.get(clock)) is None:
            return stated, ClockState.UNCHECKED
        reckoned = origin + uptime
        if abs(stated - reckoned) <= TOLERANCE_SECONDS + DRIFT * abs(time.time() - reckoned):
            return stated, ClockState.RIGHT
        return reckoned, ClockState.CORRECTED


def load_earlier(connected: list[Clocks]) -> None:
    by_sensor = {clocks.sensor_id: clocks for clocks in connected}
    stored = SensorClock.objects.filter(sensor__in=by_sensor)
    for sensor, clock, origin in stored.values_list("sensor", "clock", "origin"):
        by_sensor[sensor].origins.setdefault(clock, origin)


def save_current(connected: list[Clocks]) -> None:
    origins = {(c.sensor_id, c.current): c.origins.get(c.current) for c in connected}
    SensorClock.objects.bulk_create(
        (
            SensorClock(sensor_id=s, clock=c, origin=at)
            for (s, c), at in origins.items()
            if at and c is not None
        ),
        update_conflicts=True,
        unique_fields=["sensor", "clock"],
        update_fields=["origin"],
    )
