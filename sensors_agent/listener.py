"""Turns a stream of audio into readings, with whichever model is active."""

import itertools
import math
import secrets
import time
from collections.abc import Iterable, Iterator

import numpy as np
import soxr

from sensors_agent import clock
from sensors_agent.capture import Block
from sensors_agent.frontend import Floats
from sensors_agent.levels import Meter
from sensors_agent.manifest import score_bytes
from sensors_agent.protocol import Reading
from sensors_agent.ready import ReadyModel
from sensors_agent.shadow import Shadow


class Listener:
    def __init__(self) -> None:
        # Another thread may replace these at any time; each is read once per block.
        self.model: ReadyModel | None = None
        self.shadow: Shadow | None = None
        self.boot = secrets.randbits(47)
        self.dropped_windows = 0
        self.progress_at = clock.uptime()  # its last window, or the last time that none was due

    def readings(self, blocks: Iterable[Block]) -> Iterator[Reading]:
        """One reading per window. Windows follow each other with no gap or overlap."""
        sequence, lost_windows = itertools.count(), 0.0
        earlier = empty = np.empty(0, np.float32)
        # Concatenated once per window: doing so for each block is quadratic in the window's length.
        pending, pending_count = list[Floats](), 0
        held_rate, meter = 0, None
        for samples, rate, uptime, lost_seconds in blocks:
            model, shadow = self.model, self.shadow
            if model is None or not len(samples):
                pending, pending_count, earlier, meter = [], 0, empty, None
                self.progress_at = clock.uptime()
                continue
            lost_windows += lost_seconds / model.seconds
            self.dropped_windows = math.ceil(lost_windows)
            if rate != held_rate or meter is None:
                if pending_count:
                    pending = [soxr.resample(np.concatenate(pending), held_rate, rate)]
                    pending_count = len(pending[0])
                earlier, held_rate, meter = empty, rate, Meter(rate)
            pending.append(samples)
            pending_count += len(samples)
            size = round(model.seconds * rate)
            while pending_count >= size:
                held = np.concatenate(pending)
                window, pending, pending_count = held[:size], [held[size:]], pending_count - size
                scores, (level, highest) = model.score(window, rate), meter.measure(window)
                if shadow:  # its own window may be longer
                    earlier = np.append(earlier, window)[-round(shadow.model.seconds * rate) :]
                    own = shadow.model.score(earlier, rate)
                    shadow.count(_shown(model, scores, level), _shown(shadow.model, own, level))
                ended, self.progress_at = uptime - pending_count / rate, clock.uptime()
                yield Reading(
                    boot=self.boot,
                    seq=next(sequence),
                    time=round(max(0, time.time() - (self.progress_at - ended)), 3),
                    model=model.manifest.model,
                    scores=score_bytes(scores),
                    level_db=round(level, 1),
                    clock=clock.CLOCK,
                    uptime=round(ended, 3),
                    max_db=round(highest, 1),
                )


def _shown(model: ReadyModel, scores: Floats, level: float) -> list[str]:
    return model.manifest.shown(scores.tolist(), level)
