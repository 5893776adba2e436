"""Each clip is decoded once, to prove that it can be, and to see what is wrong with it."""

import hashlib
from dataclasses import dataclass
from typing import IO

import numpy as np

from nas.datasets.layouts.listing import Entry
from nas.datasets.models import Clip
from nas.engine.audio.decoding import iter_native_blocks
from nas.support.names import MAX_NAME_CHARS
from sensors_agent.errors import InputError

MIN_CLIP_SECONDS, MAX_CLIP_SECONDS = 0.02, 3600
SILENT_SWING = 2e-4  # a few steps of 16 bits
FULL_SCALE, CLIPPED_SHARE = 0.999, 0.01
NO_FOLD = -1  # until it is given one


@dataclass(frozen=True)
class Examined:
    clip: Clip
    content: IO[bytes]


def examine(entry: Entry) -> tuple[Entry, Examined | InputError]:
    try:
        content = entry.file.copy()
        return entry, Examined(_clip(entry, content), content)
    except InputError as error:
        return entry, error


def _clip(entry: Entry, content: IO[bytes]) -> Clip:
    if not entry.file.size:
        raise InputError("It is empty.")
    digest, sound = hashlib.file_digest(content, "sha256").hexdigest(), hashlib.sha256()  # type: ignore[call-overload]
    content.seek(0)
    seconds = clipped_seconds = swing = 0.0
    for block, rate in iter_native_blocks(content, MAX_CLIP_SECONDS):
        sound.update(block.data)
        seconds += len(block) / rate
        low, high = float(block.min()), float(block.max())
        swing = max(swing, high - low)
        if max(high, -low) >= FULL_SCALE:
            clipped_seconds += np.count_nonzero(np.abs(block) >= FULL_SCALE) / rate
    if seconds < MIN_CLIP_SECONDS:
        raise InputError(f"It holds only {seconds * 1000:.1f} ms of sound. Was it cut short?")
    is_clipped = clipped_seconds >= CLIPPED_SHARE * seconds
    identity = sound.hexdigest()[:32]
    return Clip(
        file=str(entry.file.path),
        digest=digest,
        sound=identity,
        labels=list(entry.labels),
        unknown=list(entry.unknown),
        fold=NO_FOLD if entry.fold is None else entry.fold,
        source=_shortened(entry.source) or f"sound:{identity}",  # copies then share a fold
        seconds=seconds,
        fault=Clip.Fault.SILENT
        if swing < SILENT_SWING
        else Clip.Fault.CLIPPED
        if is_clipped
        else "",
    )


def _shortened(source: str) -> str:
    """Two long paths may differ only at their ends."""
    if len(source) <= MAX_NAME_CHARS:
        return source
    return f"{source[: MAX_NAME_CHARS - 17]}…{hashlib.sha256(source.encode()).hexdigest()[:16]}"
