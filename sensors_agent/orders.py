"""Carries out what the server asks: switch models, run one in shadow, or measure one.

A download that breaks off raises OSError, which ends the connection. The server then asks again.
"""

import asyncio
import logging
import sys
from pathlib import Path
from subprocess import PIPE

import msgspec

from sensors_agent import protocol
from sensors_agent.enrolment import Identity
from sensors_agent.errors import InputError
from sensors_agent.listener import Listener
from sensors_agent.ready import ReadyModel
from sensors_agent.shadow import Shadow
from sensors_agent.slots import Slots

BENCHMARK_SECONDS = 240

log = logging.getLogger(__name__)


class Orders:
    def __init__(self, identity: Identity, slots: Slots, listener: Listener) -> None:
        self._identity, self._slots, self._listener = identity, slots, listener
        self._dropped_before_shadow = 0

    async def install(self, order: protocol.Assign) -> protocol.Report:
        try:
            self._slots.refuse_if_abandoned(order.model)
            if order.shadow:
                self.end_shadow()
            self._slots.note_trying(order.model)
            model, content = await asyncio.to_thread(self._prepare, order)
            if order.shadow:
                self._listener.shadow = Shadow(order.delivery, model)
                self._dropped_before_shadow = self._listener.dropped_windows
            else:
                self._slots.switch(order.model, content)
                self._listener.model = model
        except InputError as error:
            log.error("Refused model %d. %s", order.model, error)
            return protocol.Report(order.delivery, "failed", protocol.reason_for(error))
        finally:
            shadow = self._listener.shadow
            self._slots.note_trying(shadow.model.manifest.model if shadow else None)
        what = "Shadowing with" if order.shadow else "Switched to"
        log.info("%s %s (%.1f ms per window).", what, model.manifest.name, model.latency_ms)
        return protocol.Report(order.delivery, "done", latency_ms=model.latency_ms)

    def end_shadow(self) -> None:
        self._listener.shadow = None
        self._slots.note_trying(None)

    def shadow_news(self) -> protocol.Comparison | protocol.Report | None:
        """A shadow gives way as soon as it costs the active model a window."""
        if (shadow := self._listener.shadow) is None:
            return None
        if self._listener.dropped_windows == self._dropped_before_shadow:
            return shadow.comparison()
        self.end_shadow()
        return protocol.Report(shadow.delivery, "failed", "The two models fell behind together.")

    async def measure(self, order: protocol.Measure) -> protocol.Measured:
        try:
            content = await asyncio.to_thread(self._identity.request, order.path)
            return protocol.Measured(order.benchmark, await self._benchmark(content))
        except InputError as error:
            return protocol.Measured(order.benchmark, reason=protocol.reason_for(error))

    def _prepare(self, order: protocol.Assign) -> tuple[ReadyModel, bytes | None]:
        content, model = None, self._slots.stored(order.model)
        if model is None:
            content = self._identity.request(order.path)
            model = ReadyModel.from_bundle(content, self._identity.public_key)
        if model.manifest.model != order.model:
            raise InputError(f"The bundle holds {model.manifest.name}, not the assigned model.")
        # A shadow runs once for each window of the active model.
        active = self._listener.model if order.shadow else None
        needed_ms = model.latency_ms + (active.latency_ms if active else 0)
        allowed_ms = (active or model).seconds * 1000
        if needed_ms > allowed_ms:
            raise InputError(
                f"{needed_ms:.0f} ms for {allowed_ms:.0f} ms of audio is slower than real time."
            )
        return model, content

    async def _benchmark(self, content: bytes) -> protocol.Figures:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "sensors_agent.benchmark", self._identity.public_key.hex()),
            cwd=Path(__file__).parents[1],
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
        )
        try:
            output, errors = await asyncio.wait_for(process.communicate(content), BENCHMARK_SECONDS)
        except TimeoutError:
            raise InputError(f"It had not finished after {BENCHMARK_SECONDS} s.") from None
        finally:
            if process.returncode is None:
                process.kill()
        if process.returncode == 1:
            raise InputError(errors.decode(errors="replace").strip().rpartition("\n")[2])
        if process.returncode:
            raise InputError(f"It crashed the benchmark's process (status {process.returncode}).")
        return msgspec.json.decode(output, type=protocol.Figures)
