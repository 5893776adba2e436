"""Consecutive windows of one class, merged into events."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from devices.readings import calendar
from devices.readings.calibration import Offsets
from devices.readings.raw import Reader
from devices.readings.records import Layout, Records
from nas.support.formatting import level_unit
from sensors_agent.manifest import SCORE_STEPS

# Windows follow each other with no gap, but their times jitter. Each lasts longer than this.
JOINED_MS = 450
_EVENT = np.dtype(
    [("label", "i4"), ("start", "i8"), ("end", "i8"), ("peak", "i2"), ("score", "u1")]
)


class EventFinder:
    def __init__(self, reader: Reader, offsets: Offsets) -> None:
        self._reader, self._offsets = reader, offsets
        self._numbers: dict[str, int] = {}  # by name, so that an event outlasts a change of model

    def between(self, sensor: int, since: int, until: int) -> Iterator[np.ndarray]:
        """In batches, in order of their starts."""
        unfinished = np.empty(0, _EVENT)
        for day in self._reader.between(sensor, since, until):
            events = _merged(np.concatenate([unfinished, *(self._windows(*part) for part in day)]))
            events = events.take(np.argsort(events["start"], kind="stable"))
            # No window lasts an hour, so only a later event than that can go on into the next day.
            may_go_on = events["end"] > events["end"].max(initial=0) - calendar.HOUR
            is_held = np.logical_or.accumulate(may_go_on)
            finished, unfinished = events[~is_held], events[is_held]
            yield finished
        yield unfinished

    def described(self, sensor: int, events: np.ndarray) -> Iterator[dict[str, Any]]:
        names = list(self._numbers)
        for label, start, end, peak, score in events.tolist():
            offset = self._offsets.at(sensor, end)
            yield {
                "label": names[label],
                "start": calendar.local(start),
                "seconds": round((end - start) / 1000, 1),
                "peak_db": round(peak / 10 + (offset or 0), 1),
                "unit": level_unit(offset is not None),
                "top_score": score / SCORE_STEPS,
            }

    def loudest(
        self, sensor: int, since: int, until: int, count: int, label: str = "", part: str = ""
    ) -> list[dict[str, Any]]:
        """Calibrated levels rank above the others, with which they cannot be compared."""
        kept = np.empty(0, _EVENT)
        for events in self.between(sensor, since, until):
            if label:
                events = events[events["label"] == self._numbers.get(label, -1)]
            if part:
                events = events[calendar.part_of_day(events["end"]) == calendar.PARTS.index(part)]
            kept = np.concatenate([kept, events])
            peaks = kept["peak"] / 10 + np.nan_to_num(
                self._offsets.over(sensor, kept["end"]), nan=-999
            )
            kept = kept[np.argsort(-peaks)[:count]]
        return list(self.described(sensor, kept))

    def _windows(self, layout: Layout, records: Records) -> np.ndarray:
        labels = layout.manifest.labels
        numbers = np.array([self._numbers.setdefault(name, len(self._numbers)) for name in labels])
        columns, rows = np.nonzero(layout.answered(records)[:, : len(labels)].T)
        events = np.empty(len(rows), _EVENT)
        events["label"], events["end"] = numbers[columns], records["time"][rows]
        events["start"] = events["end"] - round(layout.seconds * 1000)
        events["peak"], events["score"] = records["peak"][rows], records["scores"][rows, columns]
        return events


def _merged(events: np.ndarray) -> np.ndarray:
    events = events.take(np.lexsort([events["start"], events["label"]]))
    begins = np.ones(len(events), bool)
    begins[1:] = (np.diff(events["label"]) != 0) | (
        events["start"][1:] > events["end"][:-1] + JOINED_MS
    )
    starts = np.flatnonzero(begins)
    merged = events.take(starts)
    for name in ("end", "peak", "score"):
        merged[name] = np.maximum.reduceat(events[name], starts)
    return merged
