"""Disk use, and the only thing that deletes readings: a retention period."""

import shutil
from typing import Any

from django.conf import settings
from django.db import connection, transaction
from django.db.models import Sum
from django.db.models.functions import Length

from devices.models import Block, Event, Retention
from devices.readings import calendar
from devices.readings.calendar import DAY, HOUR, QUARTER
from sensors_agent.errors import InputError

MAX_DAYS = 36_500
STEP_BLOCKS = 500
OVERHEAD = 1.1  # tallies, indexes and slack, as benchmarks/history.py measures them
_SIZE = {
    "sqlite": "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
    "postgresql": "SELECT pg_database_size(current_database())",
}


def retention_days() -> int | None:
    return Retention.objects.values_list("days", flat=True).first()


@transaction.atomic
def set_retention(days: int | None, who: str) -> None:
    if days is not None and not 1 <= days <= MAX_DAYS:
        raise InputError(f"Keep readings for 1 to {MAX_DAYS:,} days, or leave it empty for ever.")
    Retention.objects.all().delete()
    if days:
        Retention.objects.create(days=days)
    Event.objects.create(
        who=who, what=f"Set readings to be kept for {f'{days} days' if days else 'ever'}."
    )


def expire_some() -> int:
    """Days' roll-ups stay, so levels and shares outlast their readings."""
    if (days := retention_days()) is None:
        return 0
    old = Block.objects.filter(last__lt=calendar.now_ms() - days * DAY)
    return Block.objects.filter(pk__in=old.values("pk")[:STEP_BLOCKS]).delete()[0]


def database_bytes() -> int:
    with connection.cursor() as cursor:
        cursor.execute(_SIZE[connection.vendor])
        return int(cursor.fetchone()[0])


def usage() -> dict[str, Any]:
    """The growth is an estimate, from the last hour's readings."""
    now = calendar.now_ms()
    since = (now - HOUR) // QUARTER * QUARTER
    recent = Block.objects.filter(last__gte=since, last__lt=now + QUARTER)
    found = recent.aggregate(size=Sum(Length("records")), readings=Sum("count"))
    per_day = DAY / (now - since)
    growth, free = (
        (found["size"] or 0) * OVERHEAD * per_day,
        shutil.disk_usage(settings.DATA_DIR).free,
    )
    return {
        "database_bytes": database_bytes(),
        "free_bytes": free,
        "readings_per_day": round((found["readings"] or 0) * per_day),
        "bytes_per_day": round(growth),
        "days_until_full": round(free / growth)
        if growth and connection.vendor == "sqlite"
        else None,
        "retention_days": retention_days(),
    }
