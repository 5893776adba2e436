"""Moves arrivals into blocks, and adds them to the roll-ups.

A reading that its block holds already is left out. That makes resending safe, and makes it safe
to file the same arrivals again after a crash.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from devices.models import Arrival, Block, Day, Sensor
from devices.readings import calendar, tallies
from devices.readings.calendar import MINUTE, QUARTER
from devices.readings.calibration import Offsets
from devices.readings.records import Layout, Layouts, Records, distinct, runs_of, unseen
from nas.registry.models import ModelVersion
from nas.support.models import Process
from nas.support.presence import THIS_PROCESS
from nas.support.races import atomic_with_reruns
from nas.support.rows import save_all

PASS_BYTES = 32 * 2**20
# Small transactions, so that commits of new readings slip in between them.
STEP_BLOCKS = 100
# A reading that is sent again may be corrected to a slightly different time.
RESEND_SHIFT = 2 * MINUTE

Key = tuple[int, int]  # a sensor, and a start


def steps(of_others_too: bool = False) -> Iterator[None]:
    """Files what has arrived, a transaction at a time.

    Each web process takes its own, so that they seldom want the same sensor's rows.
    """
    others = Process.objects.living().exclude(pk=THIS_PROCESS).values("pk")
    arrivals = Arrival.objects.exclude(process__in=[] if of_others_too else others).order_by("pk")
    by_model, taken, size = defaultdict(list), [], 0
    for pk, model, content in arrivals.values_list("pk", "model", "records").iterator(100):
        by_model[model].append(content)
        taken.append(pk)
        if (size := size + len(content)) > PASS_BYTES:
            break
    for layout, records in Layouts().unpack(by_model):
        arrived = distinct(records)
        blocks = runs_of(arrived["sensor"], arrived["time"] // QUARTER)
        for first in range(0, len(blocks), STEP_BLOCKS):
            yield
            step = blocks[first : first + STEP_BLOCKS]
            file_records(layout, arrived[step[0].start : step[-1].stop])
    for first in range(0, len(taken), 10_000):
        Arrival.objects.filter(pk__in=taken[first : first + 10_000]).delete()


def file_everything() -> None:
    for _ in steps(of_others_too=True):
        pass


@atomic_with_reruns
def file_records(layout: Layout, records: Records) -> None:
    """They are distinct, and in order of sensor and time."""
    listed = Sensor.objects.filter(pk__in=np.unique(records["sensor"]).tolist())
    sensors = list(
        listed.order_by("pk").select_for_update(no_key=True).values_list("pk", flat=True)
    )
    if not ModelVersion.objects.filter(pk=layout.id).exists():
        return
    records = records[np.isin(records["sensor"], sensors)]
    near = [
        (records["time"] + shift) // QUARTER * QUARTER for shift in (-RESEND_SHIFT, RESEND_SHIFT)
    ]
    keys = {
        (int(records["sensor"][run.start]), int(starts[run.start]))
        for starts in near
        for run in runs_of(records["sensor"], starts)
    }
    blocks = _existing(Block, layout, keys)
    known = defaultdict(list)
    for (sensor, _), block in blocks.items():
        known[sensor].append(block.records)
    fresh = [
        unseen(own := records[run], layout.unpack(b"".join(known[int(own["sensor"][0])]))).tobytes()
        for run in runs_of(records["sensor"])
    ]
    if len(records := layout.unpack(b"".join(fresh))):
        rows = tallies.rows_of(layout, records)
        _add_to_blocks(layout, records, rows, blocks)
        _add_to_days(layout, records, rows, Offsets(sensors))


def _add_to_blocks(
    layout: Layout, records: Records, rows: np.ndarray, blocks: dict[Key, Block]
) -> None:
    changed, times = [], records["time"]
    for run in runs_of(records["sensor"], times // QUARTER):
        sensor, start = (
            int(records["sensor"][run.start]),
            int(times[run.start]) // QUARTER * QUARTER,
        )
        block = blocks.get((sensor, start)) or Block(
            sensor_id=sensor, model_id=layout.id, start=start, last=start, count=0
        )
        block.records = bytes(block.records) + records[run].tobytes()
        block.last = max(block.last, int(times[run.stop - 1]))
        block.count += run.stop - run.start
        block.minutes = tallies.added(
            layout, bytes(block.minutes), rows[run], (times[run] - start) // MINUTE
        )
        changed.append(block)
    _save(Block, changed, ["last", "count", "minutes", "records"])


def _add_to_days(layout: Layout, records: Records, rows: np.ndarray, offsets: Offsets) -> None:
    times, sensors = records["time"], records["sensor"]
    quarters, which = np.unique(times // QUARTER, return_inverse=True)
    starts = np.array(
        [calendar.midnight_before(quarter * QUARTER) for quarter in quarters.tolist()]
    )[which]
    for run in runs_of(sensors):
        starts[run] = np.maximum(
            starts[run], offsets.last_changes(int(sensors[run.start]), times[run])
        )
    runs = {
        (int(sensors[run.start]), int(starts[run.start])): run for run in runs_of(sensors, starts)
    }
    days = _existing(Day, layout, set(runs))
    for (sensor, start), run in runs.items():
        first = int(times[run.start])
        if (day := days.get((sensor, start))) is None:
            day = days[sensor, start] = Day(
                sensor_id=sensor, model_id=layout.id, start=start, first=first
            )
        day.first = min(day.first, first)
        places = times[run] // QUARTER - start // QUARTER
        day.quarters = tallies.added(layout, bytes(day.quarters), rows[run], places)
        day.histogram = tallies.added_levels(bytes(day.histogram), records[run])
    _save(Day, list(days.values()), ["first", "quarters", "histogram"])


def _existing[Row: (Block, Day)](kind: type[Row], layout: Layout, keys: set[Key]) -> dict[Key, Row]:
    """By key first: one sensor's backlog must not fetch every other sensor's old rows."""
    near = kind.objects.filter(
        model=layout.id, sensor__in={key[0] for key in keys}, start__in={key[1] for key in keys}
    )
    wanted = [pk for pk, *key in near.values_list("pk", "sensor", "start") if tuple(key) in keys]
    return {(row.sensor_id, row.start): row for row in kind.objects.filter(pk__in=wanted)}


def _save[Row: (Block, Day)](kind: type[Row], rows: list[Row], fields: list[str]) -> None:
    save_all([row for row in rows if row.pk], fields)
    kind.objects.bulk_create(row for row in rows if not row.pk)
