"""Puts the agent's parts together, and vouches for them to the watchdog."""

import asyncio
import contextlib
import logging
import threading
from pathlib import Path

from sensors_agent import clock, frontend, machine, protocol, systemd
from sensors_agent.capture import Capture
from sensors_agent.enrolment import Identity
from sensors_agent.errors import InputError
from sensors_agent.link import Link
from sensors_agent.listener import Listener
from sensors_agent.orders import Orders
from sensors_agent.outbox import Outbox
from sensors_agent.release import release
from sensors_agent.slots import Slots
from sensors_agent.sources import Source
from sensors_agent.tasks import until_first_failure

SAVE_SECONDS = 5
STUCK_SECONDS = 30  # longer than any window and its analysis
GOOD_WINDOWS = 10
STABLE_SECONDS = 600  # crashes that are further apart than this do not add up

log = logging.getLogger(__name__)


class Agent:
    def __init__(self, identity: Identity, state: Path, source: Source) -> None:
        self._state = state
        self._capture, self._listener = Capture(source), Listener()
        self._slots = Slots(state, identity.public_key)
        # A folder enrolled as another sensor must not hand over the earlier one's readings.
        self._outbox = Outbox(state / f"outbox-{identity.key}.sqlite3")
        self._dropped_earlier = self._outbox.losses.windows
        orders = Orders(identity, self._slots, self._listener)
        self._link = Link(identity, self._outbox, orders, self._hello, self._health)
        self._latest_model: int | None = None

    async def run(self) -> None:
        """Runs until cancelled. Raises InputError for what only a person can put right."""
        self._listener.model = model = self._slots.resume()
        log.info(
            f"Running {model.manifest.name}." if model else "No model yet: awaiting a rollout."
        )
        try:
            await until_first_failure(
                self._listen(), self._link.stay_connected(), self._keep_saving(), self._vouch()
            )
        except (asyncio.CancelledError, InputError):
            self._slots.note_clean_stop()
            raise
        finally:
            self._outbox.losses.windows = self._dropped_windows()
            self._outbox.close()

    async def _listen(self) -> None:
        loop = asyncio.get_running_loop()
        heard: asyncio.Queue[protocol.Reading | Exception] = asyncio.Queue()

        def listen() -> None:
            try:
                for reading in self._listener.readings(self._capture.blocks()):
                    loop.call_soon_threadsafe(heard.put_nowait, reading)
            except Exception as error:
                with contextlib.suppress(RuntimeError):  # the agent has stopped, with its loop
                    loop.call_soon_threadsafe(heard.put_nowait, error)

        threading.Thread(target=listen, daemon=True).start()
        windows = 0
        while not isinstance(item := await heard.get(), Exception):
            self._outbox.add(item)
            self._link.has_readings.set()
            windows = windows + 1 if item.model == self._latest_model else 1
            self._latest_model = item.model
            if windows == GOOD_WINDOWS:
                self._slots.note_good(item.model)
        raise item

    async def _keep_saving(self) -> None:
        started = clock.uptime()
        while True:
            await asyncio.sleep(SAVE_SECONDS)
            self._outbox.losses.windows = self._dropped_windows()
            self._outbox.save()
            if clock.uptime() - started > STABLE_SECONDS:
                self._slots.note_stable()

    async def _vouch(self) -> None:
        """The watchdog is fed by classified windows: a running process proves nothing."""
        systemd.notify("READY=1")
        while True:
            if clock.uptime() - self._listener.progress_at < STUCK_SECONDS:
                systemd.notify("WATCHDOG=1", f"STATUS={self._status()}")
            await asyncio.sleep(1)

    def _status(self) -> str:
        """The installer reads these words to judge an upgrade."""
        is_accepted = self._link.connected_seconds > 2  # a refusal comes sooner than that
        words = ["connected" if is_accepted else "offline"]
        words += ["model loaded"] if self._listener.model else []
        words += ["classifying"] if self._latest_model is not None else []
        return ", ".join([*words, f"microphone {self._capture.microphone}"])

    def _hello(self) -> protocol.Hello:
        model, shadow = self._listener.model, self._listener.shadow
        return protocol.Hello(
            protocol=protocol.VERSION,
            agent=release(),
            hardware=machine.hardware(),
            model=model.manifest.model if model else None,
            shadow=shadow.delivery if shadow else None,
            boot=self._listener.boot,
            clock=clock.CLOCK,
            uptime=clock.uptime(),
            # LiteRT has every built-in operator.
            abilities=protocol.Abilities(
                memory_bytes=machine.free_memory_bytes(),
                sample_rate=self._capture.source.sample_rate,
                front_ends=frontend.get_supported_type_names(),
            ),
        )

    def _health(self) -> protocol.Health:
        return protocol.Health(
            microphone=self._capture.microphone,
            waiting_readings=self._outbox.waiting,
            dropped_windows=self._dropped_windows(),
            dropped_readings=self._outbox.losses.readings,
            **machine.vital_signs(self._state),
        )

    def _dropped_windows(self) -> int:
        return self._dropped_earlier + self._listener.dropped_windows
