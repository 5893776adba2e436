"""Readings, events and levels as CSV or GeoJSON, a piece at a time."""

import heapq
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from functools import cache
from itertools import islice
from typing import Any

import msgspec
from django.db.models import QuerySet

from devices.models import Sensor
from devices.readings import calendar, listing, summaries
from devices.readings.calibration import Offsets
from devices.readings.period import Period
from devices.readings.raw import Reader
from devices.readings.sound_events import EventFinder
from nas.support.spreadsheets import csv_lines

PIECE_ROWS = 2000
FORMATS = {"csv": "text/csv; charset=utf-8", "geojson": "application/geo+json"}
_COLUMNS = {
    "readings": [
        "time", "clock", "model", "label", "labels", "level_db", "max_db", "unit", "boot", "seq",
    ],
    "events": ["start", "seconds", "label", "peak_db", "unit", "top_score"],
    "levels": [
        "start", "unit", "laeq", "lafmax", "la10", "la50", "la90", "lday", "levening", "lnight",
        "lden", "covered", "covered_day", "covered_evening", "covered_night",
    ],
}  # fmt: skip
KINDS = tuple(_COLUMNS)

Row = dict[str, Any]


def export(kind: str, form: str, sensors: QuerySet[Sensor], period: Period) -> Iterator[bytes]:
    reader = Reader()
    rows = _placed(reader, kind, sensors, period)
    pieces = iter(lambda: list(islice(rows, PIECE_ROWS)), [])
    if form == "geojson":
        yield b'{"type":"FeatureCollection","features":['
        for number, piece in enumerate(pieces):
            yield b"," * (number > 0) + msgspec.json.encode(list(map(_feature, piece)))[1:-1]
        yield b"]}\n"
        return
    columns = ["sensor", "synthetic", "latitude", "longitude", *_COLUMNS[kind]]
    # The classes of every model in the period. A model that lacks one leaves its cell empty.
    classes = [] if kind == "events" else _classes(reader, sensors, period, kind == "levels")
    nested, prefix = ("scores", "score") if kind == "readings" else ("shares", "share")
    yield csv_lines([[*columns, *(f"{prefix} {name}" for name in classes)]]).encode("utf-8-sig")
    for piece in pieces:
        yield csv_lines(
            [*(_cell(row[name]) for name in columns), *(row[nested].get(name) for name in classes)]
            for row in piece
        ).encode()


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat(timespec="milliseconds")
    return "; ".join(value) if isinstance(value, list) else value


def _feature(row: Row) -> Row:
    point = {"type": "Point", "coordinates": [row.pop("longitude"), row.pop("latitude")]}
    return {"type": "Feature", "geometry": point, "properties": row}


def _classes(
    reader: Reader, sensors: QuerySet[Sensor], period: Period, with_others: bool
) -> list[str]:
    models = {*summaries.days_of(sensors, period).values_list("model", flat=True).distinct()}
    layouts = map(reader.layouts.find, models | reader.arrived.keys())
    manifests = (layout.manifest for layout in layouts if layout)
    return sorted({name for m in manifests for name in (m.answers if with_others else m.labels)})


def _placed(reader: Reader, kind: str, sensors: QuerySet[Sensor], period: Period) -> Iterator[Row]:
    """Each row has the position that its sensor had at the time."""
    offsets = Offsets(sensors)
    finder = EventFinder(reader, offsets)

    def readings(sensor: Sensor) -> Iterator[Row]:
        for day in reader.between(sensor.pk, period.since, period.until):
            each = (listing.described(layout, records, offsets) for layout, records in day)
            yield from heapq.merge(*each, key=lambda row: row["time"].timestamp())

    def events(sensor: Sensor) -> Iterator[Row]:
        for found in finder.between(sensor.pk, period.since, period.until):
            yield from finder.described(sensor.pk, found)

    def levels(sensor: Sensor) -> Iterator[Row]:
        row = dict(figures()[sensor.pk])
        covered = {
            f"covered_{part}".removesuffix("_all"): share
            for part, share in row.pop("covered").items()
        }
        yield {"start": calendar.local(period.since), **row, **covered}

    @cache
    def figures() -> dict[int, Row]:
        _, each = summaries.summarise(sensors, period, {*sensors.values_list("pk", flat=True)})
        unheard = summaries.Summary(period).figures()
        return defaultdict(lambda: unheard, each)

    for sensor in sensors.only("name", "synthetic").prefetch_related("placements"):
        if not (placements := list(sensor.placements.all())[::-1]):  # it has just been deleted
            continue
        moves = [placement.since for placement in placements[1:]]
        for row in {"readings": readings, "events": events, "levels": levels}[kind](sensor):
            at = placements[bisect_right(moves, row.get("time") or row["start"])]
            yield {
                "sensor": sensor.name,
                "synthetic": sensor.synthetic,
                "latitude": at.latitude,
                "longitude": at.longitude,
                **row,
            }
