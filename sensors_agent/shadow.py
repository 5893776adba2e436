"""A candidate model that hears what the active one hears. Only their tally leaves the sensor."""

import secrets
import threading
from collections import Counter

from sensors_agent import protocol
from sensors_agent.ready import ReadyModel


class Shadow:
    def __init__(self, delivery: int, model: ReadyModel) -> None:
        self.delivery, self.model = delivery, model
        self._run = secrets.randbits(47)
        self._windows = self._agreed = 0
        self._counts: tuple[Counter[str], Counter[str]] = (Counter(), Counter())
        self._lock = threading.Lock()

    def count(self, active: list[str], own: list[str]) -> None:
        with self._lock:
            self._windows += 1
            self._agreed += set(active) == set(own)
            self._counts[0].update(active)
            self._counts[1].update(own)

    def comparison(self) -> protocol.Comparison:
        with self._lock:
            active, own = (
                {
                    label[: protocol.MAX_TEXT_CHARS]: count
                    for label, count in counts.most_common(protocol.MAX_COMPARED_LABELS)
                }
                for counts in self._counts
            )
            return protocol.Comparison(
                self.delivery, self._run, self._windows, self._agreed, active, own
            )
