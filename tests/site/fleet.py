"""Sensors played through the functions that their socket calls."""

import asyncio
from datetime import timedelta

from django.utils import timezone

from devices import health, sensors
from devices.clocks import Clocks
from devices.live.hub import Hub
from devices.models import Sensor
from devices.readings.ingest import Ingest
from devices.rollouts import gates
from devices.rollouts.reports import record_report
from devices.rollouts.starting import Audience, start_rollout
from sensors_agent import protocol

LONG_AGO = timezone.now() - timedelta(days=1)


def roll_out(model, named=(), **options):
    return start_rollout(model, Audience.of(named, everyone=not named), "ada", **options)


def fresh(sensor):
    return Sensor.objects.get(pk=sensor.pk)


def connect(sensor, hardware="board", boot=1, **abilities):
    Sensor.objects.filter(pk=sensor.pk).update(credential_hash=sensor.name)
    sensor = fresh(sensor)
    hello = protocol.Hello(
        1,
        "0",
        hardware,
        sensor.running_model_id,
        boot=boot,
        abilities=protocol.Abilities(**abilities),
    )
    health.record_hellos([health.Greeting(sensor, "open", hello, Clocks(sensor.pk, None))])
    return fresh(sensor)


def disconnect(*gone):
    Sensor.objects.filter(pk__in=[sensor.pk for sensor in gone]).update(connection="")


def online(count, prefix="s", groups=()):
    return [connect(sensors.register(f"{prefix}{n}", 0, 0, groups)[0]) for n in range(count)]


def beat(sensor, **fields):
    heartbeat = protocol.Heartbeat(protocol.Health(**fields))
    health.record_heartbeats([(heartbeat, Clocks(sensor.pk, None))])


def submit(*submissions, hub=None):
    """Each is a sensor's id, its readings, and perhaps its clocks. Returns the refusals."""

    async def together():
        own = hub or Hub()
        ingest = Ingest(own.add)
        refusals = await asyncio.gather(
            *(
                ingest.submit(pk, rows, (*given, Clocks(pk, None))[0])
                for pk, rows, *given in submissions
            )
        )
        if hub is None:
            own.digest()
            await own.save()
        return refusals

    return asyncio.run(together())


def report(sensor, state, reason=""):
    record_report(sensor.pk, protocol.Report(fresh(sensor).desired_id, state, reason))


def tick(awake_since=LONG_AGO):
    """Twice: a verdict, and what follows from it."""
    gates.advance(awake_since)
    gates.advance(awake_since)


def behave():
    """Every connected sensor installs what it should, and sends a reading."""
    for sensor in Sensor.objects.exclude(connection="").exclude(desired=None):
        report(sensor, "started")
        report(sensor, "done")
    Sensor.objects.exclude(connection="").update(heard_at=timezone.now(), seen_at=timezone.now())
    tick()


def desired():
    return [sensor.desired and sensor.desired.rollout.model.name for sensor in Sensor.objects.all()]
