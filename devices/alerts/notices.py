"""Delivering alerts through Apprise, which is imported late because that takes a while."""

import asyncio
from datetime import timedelta

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from devices.database import in_database
from devices.models import Destination, Event, Notice
from nas.support.names import unused_name
from sensors_agent.errors import InputError

LISTED_ALERTS = 20
CLAIM = timedelta(minutes=2)  # longer than a service takes to answer or time out
RETRY_SECONDS = (10, 60, 300, 1800, 7200)


@transaction.atomic
def add_destination(name: str, url: str, who: str) -> Destination:
    import apprise

    name, service = unused_name(Destination, name), apprise.Apprise.instantiate(url.strip())
    if service is None:
        raise InputError("Apprise does not understand that address. It looks like ntfy://topic.")
    Event.objects.create(who=who, what=f"Added the destination {name}.")
    return Destination.objects.create(name=name, url=url.strip(), service=str(service.service_name))


def send(url: str, messages: list[str]) -> bool:
    """As one message, so that a fleet's outage is not a thousand."""
    import apprise

    more = len(messages) - LISTED_ALERTS
    lines = [*messages[:LISTED_ALERTS], *([f"And {more:,} more."] if more > 0 else [])]
    title = "ESC-NAS alert" if len(messages) == 1 else f"{len(messages):,} ESC-NAS alerts"
    # Declared as text, so that names are escaped for a service that reads HTML.
    sent = apprise.Apprise(url).notify(
        "\n".join(lines), title, body_format=apprise.NotifyFormat.TEXT
    )
    return bool(sent)


def send_test(destination: Destination) -> None:
    if not send(destination.url, ["This is a test."]):
        raise InputError(f"{destination} did not take the message. Check its address.")


async def send_due() -> None:
    async def deliver(url: str, notices: dict[int, str]) -> None:
        if await asyncio.to_thread(send, url, list(notices.values())):
            await in_database(Notice.objects.filter(pk__in=notices).delete)
        else:
            await in_database(_put_off, list(notices))

    due = await in_database(_claim)
    await asyncio.gather(*(deliver(url, notices) for url, notices in due.items()))


def _claim() -> dict[str, dict[int, str]]:
    """By address. Each is put off before it is tried, so a crash leads to a retry."""
    now, claimed = timezone.now(), dict[str, dict[int, str]]()
    due = Notice.objects.filter(due_at__lte=now)
    if not due.exists():
        return claimed
    with transaction.atomic():
        rows = due.select_for_update(of=["self"]).order_by("pk")
        for pk, url, message in rows.values_list("pk", "destination__url", "alert__message"):
            claimed.setdefault(url, {})[pk] = message
        taken = [pk for notices in claimed.values() for pk in notices]
        Notice.objects.filter(pk__in=taken).update(attempts=F("attempts") + 1, due_at=now + CLAIM)
    return claimed


def _put_off(notices: list[int]) -> None:
    failed = Notice.objects.filter(pk__in=notices)
    failed.filter(attempts__gt=len(RETRY_SECONDS)).update(due_at=None)
    for attempts, seconds in enumerate(RETRY_SECONDS, 1):
        failed.filter(attempts=attempts).update(due_at=timezone.now() + timedelta(seconds=seconds))
