"""Single readings, whether they have been filed yet or not.

Arrivals are read before blocks. A reading that is filed in between is then seen twice and kept
once, never missed.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from devices.models import Arrival, Block
from devices.readings.calendar import DAY, QUARTER
from devices.readings.records import Layout, Layouts, Records, distinct

END_OF_TIME = 2**45
FETCHED_BLOCKS, MODELS_IN_A_QUARTER = 10, 100
Place = tuple[int, int, int, int]  # time, sensor, boot and seq: a reading's place in the order
_ORDER = ("time", "sensor", "boot", "seq")


class Found(NamedTuple):
    place: Place
    layout: Layout
    record: np.void


class Reader:
    def __init__(self) -> None:
        self.layouts = Layouts()
        parts = defaultdict(list)
        for model, content in Arrival.objects.values_list("model", "records"):
            parts[model].append(content)
        self.arrived = {layout.id: records for layout, records in self.layouts.unpack(parts)}

    def between(
        self, sensor: int, since: int, until: int
    ) -> Iterator[list[tuple[Layout, Records]]]:
        """A day at a time, oldest first: each model's records, in order of time."""
        arrived = {pk: own[own["sensor"] == sensor] for pk, own in self.arrived.items()}
        blocks = Block.objects.filter(sensor=sensor, start__gt=since - QUARTER, start__lt=until)
        days = {start // DAY for start in blocks.values_list("start", flat=True)}
        for own in arrived.values():
            days.update(np.unique(_within(own, since, until)["time"] // DAY).tolist())
        for day in sorted(days):
            parts = defaultdict(list)
            filed = blocks.filter(start__gte=day * DAY, start__lt=(day + 1) * DAY)
            for model, content in filed.values_list("model", "records"):
                parts[model].append(content)
            for model, own in arrived.items():
                parts[model].append(own.tobytes())
            span = max(since, day * DAY), min(until, (day + 1) * DAY)
            found = self.layouts.unpack(parts)
            yield [(layout, distinct(_within(own, *span))) for layout, own in found]


def newest(
    sensor: int | None,
    since: int = 0,
    until: int = END_OF_TIME,
    limit: int = 100,
    before: Place | None = None,
) -> list[Found]:
    reader, best = Reader(), list[Found]()
    until = min(until, before[0] + 1) if before else until
    for model, records in reader.arrived.items():
        own = records if sensor is None else records[records["sensor"] == sensor]
        best = _improved(best, reader.layouts[model], _within(own, since, until), limit, before)
    candidates = _candidates(sensor, since, until, limit)
    for first in range(0, len(candidates), FETCHED_BLOCKS):
        if len(best) == limit:  # nothing older can get in
            since = best[-1].place[0]
        wanted = [pk for last, pk in candidates[first : first + FETCHED_BLOCKS] if last >= since]
        for model, content in Block.objects.filter(pk__in=wanted).values_list("model", "records"):
            if layout := reader.layouts.find(model):
                records = _within(layout.unpack(content), since, until)
                best = _improved(best, layout, records, limit, before)
    return best


def _improved(
    best: list[Found], layout: Layout, records: Records, limit: int, before: Place | None
) -> list[Found]:
    """The newest of both, each once."""
    kept = {found.place[1:]: found for found in best}
    for index in np.lexsort([records[name] for name in _ORDER[::-1]])[::-1]:
        record = records[index]
        time, sensor, boot, seq = (int(record[name]) for name in _ORDER)
        if before is None or (time, sensor, boot, seq) < before:
            kept.setdefault((sensor, boot, seq), Found((time, sensor, boot, seq), layout, record))
        if len(kept) == len(best) + limit:
            break
    return sorted(kept.values(), key=lambda found: found.place, reverse=True)[:limit]


def _candidates(sensor: int | None, since: int, until: int, limit: int) -> list[tuple[int, int]]:
    """The last time and the id of each block that could hold one of the newest, latest first."""
    blocks = Block.objects.filter(start__lt=until, last__gte=since).values_list("last", "pk")
    if sensor is not None:
        own = blocks.filter(sensor=sensor, start__gt=since - QUARTER).order_by("-start", "-last")
        return sorted(own[: limit + MODELS_IN_A_QUARTER], reverse=True)
    whole = list(blocks.filter(last__lt=until - 1).order_by("-last")[:limit])
    return sorted(
        {*whole, *blocks.filter(last__gte=until - 1, last__lt=until + QUARTER)}, reverse=True
    )


def _within(records: Records, since: int, until: int) -> Records:
    return records[(records["time"] >= since) & (records["time"] < until)]
