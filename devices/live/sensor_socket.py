"""The server's end of the sensor protocol."""

import asyncio
import random
import secrets
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from django.urls import reverse

from devices import bundles, health
from devices.benchmarks import record_result
from devices.clocks import Clocks
from devices.live.services import Services
from devices.live.sockets import Socket
from devices.live.switchboard import Orders
from devices.models import Sensor
from devices.rollouts.reports import record_report
from devices.rollouts.shadows import record_comparison
from nas.support.presence import THIS_PROCESS
from sensors_agent import protocol
from sensors_agent.errors import InputError

HEALTH_SECONDS = 60
BURST_SECONDS = 2  # worth of the rate limits that a sensor may use at once
_REVOKED = "The server no longer knows this sensor: it was deleted, revoked or replaced."
_RECORDERS: dict[type, Callable[..., None]] = {
    protocol.Report: record_report,
    protocol.Comparison: record_comparison,
    protocol.Measured: record_result,
}


class SensorSocket(Socket):
    def __init__(self, services: Services, *asgi: Any) -> None:
        super().__init__(*asgi)
        self._services = services
        self._connection = ""
        self._stored_health: tuple[object, ...] = ()
        self._health_due = self._paid_until = 0.0
        self._download: tuple[object, bytes] = None, b""
        self._orders: asyncio.Queue[Orders] = asyncio.Queue()

    async def converse(self) -> None:
        services = self._services
        sensor = await services.credentials.submit(self.header("authorization"))
        await self.accept()  # a refused handshake could not carry the reason
        if sensor is None:
            return await self.close(protocol.CLOSE_UNKNOWN_SENSOR, _REVOKED)
        try:
            while True:
                frame, readings = await self.receive(), 0
                try:
                    message = protocol.decode(frame, protocol.from_sensor)
                    readings = await self._handle(sensor, message)
                except InputError as error:
                    await self._tell(protocol.Refusal(str(error)))
                if (pause := self._owed_pause(readings)) > 0:
                    await asyncio.sleep(pause)
        finally:
            services.switchboard.disconnect(self._orders.put_nowait)
            if self._connection:
                await services.departures.submit(self._connection)

    def _owed_pause(self, readings: int) -> float:
        """A sensor that floods is read more slowly. It loses nothing, and holds nobody up."""
        now = time.monotonic()
        cost = max(
            1 / protocol.MAX_MESSAGES_PER_SECOND, readings / protocol.MAX_READINGS_PER_SECOND
        )
        self._paid_until = max(self._paid_until, now - BURST_SECONDS) + cost
        return self._paid_until - now

    async def _handle(self, sensor: Sensor, message: protocol.FromSensor) -> int:
        """Returns the number of readings in it."""
        services = self._services
        if isinstance(message, protocol.Hello) == bool(self._connection):
            raise InputError("Send hello first, and only once.")
        services.hub.seen[sensor.pk] = time.time()
        if isinstance(message, protocol.Readings):
            self._clocks.observe(message.uptime)
            if refusal := await services.ingest.submit(sensor.pk, message.readings, self._clocks):
                await self._tell(protocol.Refusal(refusal))
            # Acknowledged even then: sending an unusable reading again would not mend it.
            await self._tell(protocol.Ack(message.id))
            return len(message.readings)
        if isinstance(message, protocol.Heartbeat):
            await self._note_heartbeat(message)
        elif isinstance(message, protocol.Fetch):
            await self._send_piece(sensor, message)
        elif isinstance(message, protocol.Hello):
            await self._greet(sensor, message)
        elif refusal := await services.changes.submit(
            partial(_RECORDERS[type(message)], sensor.pk, message)
        ):
            raise InputError(refusal)
        return 0

    async def _greet(self, sensor: Sensor, hello: protocol.Hello) -> None:
        if hello.protocol != protocol.VERSION:
            reason = f"The server speaks protocol {protocol.VERSION}, not {hello.protocol}."
            return await self.close(protocol.CLOSE_OTHER_VERSION, reason)
        self._connection = THIS_PROCESS + secrets.token_hex(12)
        self._clocks = Clocks(sensor.pk, hello.clock)
        self._clocks.observe(hello.uptime)
        await self._services.hellos.submit(
            health.Greeting(sensor, self._connection, hello, self._clocks)
        )
        self._services.switchboard.connect(sensor.pk, self._orders.put_nowait)
        return self.beside(partial(self._pass_on_orders, hello.shadow))

    async def _send_piece(self, sensor: Sensor, asked: protocol.Fetch) -> None:
        """The bundle is held from its first piece to its last."""
        which, end = (asked.of, asked.id), asked.offset + asked.size
        if which != self._download[0] or not asked.offset:
            self._download = which, await bundles.content_for(sensor.pk, *which)
        content = self._download[1]
        if end >= len(content):
            self._download = None, b""
        await self._tell(protocol.Piece(asked.offset, len(content), content[asked.offset : end]))

    async def _note_heartbeat(self, heartbeat: protocol.Heartbeat) -> None:
        clocks, deferred = self._clocks, self._services.hub.heartbeats
        clocks.observe(heartbeat.uptime)
        urgent = health.what_cannot_wait(heartbeat.health)
        if urgent != self._stored_health:
            deferred.pop(clocks.sensor_id, None)
            await self._services.heartbeats.submit((heartbeat, clocks))
        elif time.monotonic() > self._health_due:
            deferred[clocks.sensor_id] = heartbeat, clocks
        else:
            return
        # Jitter, so that a fleet that connected together is not stored together.
        pause = HEALTH_SECONDS * random.uniform(0.5, 1.5)
        self._stored_health, self._health_due = urgent, time.monotonic() + pause

    async def _pass_on_orders(self, shadowing: int | None) -> None:
        """Each order is sent once on a connection."""
        before = Orders()
        while (orders := await self._orders.get()).connection == self._connection:
            shadow = orders.shadow and orders.shadow[0]
            if shadowing and not shadow:
                await self._tell(protocol.EndShadow())
            if orders.switch and orders.switch != before.switch:
                await self._assign(*orders.switch, shadow=False)
            if orders.shadow and shadow != shadowing:
                await self._assign(*orders.shadow, shadow=True)
            if orders.benchmark and orders.benchmark != before.benchmark:
                path = reverse("benchmark-bundle", args=[orders.benchmark])
                await self._tell(protocol.Measure(orders.benchmark, path))
            before, shadowing = orders, shadow
        if orders.connection:
            reason = "Another agent has connected with this sensor's credential."
            await self.close(protocol.CLOSE_REPLACED, reason)
        else:
            await self.close(protocol.CLOSE_UNKNOWN_SENSOR, _REVOKED)

    async def _assign(self, delivery: int, model: int, shadow: bool) -> None:
        path = reverse("delivery-bundle", args=[delivery])
        await self._tell(protocol.Assign(delivery, model, path, shadow))

    async def _tell(self, message: protocol.FromServer) -> None:
        await self.send(protocol.encode(message))
