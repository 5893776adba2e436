"""Tells each sensor's socket what the database wants of it.

Reading the database, instead of passing messages, means that a rollout made by a command, a worker
or another web process is seen just the same, and that no order can be lost.
"""

from collections.abc import Callable
from typing import NamedTuple

from django.db.models import QuerySet

from devices.database import in_database
from devices.models import Benchmark, Delivery, Sensor
from nas.support.jobs import State
from nas.support.presence import THIS_PROCESS


class Orders(NamedTuple):
    connection: str = ""  # empty once the sensor has been deleted or cut off
    switch: tuple[int, int] | None = None  # a delivery and its model, until the sensor runs that
    shadow: tuple[int, int] | None = None
    benchmark: int | None = None


Listener = Callable[[Orders], None]


class Switchboard:
    def __init__(self) -> None:
        self._lines: dict[Listener, tuple[int, Orders | None]] = {}

    def __len__(self) -> int:
        return len(self._lines)

    def connect(self, sensor_id: int, on_change: Listener) -> None:
        self._lines[on_change] = sensor_id, None

    def disconnect(self, on_change: Listener) -> None:
        self._lines.pop(on_change, None)

    async def poll(self) -> None:
        # Listed first: a socket that connects meanwhile is not in what is about to be read.
        if not (lines := list(self._lines.items())):
            return
        found, none = await in_database(_read, {sensor for _, (sensor, _) in lines}), Orders()
        for on_change, (sensor_id, before) in lines:
            if (orders := found.get(sensor_id, none)) != before and on_change in self._lines:
                self._lines[on_change] = sensor_id, orders
                on_change(orders)


def _read(sensors: set[int]) -> dict[int, Orders]:
    found = _orders_of(Sensor.objects.filter(connection__startswith=THIS_PROCESS))
    elsewhere = Sensor.objects.filter(pk__in=sensors - found.keys()).exclude(connection="")
    return found | {pk: Orders(other) for pk, other in elsewhere.values_list("pk", "connection")}


def _orders_of(sensors: QuerySet[Sensor]) -> dict[int, Orders]:
    benchmarks = dict(Benchmark.objects.filter(state=State.QUEUED).values_list("sensor", "pk"))
    rows = sensors.order_by().values_list(
        "pk", "connection", "running_model", "desired", "desired__state", "desired__rollout__model",
        "desired_shadow", "desired_shadow__rollout__model",
    )  # fmt: skip
    unreported = set(map(str, Delivery.UNREPORTED))
    return {
        pk: Orders(
            connection,
            (desired, model) if desired and (state in unreported or model != running) else None,
            (shadow, shadow_model) if shadow else None,
            benchmarks.get(pk),
        )
        for pk, connection, running, desired, state, model, shadow, shadow_model in rows
    }
