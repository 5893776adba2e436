"""What a sensor says of itself. The caller of each `record_` function holds a transaction."""

import contextlib
from datetime import timedelta
from functools import cache
from typing import Any, NamedTuple

import msgspec
from django.db.models import QuerySet
from django.utils import timezone

from devices import clocks
from devices.clocks import Clocks
from devices.models import Delivery, HealthSample, Sensor
from devices.rollouts import deliveries
from devices.rollouts.fitness import Fitness
from devices.rollouts.reports import record_report
from nas.registry.models import ModelVersion
from nas.support.rows import update_rows
from sensors_agent.errors import InputError
from sensors_agent.protocol import Health, Heartbeat, Hello, Report

SAMPLED = [
    "cpu_percent", "memory_bytes", "temperature_c", "free_disk_bytes", "waiting_readings",
    "dropped_windows",
]  # fmt: skip


class Greeting(NamedTuple):
    sensor: Sensor
    connection: str
    hello: Hello
    clocks: Clocks


def record_hellos(greetings: list[Greeting]) -> list[None]:
    now = timezone.now()
    sensors = Sensor.objects.only("credential_hash", "boot", "started_at", "pinned").in_bulk(
        {greeting.sensor.pk for greeting in greetings}
    )
    # A credential may have been replaced since its socket opened.
    valid = {
        g.sensor.pk: g
        for g in greetings
        if g.sensor.pk in sensors
        and sensors[g.sensor.pk].credential_hash == g.sensor.credential_hash
    }
    named = ModelVersion.objects.filter(pk__in={g.hello.model or 0 for g in greetings})
    models, rows = set(named.values_list("pk", flat=True)), {}
    for pk, (_, connection, hello, _) in valid.items():
        rows[pk] = {
            "connection": connection,
            "seen_at": now,
            "active_since": now,
            "boot": hello.boot,
            "started_at": sensors[pk].started_at if hello.boot == sensors[pk].boot else now,
            "agent_version": hello.agent,
            "hardware": hello.hardware,
            "abilities_data": msgspec.to_builtins(hello.abilities),
            "running_model": hello.model if hello.model in models else None,
        }
    update_rows(Sensor, rows)
    clocks.load_earlier([greeting.clocks for greeting in valid.values()])
    clocks.save_current([greeting.clocks for greeting in valid.values()])
    for pk, greeting in valid.items():
        if shadow := greeting.hello.shadow:  # its report may have been lost with the last link
            with contextlib.suppress(InputError):
                record_report(pk, Report(shadow, "done"))
    _skip_unfit(list(valid))
    return [None] * len(greetings)


def record_departures(connections: list[str]) -> list[None]:
    Sensor.objects.filter(connection__in=connections).update(connection="")
    return [None] * len(connections)


def _skip_unfit(sensors: list[int]) -> None:
    """A rollout that began while they were away may not have known what they are."""
    unstarted = Delivery.objects.filter(sensor__in=sensors, state__in=Delivery.UNSTARTED)
    fitness = cache(lambda pk, shadow: Fitness(ModelVersion.objects.get(pk=pk), shadow))
    for delivery in unstarted.select_related("sensor", "rollout"):
        rollout = delivery.rollout
        if reason := fitness(rollout.model_id, rollout.shadow).obstacle(delivery.sensor):
            row = Delivery.objects.filter(pk=delivery.pk)
            deliveries.move(row, Delivery.State.SKIPPED, reason=reason)


def what_cannot_wait(health: Health) -> tuple[object, ...]:
    """A heartbeat is stored at once if any of this has changed."""
    has_backlog = health.waiting_readings > 100
    return health.microphone, health.dropped_windows, health.dropped_readings, has_backlog


def record_heartbeats(heartbeats: list[tuple[Heartbeat, Clocks]]) -> list[None]:
    now, latest = timezone.now(), {own.sensor_id: (beat, own) for beat, own in heartbeats}
    stored = Sensor.objects.filter(pk__in=latest).order_by()
    rows, samples = {}, []
    for pk, before, dropped_at, deaf_since in stored.values_list(
        "pk", "health_data", "dropped_at", "deaf_since"
    ):
        beat, own = latest[pk]
        health = beat.health
        rows[pk] = {
            "health_data": msgspec.to_builtins(health),
            "microphone": health.microphone,
            "deaf_since": None if health.microphone == "ok" else deaf_since or now,
            "dropped_at": now
            if health.dropped_windows > before.get("dropped_windows", 0)
            else dropped_at,
            "clock_error": own.error(beat.time, beat.uptime),
        }
        slot = int(now.timestamp() // HealthSample.SECONDS) % HealthSample.SLOTS
        figures = {name: getattr(health, name) for name in SAMPLED}
        samples.append(HealthSample(sensor_id=pk, slot=slot, time=now, **figures))
    update_rows(Sensor, rows)
    clocks.save_current([latest[pk][1] for pk in rows])
    HealthSample.objects.bulk_create(
        samples,
        update_conflicts=True,
        unique_fields=["sensor", "slot"],
        update_fields=["time", *SAMPLED],
    )
    return [None] * len(heartbeats)


def samples_of(sensor: Sensor) -> QuerySet[HealthSample, Any]:
    """The last week's, oldest first."""
    since = timezone.now() - timedelta(seconds=HealthSample.SECONDS * HealthSample.SLOTS)
    return sensor.samples.filter(time__gt=since).order_by("time").values("time", *SAMPLED)
