"""Checks readings and commits them. A commit is one row for each model, however many sensors."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from time import time as wall_time

from devices.clocks import Clocks
from devices.database import GroupCommit, in_database
from devices.models import Arrival
from devices.readings import records
from devices.readings.records import Layout, Layouts
from nas.registry.models import ModelVersion
from nas.support.presence import THIS_PROCESS
from sensors_agent.protocol import Reading

LIVE_SECONDS = 30  # an older reading is backlog: it moves no marker and raises no alert

Packed = list[tuple[int, bytes]]  # a model's id, and a record


class Ingest:
    def __init__(self, on_live: Callable[[Layout, bytes], None]) -> None:
        self._on_live = on_live
        self._commits = GroupCommit(_store)
        self._layouts = Layouts()
        self.stored = 0

    async def submit(self, sensor_id: int, readings: Sequence[Reading], clocks: Clocks) -> str:
        """Returns after the commit, with the reason if a reading was unusable."""
        packed, live, refusal = [], [], ""
        unknown = {reading.model for reading in readings} - self._layouts.keys()
        if unknown:
            await in_database(self._load, unknown)
        now = wall_time()
        for reading in readings:
            layout = self._layouts.get(reading.model)
            if layout is None or len(reading.scores) != len(layout.manifest.labels):
                refusal = _fault(reading, layout)
                continue
            time, clock_state = clocks.time_of(reading)
            record = records.pack(sensor_id, reading, time, clock_state)
            packed.append((layout.id, record))
            # One from an earlier boot is old, whatever time it claims.
            if reading.clock == clocks.current and abs(now - time) < LIVE_SECONDS:
                live.append((layout, record))
        await self._commits.submit(packed)
        self.stored += len(packed)
        for layout, record in live:
            self._on_live(layout, record)
        return refusal

    def _load(self, models: set[int]) -> None:
        for pk in ModelVersion.objects.filter(pk__in=models).values_list("pk", flat=True):
            self._layouts.find(pk)


def _fault(reading: Reading, layout: Layout | None) -> str:
    if layout is None:
        return f"Reading {reading.seq} names model {reading.model}, which does not exist."
    return (
        f"Reading {reading.seq} has {len(reading.scores)} scores, "
        f"but {layout.name} has {len(layout.manifest.labels)} classes."
    )


def _store(messages: list[Packed]) -> list[None]:
    by_model = defaultdict(list)
    for message in messages:
        for model, record in message:
            by_model[model].append(record)
    # A model may have been deleted since its layout was read.
    existing = ModelVersion.objects.filter(pk__in=by_model).order_by().values_list("pk", flat=True)
    Arrival.objects.bulk_create(
        Arrival(model_id=pk, process=THIS_PROCESS, records=b"".join(by_model[pk]))
        for pk in existing
    )
    return [None] * len(messages)
