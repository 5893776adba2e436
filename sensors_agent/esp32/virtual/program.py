"""The `escnas-virtual-esp32` command: the virtual board, with a real network and audio files."""

import argparse
import ctypes
import logging
import mmap
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path

import msgspec
import soxr
from websockets.exceptions import ConnectionClosed, WebSocketException
from websockets.sync.client import ClientConnection, connect

from sensors_agent import cli
from sensors_agent.enrolment import (
    Identity,
    checked_address,
    load_identity,
    normalise_code,
    pinned_certificate,
)
from sensors_agent.errors import InputError
from sensors_agent.esp32 import limits
from sensors_agent.esp32.virtual.board import VirtualBoard
from sensors_agent.esp32.virtual.build import library
from sensors_agent.files import write_atomically
from sensors_agent.sources import Source, open_source

STEP_SECONDS = 0.02

log = logging.getLogger(__name__)


class _Sensor(VirtualBoard):
    def __init__(self, kind: limits.Board, flash: mmap.mmap, settings: Identity) -> None:
        self._settings = settings
        self._socket: ClientConnection | None = None
        self._is_new, self.is_stopping = False, threading.Event()
        self._failure: Exception | None = None
        super().__init__(library(), kind, flash)

    def run(self, source: Source, crashed: bool) -> None:
        self.power_on(self._settings.code, crashed)
        (listening := threading.Thread(target=self._listen, args=[source], daemon=True)).start()
        while self._failure is None and not self.is_stopping.is_set():
            self._wait_for_news(0 if self.step() else STEP_SECONDS)
        self.is_stopping.set()
        listening.join(1)  # or soxr complains, at exit, of the stream that it still holds
        if self._failure:
            raise self._failure

    def _listen(self, source: Source) -> None:
        streams: dict[int, soxr.ResampleStream] = {}
        try:
            for samples, rate in source.blocks():
                if self.is_stopping.is_set():
                    return
                if rate:
                    if rate not in streams:
                        streams[rate] = soxr.ResampleStream(rate, limits.MAX_SAMPLE_RATE, 1)
                    self.hear(streams[rate].resample_chunk(samples))
        except InputError as error:
            self._failure = error

    def _wait_for_news(self, seconds: float) -> None:
        if self._socket is None:
            if self._is_new:
                self.closed()
            time.sleep(seconds)
        elif self._is_new:
            self.opened()
        else:
            try:
                self.received(self._socket.recv(seconds, decode=False))
            except TimeoutError:
                pass
            except ConnectionClosed as error:
                self.closed(*((error.rcvd.code, error.rcvd.reason) if error.rcvd else (0, "")))
        self._is_new = False

    def tune_microphone(self, wanted: int) -> int:
        """It has one rate, so the core's resampler is in use."""
        return limits.MAX_SAMPLE_RATE

    def post(self, path: bytes, body: bytes, answer: int, capacity: int) -> int:
        try:
            content = self._settings.request(path.decode(), body)[: capacity - 1]
        except (InputError, OSError) as error:
            # A board would try again, but here someone is waiting.
            self._failure = InputError(f"Cannot enrol with {self._settings.server}: {error}")
            return 0
        ctypes.memmove(answer, content + b"\0", len(content) + 1)
        return 200

    def connect(self, path: bytes, authorization: bytes) -> None:
        self._is_new = True
        try:
            self._socket = connect(
                "ws" + self._settings.server.removeprefix("http") + path.decode(),
                additional_headers={"Authorization": authorization.decode()},
                ssl=self._settings.tls(),
                compression=None,
                close_timeout=1,
            )
        except (OSError, WebSocketException) as error:
            log.warning("No link to %s (%r). Trying again.", self._settings.server, error)

    def send(self, text: bytes, size: int) -> bool:
        # A close is left for the next receive to find, which also gives its code.
        with suppress(ConnectionClosed):
            if self._socket:
                self._socket.send(text, text=True)
        return True

    def disconnect(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None

    def refused(self, reason: bytes) -> None:
        self._failure = InputError(reason.decode(errors="replace"))


def main() -> None:
    about = "Run the ESP32-S3 agent's core on this machine, as a virtual sensor."
    parser = cli.parser_for("escnas-virtual-esp32", about)
    parser.add_argument("--board", choices=limits.BOARDS, default="esp32-s3")
    parser.set_defaults(state=Path.home() / ".escnas-agent/virtual-esp32")
    cli.run_in_state_folder(parser, _run)


def _run(options: argparse.Namespace) -> None:
    kind, source = limits.BOARDS[options.board], open_source(options.source, options.speed)
    source.check()
    settings = _settings(options.state / "settings.json", options.server, options.enrol)
    if not (path := options.state / "flash.bin").exists():
        write_atomically(path, b"\xff" * kind.flash_bytes)
    if path.stat().st_size != kind.flash_bytes:
        raise InputError(f"{path} is the flash of another --board.")
    with path.open("r+b") as file:
        sensor = _Sensor(kind, mmap.mmap(file.fileno(), 0), settings)
    # An exception would be lost if it came up inside one of the core's callbacks.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda number, frame: sensor.is_stopping.set())
    # It stays behind when the process dies, which stands for the reset reason of a panic.
    crashed = (marker := options.state / "running").exists()
    marker.touch()
    try:
        sensor.run(source, crashed)
    finally:
        marker.unlink()


def _settings(path: Path, server: str | None, code: str | None) -> Identity:
    """What a board has in its NVS. Its token is the core's own affair."""
    known = load_identity(path) or Identity("", "", "")
    server = checked_address(server) if server else known.server
    code = normalise_code(code or known.code)
    if not (server and code):
        raise InputError(f"{path.parent} holds no enrolled sensor yet: give --server and --enrol.")
    if (server, code) != (known.server, known.code):
        known = Identity(server, "", code, pinned_certificate(server, code))
        write_atomically(path, msgspec.json.encode(known))
    return known
