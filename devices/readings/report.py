"""What a sensor or a group heard in a period: the page, the map's panel and the API share it."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from devices.models import Group, Sensor
from devices.readings import summaries
from devices.readings.calendar import DAY
from devices.readings.calibration import Offsets
from devices.readings.period import Period
from devices.readings.raw import Reader
from devices.readings.sound_events import EventFinder
from sensors_agent.errors import InputError

EVENTS, EVENT_DAYS = 15, 3
SENSORS_PER_PAGE = 100


@dataclass(frozen=True)
class Question:
    """With neither a sensor nor a group, it is about all sensors."""

    sensor: Sensor | None
    group: Group | None
    period: Period

    @classmethod
    def of(
        cls,
        sensor: Sensor | None = None,
        group: Group | None = None,
        first: date | None = None,
        last: date | None = None,
    ) -> Question:
        """By default yesterday and today, which hold last night."""
        if sensor and group:
            raise InputError("Give a sensor or a group, not both.")
        last = last or timezone.localdate()
        return cls(
            sensor, group, Period(first or max(last, date(1971, 1, 2)) - timedelta(days=1), last)
        )

    @property
    def sensors(self) -> QuerySet[Sensor]:
        if self.sensor:
            return Sensor.objects.filter(pk=self.sensor.pk)
        return self.group.sensors.all() if self.group else Sensor.objects.all()

    def __str__(self) -> str:
        return str(self.sensor or (f"Group {self.group}" if self.group else "All sensors"))


def answer(question: Question, label: str = "", part: str = "", page: int = 1) -> dict[str, Any]:
    """`label` sets what the week shows. With `part` of the day, it also narrows the events."""
    sensor, period, count = question.sensor, question.period, question.sensors.count()
    first = (page - 1) * SENSORS_PER_PAGE
    listed = (
        {}
        if sensor
        else dict(question.sensors.values_list("pk", "name")[first : first + SENSORS_PER_PAGE])
    )
    whole, each = summaries.summarise(question.sensors, period, listed)
    result: dict[str, Any] = {
        "subject": str(question),
        "synthetic": question.sensors.filter(synthetic=True).exists(),
        "first": period.first,
        "last": period.last,
        "sensor_count": count,
        # Uncalibrated sensors' dBFS mean different things, and cannot be averaged.
        "levels": whole.levels.indicators(count)
        if count == 1 or whole.levels.is_calibrated
        else None,
        "shares": whole.shares(),
        "timeline": whole.timeline(),
        "week": whole.week(label),
        "sensors": [{"sensor": name, **each.get(pk, {})} for pk, name in listed.items()],
        "events": [],
        "model_changes": [],
    }
    if result["levels"] is None:
        result["timeline"] |= {"laeq": None, "lafmax": None}
        result["week"] = result["week"] if label else None
    if sensor:
        since = max(period.since, period.until - EVENT_DAYS * DAY)
        result["events"] = EventFinder(Reader(), Offsets([sensor.pk])).loudest(
            sensor.pk, since, period.until, EVENTS, label, part
        )
        result["model_changes"] = summaries.model_changes(sensor, period)
    return result
