"""Puts clips into a dataset: settles their spelling, their copies and their folds."""

from collections import defaultdict
from collections.abc import Sequence

from nas.datasets.examining import NO_FOLD
from nas.datasets.layouts.listing import Kind, Listing
from nas.datasets.models import Clip, Dataset
from nas.engine.data.folds import assign_folds
from nas.support.names import key

MADE_HERE = "made here, keeping each recording, group or sensor in one"


def without_contradictions(clips: list[Clip], listing: Listing) -> list[Clip]:
    examples: dict[str, dict[tuple[str, ...], Clip]] = defaultdict(dict)
    for clip in clips:
        examples[clip.sound].setdefault(tuple(clip.labels), clip)
    kept = []
    for clip in clips:
        if other := next(
            (c for c in examples[clip.sound].values() if c.labels != clip.labels), None
        ):
            reason = f"It is the same sound as {other.file}, with another label."
            listing.report(clip.file, reason, Kind.CONFLICTING)
        else:
            kept.append(clip)
    return kept


def settle_folds(clips: Sequence[Clip], beside: Sequence[Clip] = ()) -> bool:
    """Keep the folds that clips came with, and make the rest. Returns whether there were any."""
    every = [*beside, *clips]
    has_folds = len({clip.fold for clip in every} - {NO_FOLD}) > 1
    placed = {clip.sound: clip for clip in every if has_folds and clip.fold != NO_FOLD}
    # A copy goes where its original does, even under another source.
    first = {clip.sound: clip for clip in reversed(every)} | placed
    given = [clip.fold if has_folds and clip.fold != NO_FOLD else None for clip in every]
    sources = [
        clip.source if fold is not None else first[clip.sound].source
        for clip, fold in zip(every, given, strict=True)
    ]
    made = assign_folds([clip.labels for clip in every], sources, given)
    for clip, fold in zip(clips, made[len(beside) :], strict=True):
        clip.fold = fold
    return has_folds


def join(dataset: Dataset, present: list[Clip], clips: list[Clip], listing: Listing) -> list[Clip]:
    """Those of `clips` that `present` lacks. The labels on both sides are made to mean the same."""
    ours = {name for clip in present for name in (*clip.labels, *clip.unknown)}
    spelling = {key(name): name for name in ours}
    for clip in clips:
        clip.labels, clip.unknown = (
            sorted({spelling.get(key(name), name) for name in names})
            for names in (clip.labels, clip.unknown)
        )
    theirs = {name for clip in clips for name in (*clip.labels, *clip.unknown)}
    their_fine = {spelling.get(key(name), name) for name in listing.fine_labels}
    # A clip of one sound rules out the others. A street recording may hold what nobody asked about.
    if dataset.multi_label:
        _leave_open(present, theirs - ours)
    if is_multi_label(clips, their_fine):
        _leave_open(clips, ours - theirs)
    dataset.fine_labels = sorted({*dataset.fine_labels, *(their_fine - ours)})
    dataset.layouts = list(dict.fromkeys([*dataset.layouts, *listing.layouts]))
    known = {clip.sound: clip for clip in present}
    for clip in clips:
        if twin := known.get(clip.sound):
            listing.report(clip.file, f"It is there already, as {twin.file}.", Kind.CONFLICTING)
    return [clip for clip in clips if clip.sound not in known]


def is_multi_label(clips: Sequence[Clip], fine_labels: set[str]) -> bool:
    return any(
        len(set(clip.labels) - fine_labels) != 1 or set(clip.unknown) - fine_labels
        for clip in clips
    )


def _leave_open(clips: list[Clip], labels: set[str]) -> None:
    for clip in clips:
        clip.unknown = sorted({*clip.unknown, *labels})
