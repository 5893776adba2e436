"""Labels for stretches of long recordings."""

import re
from collections import defaultdict
from dataclasses import replace

from nas.datasets.layouts.listing import Entry, Listing
from nas.engine.data.folds import FOLDS
from sensors_agent.errors import InputError

POINT_SECONDS = 1  # around a label that has no length
_TIME = re.compile(
    r"(?:(?:(\d{1,3}):)?(\d{1,4}):)?(\d{1,9}(?:[.,]\d*)?|[.,]\d+|\d(?:[.,]\d+)?[eE][+-]?0?\d) ?s?"
)


def seconds(cell: str) -> float:
    if not (found := _TIME.fullmatch(cell.strip())):
        raise InputError(f"{cell!r} is not a time, such as 12.5 or 1:02.5.")
    hours, minutes, rest = (float(part.replace(",", ".")) for part in found.groups("0"))
    return 3600 * hours + 60 * minutes + rest


def between(start: str, end: str) -> tuple[float, float]:
    first, last = seconds(start), seconds(end)
    if last < first:
        raise InputError(f"It ends at {end}, before it starts at {start}.")
    if last == first:
        return max(0, first - POINT_SECONDS / 2), first + POINT_SECONDS / 2
    return first, last


def settle(listing: Listing) -> None:
    """Give stretches the labels of those that they overlap, and their recording as a source."""
    by_file = defaultdict(list)
    for entry in listing.entries:
        by_file[entry.file].append(entry)
    listing.entries = []
    for file, entries in by_file.items():
        if not entries[0].span:
            listing.entries += entries
            continue
        found = _with_overlaps(entries)
        sources = _parts(found) if len(by_file) == 1 else [""] * len(found)
        listing.entries += [
            replace(entry, source=entry.source or f"recording:{file.path}{part}")
            for entry, part in zip(found, sources, strict=True)
        ]


def _with_overlaps(entries: list[Entry]) -> list[Entry]:
    """In order of time. Two share their labels when half of the shorter lies in the other."""
    own: dict[tuple[float, float], set[str]] = defaultdict(set)
    first: dict[tuple[float, float], Entry] = {}
    for entry in entries:
        assert entry.span
        own[entry.span].update(entry.labels)
        first.setdefault(entry.span, entry)
    heard = {span: set(labels) for span, labels in own.items()}
    unfinished: list[tuple[float, float]] = []
    for span in sorted(own):
        start, end = span
        unfinished = [other for other in unfinished if other[1] > start]
        for other in unfinished:
            if 2 * (min(end, other[1]) - start) >= min(end - start, other[1] - other[0]):
                heard[span] |= own[other]
                heard[other] |= own[span]
        unfinished.append(span)
    return [replace(first[span], labels=tuple(sorted(heard[span]))) for span in sorted(own)]


def _parts(entries: list[Entry]) -> list[str]:
    """A lone recording is held out a fifth at a time, parted where no stretch goes on."""
    parts, part, busy_until = [], 0, 0.0
    for number, entry in enumerate(entries):
        assert entry.span
        if entry.span[0] >= busy_until:
            part = FOLDS * number // len(entries)
        busy_until = max(busy_until, entry.span[1])
        parts.append(f", part {part + 1}")
    return parts
