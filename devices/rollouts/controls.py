"""What an operator can do to a rollout."""

from collections.abc import Callable
from dataclasses import dataclass

from django.db import transaction
from django.db.models import QuerySet

from devices.models import Delivery, Event, Rollout, Sensor
from devices.rollouts import deliveries
from devices.rollouts.starting import WATCH_SECONDS, Audience, start_rollout
from nas.support.names import choose
from sensors_agent.errors import InputError

State = Rollout.State
_UNSUCCESSFUL = (Delivery.State.FAILED, Delivery.State.CANCELLED, Delivery.State.ROLLED_BACK)


@dataclass(frozen=True)
class Control:
    title: str
    past: str  # for the history
    applies: Callable[[Rollout], bool]
    act: Callable[[Rollout, str], Rollout | None]  # it may start another rollout


def _pause(rollout: Rollout, who: str) -> None:
    rollout.state = State.PAUSED
    deliveries.move(rollout.deliveries.filter(state=Delivery.State.PENDING), Delivery.State.WAITING)


def _resume(rollout: Rollout, who: str) -> None:
    rollout.state = State.PENDING
    deliveries.release(rollout)


def _cancel(rollout: Rollout, who: str) -> None:
    rollout.state = State.CANCELLED
    unstarted = rollout.deliveries.filter(state__in=Delivery.UNSTARTED)
    deliveries.move(unstarted, Delivery.State.CANCELLED)


def _withdraw(rollout: Rollout, who: str) -> None:
    if rollout.shadow:
        rollout.state = State.CANCELLED if rollout.is_active else State(rollout.state)
    else:
        rollout.state = State.ROLLED_BACK
    deliveries.withdraw(rollout)


def _retry(rollout: Rollout, who: str) -> Rollout:
    """Sensors that a later rollout has reached stay with that one."""
    later = Delivery.objects.filter(
        rollout__gt=rollout,
        rollout__shadow=rollout.shadow,
        state__in=(Delivery.State.WAITING, *Delivery.STANDING),
    )
    left = list(_sensors_of(rollout, *_UNSUCCESSFUL).exclude(pk__in=later.values("sensor")))
    if not left:
        raise InputError("A later rollout has reached all those sensors. Start a new one instead.")
    return _follow_up(rollout, left, who, rollout.shadow)


def _promote(rollout: Rollout, who: str) -> Rollout:
    sensors = _sensors_of(rollout, Delivery.State.WAITING, *Delivery.STANDING)
    return _follow_up(rollout, list(sensors), who, shadow=False)


def _follow_up(rollout: Rollout, sensors: list[Sensor], who: str, shadow: bool) -> Rollout:
    audience = Audience(sensors, rollout.audience, rollout.is_staged)
    watch = WATCH_SECONDS if rollout.watch_seconds is None else rollout.watch_seconds
    return start_rollout(rollout.model, audience, who, shadow, watch)


def _sensors_of(rollout: Rollout, *states: str) -> QuerySet[Sensor]:
    return Sensor.objects.filter(deliveries__rollout=rollout, deliveries__state__in=states)


def _has(rollout: Rollout, *states: str) -> bool:
    return rollout.deliveries.filter(state__in=states).exists()


def _stands(rollout: Rollout) -> bool:
    return rollout.state != State.ROLLED_BACK and _has(rollout, *Delivery.STANDING)


CONTROLS = {
    "pause": Control("Pause", "Paused it.", lambda r: r.state == State.PENDING, _pause),
    "resume": Control("Resume", "Resumed it.", lambda r: r.state == State.PAUSED, _resume),
    "cancel": Control(
        "Cancel the rest",
        "Cancelled the rest.",
        lambda r: r.is_active or _has(r, *Delivery.UNSTARTED),
        _cancel,
    ),
    "retry": Control(
        "Retry", "Retried it.", lambda r: not r.is_active and _has(r, *_UNSUCCESSFUL), _retry
    ),
    "roll-back": Control(
        "Roll back", "Rolled it back.", lambda r: not r.shadow and _stands(r), _withdraw
    ),
    "promote": Control(
        "Switch to this model", "Promoted it.", lambda r: r.shadow and _stands(r), _promote
    ),
    "end": Control("End the shadow", "Ended it.", lambda r: r.shadow and _stands(r), _withdraw),
}


def available(rollout: Rollout) -> dict[str, Control]:
    return {name: control for name, control in CONTROLS.items() if control.applies(rollout)}


@transaction.atomic
def apply(pk: int, action: str, who: str) -> Rollout:
    """Returns the rollout to follow from here: this one, or the one that it started."""
    control = choose(CONTROLS, action, "action")
    if (rollout := Rollout.objects.select_for_update().filter(pk=pk).first()) is None:
        raise InputError(f"There is no rollout {pk}.")
    if not control.applies(rollout):
        possible = ", ".join(available(rollout)) or "nothing"
        raise InputError(f"{rollout} is {rollout.state}, and cannot {action}. It can: {possible}.")
    Event.objects.create(who=who, what=control.past, rollout=rollout)
    started = control.act(rollout, who)
    rollout.save(update_fields=["state"])
    return started or rollout
