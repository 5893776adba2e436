"""Rules about sound, checked against live readings alone."""

from dataclasses import dataclass, field

import numpy as np

from devices.alerts import rules
from devices.alerts.rules import Episode
from devices.models import Rule
from devices.readings import calendar
from devices.readings.calibration import Offsets
from devices.readings.records import Layout, Records
from devices.readings.sound_events import JOINED_MS


@dataclass
class _Watched:
    rule: Rule
    members: np.ndarray | None
    runs: dict[int, tuple[int, int]] = field(default_factory=dict)  # by sensor: start and end
    alerted: dict[int, int] = field(default_factory=dict)  # saves asking the database each window


class SoundWatch:
    def __init__(self) -> None:
        self._watched: dict[int, _Watched] = {}
        self._offsets: Offsets | None = None

    def load_rules(self) -> None:
        watched = {}
        for rule in Rule.objects.exclude(kind=Rule.Kind.OUTAGE).select_related("group"):
            own = watched[rule.pk] = self._watched.get(rule.pk) or _Watched(rule, None)
            if rule.group:
                own.members = np.array(rule.group.sensors.values_list("pk", flat=True), int)
        self._offsets = Offsets() if watched else None
        self._watched = watched

    def hear(self, batches: list[tuple[Layout, Records]]) -> dict[int, list[Episode]]:
        """By rule, the episodes that have lasted long enough."""
        due: dict[int, list[Episode]] = {}
        for layout, records in batches if self._watched else ():
            answered, parts = layout.answered(records), calendar.part_of_day(records["time"])
            for watched in self._watched.values():
                hits = records[self._matches(watched, layout, records, answered, parts)]
                for sensor, end in zip(hits["sensor"].tolist(), hits["time"].tolist(), strict=True):
                    if episode := _extend(watched, sensor, end - round(layout.seconds * 1000), end):
                        due.setdefault(watched.rule.pk, []).append(episode)
        return due

    def raise_alerts(self, due: dict[int, list[Episode]]) -> None:
        for pk, episodes in due.items():
            latest = rules.raise_alerts(pk, episodes)
            if watched := self._watched.get(pk):
                watched.alerted |= {sensor: calendar.to_ms(at) for sensor, at in latest.items()}

    def _matches(
        self,
        watched: _Watched,
        layout: Layout,
        records: Records,
        answered: np.ndarray,
        parts: np.ndarray,
    ) -> np.ndarray:
        rule, now = watched.rule, calendar.now_ms()
        if rule.kind == Rule.Kind.SOUND:
            matches = answered[:, np.array(layout.manifest.answers) == rule.label].any(axis=1)
        else:
            offsets = self._offsets
            # None becomes NaN, which is above no limit: dBFS is never compared with dB(A).
            own = np.array(
                [offsets and offsets.at(pk, now) for pk in records["sensor"].tolist()], float
            )
            matches = records["level"] / 10 + own > (rule.level_db or 0)
        if rule.hours != Rule.Hours.ANY:
            matches &= parts == calendar.PARTS.index(rule.hours)
        if watched.members is not None:
            matches &= np.isin(records["sensor"], watched.members)
        return np.asarray(matches)


def _extend(watched: _Watched, sensor: int, start: int, end: int) -> Episode | None:
    rule, (began, ended) = watched.rule, watched.runs.get(sensor, (0, 0))
    if end <= ended:  # sent again
        return None
    now = calendar.now_ms()  # the sensor's clock may be a little ahead
    began = began if start <= ended + JOINED_MS else min(start, now)
    watched.runs[sensor] = began, end
    cooled = now - rule.cool_down_minutes * calendar.MINUTE
    if end - began < rule.seconds * 1000 or watched.alerted.get(sensor, 0) >= min(began, cooled):
        return None
    what = f"has heard {rule.label}" if rule.label else f"has been above {rule.level_db:g} dB(A)"
    return Episode(sensor, calendar.local(began), what)
