"""Readings as the API, the pages and the exports show them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from devices.models import ClockState, Sensor
from devices.readings import calendar
from devices.readings.calibration import Offsets
from devices.readings.raw import Found
from devices.readings.records import Layout, Records
from nas.support.formatting import level_unit
from sensors_agent.manifest import SCORE_STEPS

_CLOCKS = dict(ClockState.choices)


def described(layout: Layout, records: Records, offsets: Offsets) -> Iterator[dict[str, Any]]:
    manifest = layout.manifest
    scores = (records["scores"] / SCORE_STEPS).tolist()
    heads = records[["sensor", "time", "boot", "seq", "level", "peak", "clock"]].tolist()
    for head, own, shown in zip(heads, scores, layout.shown(records), strict=True):
        sensor, time, boot, seq, level, peak, clock = head
        offset = offsets.at(sensor, time)
        yield {
            "boot": boot,
            "seq": seq,
            "time": calendar.local(time),
            "clock": _CLOCKS[clock],
            "model": layout.name,
            "label": shown[0],
            "labels": manifest.classes_in(shown),
            "scores": dict(zip(manifest.labels, own, strict=True)),
            "level_db": round(level / 10 + (offset or 0), 1),
            "max_db": round(peak / 10 + (offset or 0), 1),
            "unit": level_unit(offset is not None),
        }


def with_sensors(found: Sequence[Found]) -> list[dict[str, Any]]:
    """Those of a deleted sensor, which have yet to be cleared away, are left out."""
    sensors = Sensor.objects.only("name", "synthetic").in_bulk({item.place[1] for item in found})
    offsets, rows = Offsets(list(sensors)), {}
    for layout in {item.layout.id: item.layout for item in found}.values():
        own = [item for item in found if item.layout.id == layout.id and item.place[1] in sensors]
        records = np.array([item.record for item in own], layout.dtype)
        for item, row in zip(own, described(layout, records, offsets), strict=True):
            sensor = sensors[item.place[1]]
            rows[item.place] = {"sensor": sensor.name, "synthetic": sensor.synthetic, **row}
    return [rows[item.place] for item in found if item.place in rows]
