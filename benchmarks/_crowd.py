"""Thousands of sensors at little cost, so that the server gets most of the machine."""

import asyncio
import base64
import contextlib
import os
import random
import resource
import struct
import time
from collections.abc import Iterator

import django
import numpy as np
import soundfile

from benchmarks._processes import Site, running_site

CLASSES = 11


@contextlib.contextmanager
def site_with_sensors(count: int) -> Iterator[tuple[Site, int]]:
    """Gives a running site and its model's id. Sensor n has the token `token_of(n)`.

    This process joins the site's database, which is PostgreSQL if BENCHMARK_DATABASE_URL says so.
    """
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with running_site(os.environ.get("BENCHMARK_DATABASE_URL", "")) as site:
        folder, noise = site.folder / "sounds", np.random.default_rng(0)
        for number in range(5 * CLASSES):  # only the number of classes matters here
            (kind := folder / f"class {number % CLASSES}").mkdir(parents=True, exist_ok=True)
            soundfile.write(kind / f"{number}.wav", noise.normal(0, 0.1, 16_000), 16_000)
        [name] = site.train(folder, 1, architecture="compact-w8-d2-t20", epochs=1)
        os.environ.update(
            site.environment, DJANGO_SETTINGS_MODULE="escnas_web.settings", HOME=os.environ["HOME"]
        )
        django.setup()
        yield site, _add_sensors(count, name)


def token_of(number: int) -> str:
    return f"benchmark-{number}"


def _add_sensors(count: int, model_name: str) -> int:
    from devices.models import Calibration, Group, Placement, Sensor
    from devices.sensors import _hash
    from nas.registry.models import ModelVersion

    draw, model = random.Random(0), ModelVersion.objects.get(name=model_name)
    assert len(model.manifest.labels) == CLASSES
    made = Sensor.objects.bulk_create(
        Sensor(
            name=f"s{number}",
            latitude=draw.gauss(52.37, 0.02),
            longitude=draw.gauss(4.89, 0.04),
            credential_hash=_hash(token_of(number)),
        )
        for number in range(count)
    )
    Placement.objects.bulk_create(
        Placement(sensor=s, latitude=s.latitude, longitude=s.longitude) for s in made
    )
    Calibration.objects.bulk_create(Calibration(sensor=s, since=0, offset_db=120) for s in made)
    Group.objects.create(name="district").sensors.set(made[:20])
    return int(model.pk)


class CheapSensor(asyncio.Protocol):
    """The real protocol over hand-made websocket frames. Without a pause, it sends on each ack."""

    def __init__(self, number: int, model: int, pause: float = 0) -> None:
        self._number, self._model, self._pause = number, model, pause
        self.sent = self.acknowledged = 0
        self.is_connected = self.is_stopped = False
        self._scores = [
            base64.b64encode(bytes(230 * (n == top) for n in range(CLASSES))).decode()
            for top in random.sample(range(CLASSES), 3)
        ]

    async def connect(self, port: int) -> None:
        self._received, self._is_open = b"", False
        self.closed = asyncio.Event()
        await asyncio.get_running_loop().create_connection(lambda: self, "127.0.0.1", port)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert hasattr(transport, "write")
        self._write = transport.write
        self._write(
            "GET /ws/sensor/ HTTP/1.1\r\nHost: 127.0.0.1\r\nUpgrade: websocket\r\n"
            "Connection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
            f"Sec-WebSocket-Key: {'A' * 22}==\r\n"
            f"Authorization: Sensor {token_of(self._number)}\r\n\r\n".encode()
        )

    def connection_lost(self, error: Exception | None) -> None:
        self.is_connected = self._is_open = False
        self.closed.set()

    def data_received(self, data: bytes) -> None:
        self._received += data
        if not self._is_open:
            if b"\r\n\r\n" not in self._received:
                return
            self._received, self._is_open = self._received.partition(b"\r\n\r\n")[2], True
            self._send(
                f'{{"type":"hello","protocol":1,"agent":"","hardware":"","model":{self._model},'
                f'"clock":1,"uptime":{time.monotonic():.3f}}}'
            )
            self._beat(self.closed)
            self._send_reading(self.closed)
        while len(self._received) >= 2 + (size := (self._received[1:2] and self._received[1]) or 0):
            kind, body, self._received = (
                self._received[0],
                self._received[2 : 2 + size],
                self._received[2 + size :],
            )
            if kind == 0x89:  # a ping
                self._write(bytes([0x8A, 0x80 + size, 0, 0, 0, 0]) + body)
            elif kind == 0x81:
                assert b'"ack"' in body, body
                self._on_ack()

    def _on_ack(self) -> None:
        was_connected, self.is_connected = self.is_connected, True
        self.acknowledged += 1
        if not self._pause:
            return self._send_reading(self.closed)
        # Spread out at first, and then by the clock, as a sensor's windows are.
        self._due = (
            self._due + self._pause
            if was_connected
            else time.monotonic() + random.uniform(0, self._pause)
        )
        asyncio.get_running_loop().call_later(
            max(0, self._due - time.monotonic()), self._send_reading, self.closed
        )
        return None

    _due = 0.0

    def _send_reading(self, closed: asyncio.Event) -> None:
        if self.is_stopped or closed.is_set():
            return
        seq, self.sent = self.acknowledged, self.acknowledged + 1
        # A reading that is late by our own doing keeps its true time.
        late = max(0, time.monotonic() - self._due) if self._pause and self.is_connected else 0
        self._send(
            f'{{"type":"readings","id":{seq},"readings":[{{"boot":1,"seq":{seq},'
            f'"time":{time.time() - late:.3f},"model":{self._model},'
            f'"scores":"{self._scores[seq // 4 % 3]}",'
            f'"level_db":{-70 + (seq + self._number) % 25},"max_db":-40,"clock":1,'
            f'"uptime":{time.monotonic() - late:.3f}}}]}}'
        )

    def _beat(self, closed: asyncio.Event) -> None:
        if self._pause and not closed.is_set():
            self._send('{"type":"heartbeat","health":{"cpu_percent":5}}')
            asyncio.get_running_loop().call_later(5, self._beat, closed)

    def _send(self, text: str) -> None:
        size = len(text)
        length = bytes([0x80 + size]) if size < 126 else struct.pack(">BH", 0xFE, size)
        self._write(
            b"\x81" + length + b"\0\0\0\0" + text.encode()
        )  # a mask of zeros changes nothing


def filed_readings() -> int:
    """Once the server has filed and rolled up all that has arrived."""
    from django.db.models import Sum

    from devices.models import Arrival, Block

    while Arrival.objects.exists():
        time.sleep(0.1)
    return int(Block.objects.aggregate(total=Sum("count"))["total"] or 0)
