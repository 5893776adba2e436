"""What all the sockets of a process share, and the chores that it repeats."""

import asyncio
from datetime import datetime

from django.utils import timezone

from devices import health, sensors
from devices.alerts import notices, outages
from devices.alerts.sounds import SoundWatch
from devices.database import GroupCommit, in_database, repeat, run_each
from devices.live.bridge import Bridge
from devices.live.hub import Hub
from devices.live.switchboard import Switchboard
from devices.readings import filing, storage
from devices.readings.ingest import Ingest
from devices.rollouts import gates
from nas.support import presence
from nas.support.models import Process


class Services:
    def __init__(self) -> None:
        self.hub, self.switchboard = Hub(), Switchboard()
        self.ingest = Ingest(self.hub.add)
        self.credentials = GroupCommit(sensors.authenticate_all)
        self.hellos = GroupCommit(health.record_hellos)
        self.heartbeats = GroupCommit(health.record_heartbeats)
        self.departures = GroupCommit(health.record_departures)
        self.changes = GroupCommit(run_each)
        self._sounds, self._bridge = SoundWatch(), Bridge(self.hub)
        self._awake_since = self._checked_at = timezone.now()

    async def run(self) -> None:
        # The least and the most seconds between turns, and the rest for each second of work.
        await asyncio.gather(
            self._bridge.run(),
            repeat(self._announce, presence.ANNOUNCE_SECONDS, presence.ANNOUNCE_SECONDS, 0),
            repeat(self._digest, 0.1, 1, 10),
            repeat(self.switchboard.poll, 0.25, 1, 15),
            repeat(self.hub.save, 0.25, 4, 30),
            repeat(self.hub.read_markers, 0.5, 5, 30),
            repeat(self._keep_gates, 0.25, 2, 10),
            repeat(self._file, 1, 30, 20),
            repeat(self._watch_rules, 2, 10, 30),
            repeat(notices.send_due, 1, 1, 0),
            repeat(self._expire, 60, 60, 0),
        )

    async def _announce(self) -> None:
        await in_database(
            presence.announce,
            Process.Role.WEB,
            sockets=len(self.switchboard),
            readings=self.ingest.stored,
            reaches_redis=self._bridge.is_connected,
        )

    async def _digest(self) -> None:
        if due := self._sounds.hear(self.hub.digest()):
            await in_database(self._sounds.raise_alerts, due)

    async def _keep_gates(self) -> None:
        await in_database(gates.advance, self._awake())
        self._checked_at = timezone.now()

    def _awake(self) -> datetime:
        """Since when sensors have been able to reach this process, and it its database."""
        if timezone.now() - self._checked_at > gates.RECONNECTION:
            self._awake_since = timezone.now()
        return self._awake_since

    async def _file(self) -> None:
        steps = filing.steps()
        while await in_database(lambda: next(steps, True) is None):
            pass

    async def _watch_rules(self) -> None:
        await in_database(self._sounds.load_rules)
        await in_database(outages.check, self._awake())

    async def _expire(self) -> None:
        while await in_database(storage.expire_some):
            pass
