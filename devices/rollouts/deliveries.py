"""Changing deliveries. What a sensor should run follows from them, so going back is only this."""

from collections.abc import Iterable
from typing import Any

from django.db import transaction
from django.db.models import OuterRef, QuerySet, Subquery
from django.utils import timezone

from devices.models import Delivery, Rollout, Sensor

State = Delivery.State


@transaction.atomic
def move(deliveries: QuerySet[Delivery], state: State, **fields: Any) -> int:
    """Returns how many there were."""
    found = dict(deliveries.select_for_update(of=["self"], no_key=True).values_list("pk", "sensor"))
    if found:
        Delivery.objects.filter(pk__in=found).update(
            state=state, changed_at=timezone.now(), **fields
        )
        standing = Delivery.objects.filter(sensor=OuterRef("pk"), state__in=Delivery.STANDING)
        Sensor.objects.filter(pk__in=found.values()).update(
            desired=Subquery(standing.filter(rollout__shadow=False).values("pk")[:1]),
            desired_shadow=Subquery(standing.filter(rollout__shadow=True).values("pk")[:1]),
        )
    return len(found)


def earlier_than(
    rollout: Rollout, sensors: Iterable[int] | QuerySet[Any], shadow: bool
) -> QuerySet[Delivery]:
    return Delivery.objects.filter(sensor__in=sensors, rollout__lt=rollout, rollout__shadow=shadow)


def release(rollout: Rollout) -> None:
    """Let through every wave up to its current one."""
    due = rollout.deliveries.filter(state=State.WAITING, wave__lte=rollout.wave)
    sensors = due.values("sensor")
    # A shadow ends when another takes its place, or when its model goes live.
    shadows = earlier_than(rollout, sensors, shadow=True).filter(state__in=Delivery.STANDING)
    if not rollout.shadow:
        shadows = shadows.filter(rollout__model=rollout.model_id)
        unproven = earlier_than(rollout, sensors, shadow=False).filter(state__in=Delivery.UNDER_WAY)
        move(unproven, State.SUPERSEDED)
    move(shadows, State.SUPERSEDED)
    move(due, State.PENDING)


def withdraw(rollout: Rollout) -> None:
    """Each sensor that is not pinned returns to the last model that passed there."""
    move(rollout.deliveries.filter(state__in=Delivery.UNSTARTED), State.CANCELLED)
    taken = rollout.deliveries.filter(state__in=Delivery.STANDING)
    move(taken if rollout.shadow else taken.filter(sensor__pinned=False), State.ROLLED_BACK)
