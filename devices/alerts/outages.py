"""Rules about sensors that are offline or deaf."""

from datetime import datetime, timedelta

import numpy as np
from django.db.models import Q
from django.utils import timezone

from devices.alerts.rules import MIN_OUTAGE_SECONDS, Episode, raise_alerts
from devices.models import Rule, Sensor
from devices.readings import calendar


def check(awake_since: datetime) -> None:
    """After the server's own absence, sensors first get time to return."""
    now = timezone.now()
    if now - awake_since < timedelta(seconds=2 * MIN_OUTAGE_SECONDS):
        return
    part = calendar.PARTS[calendar.part_of_day(np.array([calendar.to_ms(now)]))[0]]
    for rule in Rule.objects.filter(kind=Rule.Kind.OUTAGE, hours__in=[Rule.Hours.ANY, part]):
        limit = now - timedelta(seconds=rule.seconds)
        sensors = rule.group.sensors if rule.group else Sensor.objects
        out = sensors.exclude(credential_hash="").filter(
            Q(seen_at__lt=limit) | Q(deaf_since__lt=limit)
        )
        episodes = [
            Episode(pk, seen_at, "has been offline")
            if seen_at and seen_at < limit
            else Episode(pk, deaf_since or limit, "has been deaf")
            for pk, seen_at, deaf_since in out.values_list("pk", "seen_at", "deaf_since")
        ]
        if episodes:
            raise_alerts(rule.pk, episodes)
