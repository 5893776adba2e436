"""The sensor's end of the socket: readings and health go up, and orders come down."""

import asyncio
import itertools
import logging
import random
import time
from collections.abc import Callable

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, WebSocketException

from sensors_agent import clock, protocol, systemd
from sensors_agent.enrolment import Identity
from sensors_agent.errors import InputError
from sensors_agent.orders import Orders
from sensors_agent.outbox import Outbox
from sensors_agent.tasks import until_first_failure

ACK_SECONDS = 30
MAX_BACKOFF_SECONDS = 15
REFUSED_BACKOFF_SECONDS = 600
MAX_TRIAL_SECONDS = 120  # in case the installer has died
FINAL_CLOSES = (
    protocol.CLOSE_UNKNOWN_SENSOR,
    protocol.CLOSE_REPLACED,
    protocol.CLOSE_OTHER_VERSION,
)

log = logging.getLogger(__name__)


class Link:
    def __init__(
        self,
        identity: Identity,
        outbox: Outbox,
        orders: Orders,
        hello: Callable[[], protocol.Hello],
        health: Callable[[], protocol.Health],
    ) -> None:
        self._identity, self._outbox, self._orders = identity, outbox, orders
        self._hello, self._health = hello, health
        self.has_readings = asyncio.Event()
        self.connected_at: float | None = None

    async def stay_connected(self) -> None:
        backoff, last_failure = 1.0, ""
        while True:
            try:
                async with await self._connect() as socket:
                    await self._converse(socket)
            except (OSError, WebSocketException) as error:
                if self.connected_seconds > protocol.HEARTBEAT_SECONDS:
                    backoff, last_failure = 1.0, ""
                self.connected_at = None
                closing = error.rcvd if isinstance(error, ConnectionClosed) else None
                if closing and closing.code in FINAL_CLOSES:
                    if not systemd.is_supervised():
                        raise InputError(closing.reason) from error
                    # Nobody is there to read it. A restored or upgraded server may yet relent.
                    backoff = REFUSED_BACKOFF_SECONDS
                # Not its repr, which holds a proxy's whole answer and so differs every time.
                failure = f"{type(error).__name__}: {error}"
                if failure != last_failure:  # a week's outage must not fill the log
                    log.warning("No link to %s (%s). Trying again.", self._identity.server, failure)
                last_failure = failure
            # Jitter, so that a fleet does not return in one burst after an outage.
            await asyncio.sleep(random.uniform(0.5, 1) * backoff)
            backoff = min(backoff * 2, MAX_BACKOFF_SECONDS)

    @property
    def connected_seconds(self) -> float:
        return clock.uptime() - self.connected_at if self.connected_at else 0

    async def _connect(self) -> ClientConnection:
        identity = self._identity
        try:
            return await connect(
                "ws" + identity.server.removeprefix("http") + protocol.SOCKET_PATH,
                additional_headers=identity.headers,
                ssl=identity.tls(),
                compression=None,
                close_timeout=1,
            )
        except ValueError as error:  # a redirect that it cannot follow
            raise ConnectionError(error) from error

    async def _converse(self, socket: ClientConnection) -> None:
        await socket.send(protocol.encode(self._hello()))
        self.connected_at = clock.uptime()
        log.info("Connected to %s as %s.", self._identity.server, self._identity.sensor)
        self._socket = socket
        self._acks: asyncio.Queue[int] = asyncio.Queue()
        self._changes: asyncio.Queue[protocol.Assign | protocol.EndShadow] = asyncio.Queue()
        self._benchmarks: asyncio.Queue[protocol.Measure] = asyncio.Queue()
        await until_first_failure(
            self._receive(),
            self._send_heartbeats(),
            self._send_readings(),
            self._change_models(),
            self._run_benchmarks(),
        )

    async def _send(self, message: protocol.FromSensor) -> None:
        await self._socket.send(protocol.encode(message))

    async def _receive(self) -> None:
        while True:
            try:
                message = protocol.decode(await self._socket.recv(), protocol.from_server)
            except InputError as error:
                log.warning("Ignoring the server. %s", error)
                continue
            match message:
                case protocol.Ack():
                    self._acks.put_nowait(message.id)
                case protocol.Assign() | protocol.EndShadow():
                    self._changes.put_nowait(message)
                case protocol.Measure():
                    self._benchmarks.put_nowait(message)
                case protocol.Refusal():
                    log.warning("The server refused a message: %s", message.reason)

    async def _send_readings(self) -> None:
        for number in itertools.count():
            self.has_readings.clear()
            if not (readings := self._outbox.next_message()):
                await self.has_readings.wait()
                continue
            await self._send(protocol.Readings(number, readings, clock.uptime()))
            async with asyncio.timeout(ACK_SECONDS):
                while await self._acks.get() != number:
                    pass
            self._outbox.acknowledge()

    async def _send_heartbeats(self) -> None:
        while True:
            await self._send_heartbeat()
            if news := self._orders.shadow_news():
                await self._send(news)
            await asyncio.sleep(protocol.HEARTBEAT_SECONDS)

    async def _send_heartbeat(self) -> None:
        await self._send(protocol.Heartbeat(self._health(), time.time(), clock.uptime()))

    async def _change_models(self) -> None:
        # A bad release would refuse good models, and the server would hold that against them.
        for _ in range(MAX_TRIAL_SECONDS):
            if not systemd.is_on_trial():
                break
            await asyncio.sleep(1)
        while True:
            order = await self._changes.get()
            if isinstance(order, protocol.EndShadow):
                if news := self._orders.shadow_news():
                    await self._send(news)
                self._orders.end_shadow()
                continue
            await self._send(protocol.Report(order.delivery, "started"))
            report = await self._orders.install(order)
            await self._send_heartbeat()  # so that the last model's drops are not held against it
            await self._send(report)

    async def _run_benchmarks(self) -> None:
        while True:
            await self._send(await self._orders.measure(await self._benchmarks.get()))
