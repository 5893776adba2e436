"""The present, in memory: each sensor's latest reading, and the map's view of the fleet."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from time import time as wall_time

import msgspec
import numpy as np
from django.conf import settings
from msgspec import Struct

from devices.clocks import Clocks
from devices.database import in_database
from devices.health import record_heartbeats
from devices.models import Sensor, with_status
from devices.readings.calendar import now_ms
from devices.readings.calibration import Offsets
from devices.readings.records import Layout, Records, distinct, starts_of
from nas.datasets.colours import class_colours
from nas.support.races import atomic_with_reruns
from nas.support.rows import ROWS_PER_STATEMENT, update_rows
from sensors_agent.protocol import Heartbeat


class Marker(Struct, array_like=True, gc=False):
    id: int
    name: str
    latitude: float
    longitude: float
    synthetic: bool
    status: str
    model: str | None
    groups: tuple[str, ...]
    offset_db: float | None


class Heard(Struct, array_like=True, gc=False):
    id: int
    time: int
    labels: list[str]
    level_db: float  # dBFS


class Hub:
    def __init__(self) -> None:
        self.viewers = 0
        self.heartbeats: dict[int, tuple[Heartbeat, Clocks]] = {}  # that can wait for the next save
        self.seen: dict[int, float] = {}
        self._arrived: dict[int, tuple[Layout, list[bytes]]] = {}
        self._latest: dict[int, Heard] = {}
        self.unshared: dict[int, Heard] = {}  # with the other web processes
        self._fresh: dict[int, Heard] = {}  # to the viewers
        self._unsaved: dict[int, Heard] = {}
        self._markers: dict[int, Marker] = {}
        self._colours: dict[str, str] = {}
        self._markers_read_at = 0.0
        self._reading_markers = asyncio.Lock()
        self._news: dict[str, object] = {}
        self._version, self._update = 0, ""
        self._updated = asyncio.Event()

    def add(self, layout: Layout, record: bytes) -> None:
        if layout.id not in self._arrived:
            self._arrived[layout.id] = layout, []
        self._arrived[layout.id][1].append(record)

    def learn(self, news: Iterable[Heard]) -> dict[int, Heard]:
        """From this process's sensors or another's. Returns what was new."""
        newer = {
            each.id: each for each in news if each.time >= self._latest.get(each.id, each).time
        }
        self._latest |= newer
        self._fresh |= newer
        return newer

    def digest(self) -> list[tuple[Layout, Records]]:
        """Tells the viewers what has changed, and returns the readings since the last call."""
        arrived, self._arrived = self._arrived, {}
        batches = [(how, distinct(how.unpack(b"".join(parts)))) for how, parts in arrived.values()]
        own: dict[int, Heard] = {}
        for layout, records in batches:
            last = records.take(np.append(starts_of(records["sensor"])[1:], len(records)) - 1)
            columns = last["sensor"].tolist(), last["time"].tolist(), layout.shown(last)
            own |= self.learn(map(Heard, *columns, (last["level"] / 10).tolist(), strict=True))
        self._unsaved |= own
        if settings.REDIS_URL:
            self.unshared |= own
        fresh, self._fresh = self._fresh, {}
        if self.viewers and (fresh or self._news):
            # Encoded once, however many are watching.
            self._update = _encoded(self._news | {"heard": list(fresh.values())})
            self._version += 1
            self._updated.set()
            self._updated = asyncio.Event()
        self._news = {}
        return batches

    async def next_update(self, seen: int | None) -> tuple[int, str]:
        """A viewer that is new, or too slow to have seen the last update, gets everything."""
        if seen == self._version:
            await self._updated.wait()
        if seen == self._version - 1:
            return self._version, self._update
        await self.read_markers(unless_within=1)
        heard = [own for own in self._latest.values() if own.id in self._markers]
        everything = {"markers": list(self._markers.values()), "colours": self._colours}
        return self._version, _encoded({"complete": True, "heard": heard, **everything})

    async def read_markers(self, unless_within: float = 0) -> None:
        async with self._reading_markers:
            if not self.viewers or wall_time() - self._markers_read_at < unless_within:
                return
            markers, colours = await in_database(_read_markers)
            if changed := [own for pk, own in markers.items() if self._markers.get(pk) != own]:
                self._note("markers", changed)
            if removed := list(self._markers.keys() - markers.keys()):
                self._note("removed", removed)
            if colours != self._colours:
                self._news["colours"] = colours
            self._markers, self._colours, self._markers_read_at = markers, colours, wall_time()

    def _note(self, kind: str, items: list) -> None:
        earlier = self._news.get(kind)
        self._news[kind] = [*earlier, *items] if isinstance(earlier, list) else items

    async def save(self) -> None:
        """For pages, gates and other processes. Losing some of this loses no reading."""
        seen, heard, heartbeats = self.seen, list(self._unsaved.values()), self.heartbeats
        self.seen, self._unsaved, self.heartbeats = {}, {}, {}
        if seen or heartbeats:
            await in_database(_save_signs_of_life, seen, list(heartbeats.values()))
        # In parts, so that commits of new readings slip in between them.
        for first in range(0, len(heard), ROWS_PER_STATEMENT):
            await in_database(_save_heard, heard[first : first + ROWS_PER_STATEMENT])


def _encoded(update: dict[str, object]) -> str:
    return msgspec.json.encode(update | {"now": now_ms()}).decode()


@atomic_with_reruns
def _save_signs_of_life(seen: dict[int, float], heartbeats: list[tuple[Heartbeat, Clocks]]) -> None:
    if seen:  # they are all within the last few seconds
        latest = datetime.fromtimestamp(max(seen.values()), UTC)
        Sensor.objects.filter(pk__in=seen).update(seen_at=latest)
    if heartbeats:
        record_heartbeats(heartbeats)


def _save_heard(heard: list[Heard]) -> None:
    now = now_ms()
    rows = {
        own.id: {
            "heard_at": datetime.fromtimestamp(min(own.time, now) / 1000, UTC),
            "labels": own.labels,
            "level_db": own.level_db,
        }
        for own in heard
    }
    update_rows(Sensor, rows)


def _read_markers() -> tuple[dict[int, Marker], dict[str, str]]:
    groups = defaultdict(list)
    for sensor_id, name in Sensor.groups.through.objects.values_list("sensor", "group__name"):
        groups[sensor_id].append(name)
    offsets, now = Offsets(), now_ms()
    rows = with_status(Sensor.objects.order_by()).values_list(
        "pk", "name", "latitude", "longitude", "synthetic", "status", "running_model__name"
    )
    markers = {}
    for pk, name, latitude, longitude, synthetic, status, model in rows:
        own = tuple(groups[pk]), offsets.at(pk, now)
        markers[pk] = Marker(pk, name, latitude, longitude, synthetic, status, model, *own)
    return markers, class_colours()
