"""Cuts labelled stretches out of long recordings, in one pass and in little memory."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

import soundfile

from nas.datasets.layouts.listing import Entry, Kind, Listing
from nas.datasets.trees import File, scratch_file
from nas.engine.audio.decoding import iter_native_blocks
from sensors_agent.errors import InputError
from sensors_agent.frontend import Floats

MAX_AT_ONCE = 200  # stretches that overlap


def as_clips(listing: Listing) -> Iterator[Entry]:
    """Its entries, each with a file that holds just its clip."""
    for recording, group in groupby(listing.entries, key=lambda entry: entry.file):
        waiting = deque(group)
        if not waiting[0].span:
            yield from waiting
            continue
        try:
            yield from _cut(recording, waiting)
        except InputError as error:
            listing.report(recording.path, error, Kind.UNREADABLE)
        else:
            for entry in waiting:
                reason = f"It ends before the label at {_bounds(entry)[0]:,g} s."
                listing.report(recording.path, reason, Kind.MISSING)


def _cut(recording: File, waiting: deque[Entry]) -> Iterator[Entry]:
    """`waiting` is in order of time. What the recording never reaches stays in it."""
    cuts: list[_Cut] = []
    position = 0
    with recording.copy() as content:
        for block, rate in iter_native_blocks(content):
            while waiting and round(_bounds(waiting[0])[0] * rate) < position + len(block):
                cuts.append(_Cut(waiting.popleft(), rate))
            for cut in cuts:
                cut.take(block, position)
            position += len(block)
            yield from (cut.finished() for cut in cuts if cut.end <= position)
            cuts = [cut for cut in cuts if cut.end > position]
            if len(cuts) > MAX_AT_ONCE:
                raise InputError(f"More than {MAX_AT_ONCE} of its labels overlap.")
            if not (cuts or waiting):
                break
    yield from (cut.finished() for cut in cuts)


class _Cut:
    def __init__(self, entry: Entry, rate: int) -> None:
        self._entry, self._content = entry, scratch_file()
        self._start, self.end = (round(seconds * rate) for seconds in _bounds(entry))
        self._writer = soundfile.SoundFile(self._content, "w", rate, 1, "PCM_24", format="WAV")

    def take(self, block: Floats, position: int) -> None:
        self._writer.write(block[max(0, self._start - position) : self.end - position].clip(-1, 1))

    def finished(self) -> Entry:
        self._writer.close()
        size, path = self._content.seek(0, 2), self._entry.file.path
        self._content.seek(0)
        name = "{} {:.2f}-{:.2f} s.wav".format(path.stem, *_bounds(self._entry))
        return replace(self._entry, file=File(path.with_name(name), size, lambda: self._content))


def _bounds(entry: Entry) -> tuple[float, float]:
    assert entry.span
    return entry.span
