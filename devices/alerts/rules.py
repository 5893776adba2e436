"""Setting alerts up, raising them and acknowledging them."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db import transaction
from django.db.models import Max, QuerySet
from django.utils import timezone

from devices.models import Alert, Destination, Event, Group, Notice, Rule, Sensor
from devices.sensors import drop_unused_groups
from nas.datasets.models import SoundClass
from nas.support.names import choose, tidy, unused_name
from nas.support.races import atomic_with_reruns
from sensors_agent.errors import InputError
from sensors_agent.manifest import QUIET, UNKNOWN

MAX_SECONDS, MAX_COOL_DOWN_MINUTES, COOL_DOWN_MINUTES = 7 * 86_400, 365 * 1440, 15
MIN_OUTAGE_SECONDS = 30  # a reconnection takes up to half of that


class Episode(NamedTuple):
    """An unbroken time during which a rule's condition has held at a sensor."""

    sensor: int
    began: datetime
    detail: str


@transaction.atomic
def add_rule(
    who: str,
    name: str,
    kind: str,
    seconds: int = 0,
    label: str = "",
    level_db: float | None = None,
    hours: str = Rule.Hours.ANY,
    group: Group | None = None,
    cool_down_minutes: int = COOL_DOWN_MINUTES,
    destinations: Iterable[Destination] = (),
) -> Rule:
    name = unused_name(Rule, name)
    least = MIN_OUTAGE_SECONDS if kind == Rule.Kind.OUTAGE else 0
    if not least <= seconds <= MAX_SECONDS:
        raise InputError(f"This kind of rule needs {least} to {MAX_SECONDS:,} seconds.")
    if not 0 <= cool_down_minutes <= MAX_COOL_DOWN_MINUTES:
        raise InputError(f"The cool-down runs from 0 to {MAX_COOL_DOWN_MINUTES:,} minutes.")
    if kind == Rule.Kind.LEVEL and not (level_db is not None and 0 < level_db < 200):
        raise InputError(
            "Give a level between 0 and 200 dB(A). Only calibrated sensors can pass it."
        )
    if kind == Rule.Kind.SOUND:
        known = [*SoundClass.objects.values_list("name", flat=True), QUIET, UNKNOWN]
        label = choose({known_name: known_name for known_name in known}, tidy(label), "class")
    rule = Rule.objects.create(
        name=name,
        kind=kind,
        label=label if kind == Rule.Kind.SOUND else "",
        level_db=level_db if kind == Rule.Kind.LEVEL else None,
        seconds=seconds,
        hours=hours,
        group=group,
        cool_down_minutes=cool_down_minutes,
    )
    rule.destinations.set(destinations)
    Event.objects.create(who=who, what=f"Added the rule {rule}: {rule.condition}.")
    return rule


@atomic_with_reruns
def remove(thing: Rule | Destination, who: str) -> None:
    Event.objects.create(who=who, what=f"Deleted the {thing._meta.verbose_name} {thing}.")
    type(thing).objects.filter(pk=thing.pk).delete()  # it keeps its key, for a rerun
    drop_unused_groups()


def acknowledge(alerts: QuerySet[Alert], who: str) -> None:
    alerts.filter(acknowledged_at=None).update(acknowledged_at=timezone.now(), acknowledged_by=who)


@atomic_with_reruns
def raise_alerts(rule_id: int, episodes: list[Episode]) -> dict[int, datetime]:
    """One for each episode, once the cool-down allows. Returns when each sensor last had one."""
    rule, now = Rule.objects.select_for_update().filter(pk=rule_id).first(), timezone.now()
    if rule is None:
        return {}
    names = dict(
        Sensor.objects.filter(pk__in=[e.sensor for e in episodes]).values_list("pk", "name")
    )
    earlier = rule.alerts.filter(sensor__in=names).order_by()
    latest = dict(earlier.values_list("sensor").annotate(Max("raised_at")))
    cooled, alerts = now - timedelta(minutes=rule.cool_down_minutes), []
    for sensor, began, detail in episodes:
        if sensor in names and (sensor not in latest or latest[sensor] < min(began, cooled)):
            since = f"{timezone.localtime(began):%Y-%m-%d %H:%M:%S %Z}"
            message = f"{rule}: {names[sensor]} {detail} since {since}."
            alerts.append(Alert(rule=rule, sensor_id=sensor, raised_at=now, message=message))
            latest[sensor] = now
    Alert.objects.bulk_create(alerts)
    Notice.objects.bulk_create(
        Notice(alert=alert, destination=destination)
        for destination in (rule.destinations.all() if alerts else ())
        for alert in alerts
    )
    return latest
