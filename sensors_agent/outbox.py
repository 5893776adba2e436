"""Readings wait here until the server has acknowledged them.

They go to disk in batches, and only if they are still waiting: while the link is up, an SD card
sees almost no writes.
"""

import contextlib
import logging
import sqlite3
from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import msgspec

from sensors_agent.protocol import MAX_READINGS_PER_MESSAGE, Reading
from sensors_agent.record import Record

MAX_READINGS = 1_250_000  # over a week, even with the shortest window of 0.5 s
MAX_UNSAVED = 10_000  # in memory, while the disk takes nothing
LIVE_READINGS = 10  # the newest, which go ahead of any backlog

log = logging.getLogger(__name__)


class Losses(msgspec.Struct):
    windows: int = 0
    readings: int = 0
    stored: int = 0  # the readings that a damaged file would take with it


class Outbox:
    def __init__(self, path: Path, capacity: int = MAX_READINGS) -> None:
        self._path, self._capacity = path, capacity
        self._record = Record(path.with_suffix(".json"), Losses)
        self.losses = self._record.values
        self._database: sqlite3.Connection | None = None
        self._unsaved: dict[Reading, None] = {}  # an ordered set
        self._live: deque[Reading] = deque(maxlen=LIVE_READINGS)
        self._sent: list[Reading] = []
        self._sent_from_disk: list[Reading | None] = []  # None for a damaged row
        # Rows up to these ids. A full disk refuses even a delete, so memory keeps the place.
        self._sent_row = self._acknowledged_row = 0
        self._failure = ""
        self.save()

    @property
    def waiting(self) -> int:
        return self.losses.stored + len(self._unsaved)

    def add(self, reading: Reading) -> None:
        self._live.append(reading)
        self._unsaved[reading] = None
        if len(self._unsaved) > MAX_UNSAVED:
            del self._unsaved[next(iter(self._unsaved))]
            self.losses.readings += 1

    def next_message(self) -> list[Reading]:
        """The newest readings, and as many of the oldest as fit beside them."""
        room = MAX_READINGS_PER_MESSAGE - len(self._live)
        rows = []
        with self._tolerating_the_disk():
            rows = self._rows_after(self._acknowledged_row, room)
        self._sent_row = rows[-1][0] if rows else self._acknowledged_row
        self._sent_from_disk = [_decoded(body) for _, body in rows]
        oldest = [*filter(None, self._sent_from_disk), *islice(self._unsaved, room - len(rows))]
        self._sent = list(dict.fromkeys([*oldest, *self._live]))
        if rows and not self._sent:  # all of them damaged
            self.acknowledge()
        return self._sent

    def acknowledge(self) -> None:
        """The server has committed the last message."""
        self._acknowledged_row = self._sent_row
        self.losses.readings += self._sent_from_disk.count(None)
        self.losses.stored = max(0, self.losses.stored - len(self._sent_from_disk))
        for reading in self._sent:
            self._unsaved.pop(reading, None)
            if reading in self._live:
                self._live.remove(reading)

    def save(self) -> None:
        with self._tolerating_the_disk():
            database = self._opened()
            with database:
                self._delete_up_to(self._acknowledged_row)
            if self._unsaved:
                rows = ([msgspec.msgpack.encode(msgspec.structs.astuple(r))] for r in self._unsaved)
                with database:
                    database.executemany("INSERT INTO waiting (body) VALUES (?)", rows)
                    dropped = self._delete_up_to(self._ids()[1] - self._capacity)
                self.losses.readings += dropped
                self._unsaved.clear()
                self._failure = ""
            first, last = self._ids()
            self.losses.stored = last and last - first + 1
        self._record.save()

    def close(self) -> None:
        self.save()
        if self._database:
            self._database.close()

    def _opened(self) -> sqlite3.Connection:
        if self._database is None:
            database = sqlite3.connect(self._path)
            database.execute("PRAGMA cache_size = 32")  # pages: it only ever touches its two ends
            # AUTOINCREMENT: an acknowledged id must never come to mean a newer reading.
            database.execute(
                "CREATE TABLE IF NOT EXISTS waiting (id INTEGER PRIMARY KEY AUTOINCREMENT, body)"
            )
            self._database = database
        return self._database

    def _rows_after(self, row: int, count: int) -> list[tuple[int, bytes]]:
        query = "SELECT id, CAST(body AS BLOB) FROM waiting WHERE id > ? ORDER BY id LIMIT ?"
        return self._opened().execute(query, [row, count]).fetchall()

    def _ids(self) -> tuple[int, int]:
        query = "SELECT (SELECT min(id) FROM waiting), (SELECT max(id) FROM waiting)"
        first, last = self._opened().execute(query).fetchone()
        return first or 0, last or 0

    def _delete_up_to(self, row: int) -> int:
        return self._opened().execute("DELETE FROM waiting WHERE id <= ?", [row]).rowcount

    @contextlib.contextmanager
    def _tolerating_the_disk(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:  # full or read-only: the file itself may be sound
            if self._failure != str(error):
                log.error("Cannot store readings (%s). Keeping them in memory.", error)
            self._failure = str(error)
        except sqlite3.DatabaseError as error:
            log.error("The outbox is damaged (%s). Setting it aside, to begin anew.", error)
            self._database, self._sent_row, self._acknowledged_row = None, 0, 0
            self._sent_from_disk = []
            self.losses.readings += self.losses.stored
            self.losses.stored = 0
            with contextlib.suppress(OSError):
                self._path.replace(self._path.with_suffix(".damaged"))


def _decoded(body: bytes) -> Reading | None:
    """Checked here, because the server would refuse the whole message, every time."""
    try:
        values = msgspec.msgpack.decode(body)  # another release may have had fewer, or more
        fields = dict(zip(Reading.__struct_fields__, values, strict=False))
        return msgspec.convert(fields, Reading)
    except (msgspec.DecodeError, TypeError, ValueError):
        return None
