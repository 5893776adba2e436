"""Judging deliveries, and letting the next wave through."""

from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from devices.models import Delivery, Event, Rollout, Sensor, Status, with_status
from devices.rollouts import deliveries

INSTALL_DEADLINE = timedelta(minutes=3)
REPORTING_GRACE = timedelta(minutes=2)  # beyond the watch, for a restart or a short outage
RECONNECTION = timedelta(seconds=30)  # for a fleet to return after the server was away

State = Delivery.State


def advance(awake_since: datetime) -> None:
    """No deadline runs before `awake_since`: the server's absence is not a sensor's fault."""
    ongoing = Delivery.objects.filter(state__in=Delivery.UNDER_WAY).exclude(
        state=State.PENDING, sensor__connection=""
    )
    wanted = Rollout.objects.filter(
        Q(state__in=Rollout.ACTIVE) | Q(pk__in=ongoing.values("rollout"))
    )
    for pk in list(wanted.values_list("pk", flat=True)):
        with transaction.atomic():
            if rollout := wanted.select_for_update().filter(pk=pk).first():
                _advance(
                    rollout, list(ongoing.filter(rollout=pk).select_related("sensor")), awake_since
                )


def _advance(rollout: Rollout, ongoing: list[Delivery], awake_since: datetime) -> None:
    verdicts: dict[tuple[str, State, str], list[int]] = {}
    for delivery in ongoing:
        if verdict := _verdict(rollout, delivery, awake_since):
            verdicts.setdefault((delivery.state, *verdict), []).append(delivery.pk)
    for (was, state, reason), judged in verdicts.items():
        # Another process may have had a report of it meanwhile.
        deliveries.move(Delivery.objects.filter(pk__in=judged, state=was), state, reason=reason)
    if not rollout.is_active:
        return
    own = rollout.deliveries
    failure = own.filter(state=State.FAILED).select_related("sensor").first()
    if failure and rollout.is_staged:
        deliveries.withdraw(rollout)
        reason = f"{failure.sensor}: {failure.reason}"
        _end(rollout, Rollout.State.FAILED, f"Halted and rolled back. {reason}", reason)
    elif own.filter(state__in=(State.WAITING, *Delivery.UNDER_WAY)).exists():
        is_busy = any(d.state != State.PENDING or d.sensor.is_connected for d in ongoing)
        if rollout.is_staged and rollout.state == Rollout.State.PENDING and not is_busy:
            _next_wave(rollout, awake_since)
    elif failure:
        reason = f"{failure.sensor}: {failure.reason}"
        _end(rollout, Rollout.State.FAILED, f"Failed. {reason}", reason)
    elif own.filter(state=State.DONE).exists():
        _end(rollout, Rollout.State.DONE, "Running in shadow." if rollout.shadow else "Finished.")
    else:
        _end(rollout, Rollout.State.SUPERSEDED, "No sensor was left for it.")


def _verdict(
    rollout: Rollout, delivery: Delivery, awake_since: datetime
) -> tuple[State, str] | None:
    sensor, waited = delivery.sensor, timezone.now() - max(delivery.changed_at, awake_since)
    if delivery.state == State.WATCHED:
        return _watch(delivery, timedelta(seconds=rollout.watch_seconds or 0), waited)
    if waited < INSTALL_DEADLINE:
        return None
    if sensor.is_connected:
        has_had_time = timezone.now() - (sensor.active_since or awake_since) > INSTALL_DEADLINE
        if has_had_time or (delivery.state == State.INSTALLING and rollout.is_staged):
            return State.FAILED, "It is online, but did not finish installing in time."
    elif delivery.state == State.INSTALLING:
        # The model may have silenced it, and waves exist to keep that from the others.
        if rollout.is_staged and rollout.is_active:
            return State.FAILED, "It fell silent while installing."
        return State.PENDING, ""
    return None


def _watch(delivery: Delivery, watch: timedelta, waited: timedelta) -> tuple[State, str] | None:
    sensor, switched_at = delivery.sensor, delivery.changed_at
    if sensor.dropped_at and sensor.dropped_at > switched_at:
        return State.FAILED, "It did not keep real time, and dropped audio."
    # A restart begins the watch again. With no microphone, heartbeats are all that it can give.
    since = max(switched_at, sensor.started_at or switched_at)
    has_nothing_to_say = sensor.microphone == "missing" or not sensor.running_model_id
    latest = sensor.seen_at if has_nothing_to_say else sensor.heard_at
    if latest and latest > since + watch:
        return State.DONE, ""
    if waited > watch + REPORTING_GRACE:
        return State.FAILED, "It stopped reporting, or kept restarting."
    return None


def _next_wave(rollout: Rollout, awake_since: datetime) -> None:
    """For when nothing is under way in the waves so far, except on sensors that are offline."""
    own = rollout.deliveries
    if own.filter(wave=rollout.wave, state=State.PENDING).exists() and (
        timezone.now() - awake_since < RECONNECTION
    ):
        return
    if own.filter(wave=rollout.wave, state=State.DONE).exists() and rollout.wave < rollout.waves:
        _note(rollout, f"Wave {rollout.wave} of {rollout.waves} passed.")
        rollout.wave += 1
    elif stand_in := _healthiest(rollout, State.WAITING):
        # A wave whose sensors are all offline has proved nothing.
        own.filter(sensor=stand_in).update(wave=rollout.wave)
    elif _healthiest(rollout, State.DONE):  # otherwise this is an outage
        rollout.wave = rollout.waves
        _end(rollout, Rollout.State.DONE, "Finished. Offline sensors take it when they return.")
    else:
        return
    rollout.save(update_fields=["wave"])
    deliveries.release(rollout)


def _healthiest(rollout: Rollout, state: State) -> Sensor | None:
    sensors = Sensor.objects.filter(deliveries__rollout=rollout, deliveries__state=state)
    connected = with_status(sensors).exclude(status__in=[Status.OFFLINE, Status.NOT_ENROLLED])
    return min(connected, key=lambda sensor: Status.values.index(sensor.status), default=None)


def _end(rollout: Rollout, state: Rollout.State, what: str, reason: str = "") -> None:
    rollout.state, rollout.reason = state, reason
    rollout.save(update_fields=["state", "reason"])
    _note(rollout, what)


def _note(rollout: Rollout, what: str) -> None:
    Event.objects.create(who=Event.SERVER, what=what, rollout=rollout)
