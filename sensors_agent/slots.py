"""Two model slots, and the way back from a model that crashes the agent."""

import contextlib
import logging
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct, field

from sensors_agent import clock
from sensors_agent.errors import InputError
from sensors_agent.files import write_atomically
from sensors_agent.ready import ReadyModel
from sensors_agent.record import Record

MAX_CRASHES = 3

log = logging.getLogger(__name__)


class _Slot(Struct):
    model: int | None = None
    good: bool = False  # it has classified live audio for a while


class _Notes(Struct):
    slots: tuple[_Slot, _Slot] = field(default_factory=lambda: (_Slot(), _Slot()))
    current: Annotated[int, Meta(ge=0, le=1)] = 0
    # Runs that have not ended cleanly, this one included. A power cut is not the model's fault, so
    # they count only within one boot of the system.
    strikes: int = 0
    clock: int = 0
    trying: int | None = None  # a model that is in memory beside the current one
    abandoned: int | None = None  # until the server has been told


class Slots:
    def __init__(self, state: Path, public_key: bytes) -> None:
        self._public_key = public_key
        self._paths = (state / "slot-a.bundle", state / "slot-b.bundle")
        self._record = Record(state / "slots.json", _Notes)
        self._notes = self._record.values
        for draft in state.glob(".slot-*"):  # left by a power cut
            with contextlib.suppress(OSError):
                draft.unlink()

    def resume(self) -> ReadyModel | None:
        """At start-up: the current model if it can be trusted, or else the other."""
        notes = self._notes
        if notes.clock != clock.CLOCK:
            notes.clock, notes.strikes = clock.CLOCK, 0
        if notes.strikes >= MAX_CRASHES:
            self._abandon_the_suspect()
        notes.strikes += 1
        notes.trying = None
        first = notes.current
        for index in (first, 1 - first):
            notes.current = index
            self._record.save()  # first, because loading may be what crashes
            if model := self._load(index):
                self._record.save()
                return model
        notes.current = first
        self._record.save()
        return None

    def stored(self, model: int) -> ReadyModel | None:
        """Going back to a model that a slot holds needs no download, and no free space."""
        held = (index for index, slot in enumerate(self._notes.slots) if slot.model == model)
        loaded = filter(None, map(self._load, held))
        return next((found for found in loaded if found.manifest.model == model), None)

    def switch(self, model: int, content: bytes | None) -> None:
        """`content` is None for a stored model. A power cut leaves the old model or the new."""
        notes, before = self._notes, self._notes.current
        if content is None:
            index = [slot.model for slot in notes.slots].index(model)
        else:
            # A model that has not proved itself never takes the place of the last good one.
            spare_is_better = notes.slots[1 - before].good and not notes.slots[before].good
            index = before if spare_is_better and self._load(1 - before) else 1 - before
            try:
                write_atomically(self._paths[index], content)
            except OSError as error:
                raise InputError(f"Cannot store the bundle: {error.strerror}.") from error
            notes.slots[index].model, notes.slots[index].good = model, False
        notes.current, notes.strikes = index, 1
        if not self._record.save() and content is not None:
            notes.current = before
            raise InputError("Cannot record the switch: the disk is failing or read-only.")

    def note_trying(self, model: int | None) -> None:
        self._notes.trying = model
        self._record.save()

    def note_good(self, model: int) -> None:
        for slot in self._notes.slots:
            slot.good |= slot.model == model
        self._record.save()

    def note_stable(self) -> None:
        self._notes.strikes = 1
        self._record.save()

    def note_clean_stop(self) -> None:
        self._notes.strikes = 0
        self._record.save()

    def refuse_if_abandoned(self, model: int) -> None:
        """Only once: a server that then asks again has been told to retry."""
        if self._notes.abandoned == model:
            self._notes.abandoned = None
            self._record.save()
            raise InputError(f"The agent crashed {MAX_CRASHES} times with it, and abandoned it.")

    def _abandon_the_suspect(self) -> None:
        notes, slot = self._notes, self._notes.slots[self._notes.current]
        notes.strikes = 0
        if notes.trying is not None:
            notes.abandoned = notes.trying
        # With nothing to go back to, a model that has worked is better than none.
        elif slot.model is not None and (self._load(1 - notes.current) or not slot.good):
            notes.abandoned, slot.model, slot.good = slot.model, None, False
            with contextlib.suppress(OSError):
                self._paths[notes.current].unlink()
            notes.current = 1 - notes.current
        else:
            return
        log.error("Abandoned model %d after %d crashes.", notes.abandoned, MAX_CRASHES)

    def _load(self, index: int) -> ReadyModel | None:
        slot = self._notes.slots[index]
        try:
            model = ReadyModel.from_bundle(self._paths[index].read_bytes(), self._public_key)
        except FileNotFoundError:
            pass
        except (InputError, OSError) as error:
            log.warning("Not using %s. %s", self._paths[index].name, error)
        else:
            if slot.model != model.manifest.model:  # the power failed before that was noted
                slot.model, slot.good = model.manifest.model, False
            return model
        slot.model, slot.good = None, False
        return None
