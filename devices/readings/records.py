"""A reading as it is stored: a fixed-size record, which NumPy reads by the million."""

import itertools
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from nas.registry.models import ModelVersion
from sensors_agent.frontend import window_seconds
from sensors_agent.manifest import SCORE_STEPS, Manifest
from sensors_agent.protocol import Reading

Records = np.ndarray

# The time is Unix ms at the window's end. The levels are in tenths of a dBFS.
_FIELDS = {
    "sensor": "I",
    "time": "q",
    "boot": "q",
    "seq": "q",
    "level": "h",
    "peak": "h",
    "clock": "B",
}
_HEAD = struct.Struct("<" + "".join(_FIELDS.values()))


def pack(sensor_id: int, reading: Reading, time: float, clock_state: int) -> bytes:
    level = reading.level_db
    peak = level if reading.max_db is None else reading.max_db
    numbers = round(time * 1000), reading.boot, reading.seq, round(level * 10), round(peak * 10)
    return _HEAD.pack(sensor_id, *numbers, clock_state) + reading.scores


@cache
def _dtype(classes: int) -> np.dtype:
    head = [(name, f"<{code}") for name, code in _FIELDS.items()]
    return np.dtype([*head, ("scores", "B", (classes,))])


@dataclass(frozen=True)
class Layout:
    """What a model's records mean."""

    id: int
    name: str
    manifest: Manifest

    @property
    def seconds(self) -> float:
        return window_seconds(self.manifest.front_end)

    @property
    def dtype(self) -> np.dtype:
        return _dtype(len(self.manifest.labels))

    def unpack(self, content: bytes | memoryview) -> Records:
        return np.frombuffer(content, self.dtype)

    def answered(self, records: Records) -> np.ndarray:
        return self.manifest.answered(records["scores"] / SCORE_STEPS, records["level"] / 10)

    def shown(self, records: Records) -> list[list[str]]:
        return self.manifest.shown_for(records["scores"] / SCORE_STEPS, records["level"] / 10)


class Layouts(dict[int, Layout]):
    """By model id. Model versions never change, so each is read once."""

    def __missing__(self, pk: int) -> Layout:
        version = ModelVersion.objects.only("name", "manifest_data").filter(pk=pk).first()
        if version is None:
            raise KeyError(pk)
        self[pk] = Layout(pk, version.name, version.manifest)
        return self[pk]

    def find(self, pk: int) -> Layout | None:
        """For an id from a stored row, whose model may have been deleted since it was read."""
        try:
            return self[pk]
        except KeyError:
            return None

    def unpack(
        self, parts: dict[int, list[bytes | memoryview]]
    ) -> Iterator[tuple[Layout, Records]]:
        for pk, own in parts.items():
            if layout := self.find(pk):
                yield layout, layout.unpack(b"".join(own))


def distinct(records: Records) -> Records:
    """The first of each (sensor, boot, seq), in order of sensor and time."""
    order = np.lexsort([records[name] for name in ("seq", "boot", "sensor")])
    kept = records.take(
        order[starts_of(*(records[name][order] for name in ("sensor", "boot", "seq")))]
    )
    return kept.take(np.lexsort([kept["time"], kept["sensor"]]))


def unseen(records: Records, known: Records) -> Records:
    """For one sensor."""
    if not len(known) or records["seq"].min() > known["seq"].max():
        return records
    keys = set(zip(known["boot"].tolist(), known["seq"].tolist(), strict=True))
    own = zip(records["boot"].tolist(), records["seq"].tolist(), strict=True)
    return records[[key not in keys for key in own]]


def starts_of(*columns: np.ndarray) -> np.ndarray:
    """Where each run of equal rows begins."""
    begins = np.ones(len(columns[0]), bool)
    begins[1:] = np.any([column[1:] != column[:-1] for column in columns], axis=0)
    return np.flatnonzero(begins)


def runs_of(*columns: np.ndarray) -> list[slice]:
    edges = [*starts_of(*columns).tolist(), len(columns[0])]
    return [slice(*pair) for pair in itertools.pairwise(edges)]
