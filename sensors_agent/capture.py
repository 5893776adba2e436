"""Reads a source on a thread of its own, so that slow analysis loses audio only in the open."""

import queue
import threading
from collections.abc import Iterator
from typing import NamedTuple

from sensors_agent import clock, protocol
from sensors_agent.frontend import Floats
from sensors_agent.sources import BLOCK_SECONDS, Source

BEHIND_SECONDS = 10
MISSING_SECONDS = 5
FLAT_SECONDS = 10  # a working microphone always has some noise


class Block(NamedTuple):
    samples: Floats
    rate: int
    uptime: float  # at its end
    lost_seconds: float = 0  # just before it


class Capture:
    def __init__(self, source: Source) -> None:
        self.source = source
        seconds = BEHIND_SECONDS if source.is_live else 1  # a replay at speed can simply wait
        self._queue: queue.Queue[Block | Exception] = queue.Queue(round(seconds / BLOCK_SECONDS))
        self._heard_at = clock.uptime()
        self._flat_seconds = 0.0

    @property
    def microphone(self) -> protocol.Microphone:
        if clock.uptime() - self._heard_at > MISSING_SECONDS:
            return "missing"
        return "silent" if self._flat_seconds >= FLAT_SECONDS else "ok"

    def blocks(self) -> Iterator[Block]:
        # A daemon, because a stuck driver must not keep the process alive.
        threading.Thread(target=self._read, daemon=True).start()
        while not isinstance(item := self._queue.get(), Exception):
            yield item
        raise item

    def _read(self) -> None:
        source, lost_seconds = self.source, 0.0
        try:
            for samples, rate in source.blocks():
                seconds = len(samples) / rate if rate else 0
                if seconds:
                    self._watch_for_silence(samples, seconds)
                lost_seconds += source.overflows * BLOCK_SECONDS
                source.overflows = 0
                try:
                    block = Block(samples, rate, clock.uptime(), lost_seconds)
                    self._queue.put(block, block=not source.is_live)
                    lost_seconds = 0
                except queue.Full:
                    lost_seconds += seconds
        except Exception as error:
            self._queue.put(error)

    def _watch_for_silence(self, samples: Floats, seconds: float) -> None:
        self._heard_at, before = clock.uptime(), self._flat_seconds
        self._flat_seconds = before + seconds if samples.min() == samples.max() else 0
        if self._flat_seconds // FLAT_SECONDS > before // FLAT_SECONDS:
            self.source.reopen()
