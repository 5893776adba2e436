"""Splitting clips so that no source recording, or sensor, is on both sides."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nas.engine.data.corpus import Corpus, Indices
from sensors_agent.errors import InputError

FOLDS = 5
MAX_CALIBRATION_CLIPS = 200
_ANY_CLIP = object()


@dataclass(frozen=True)
class Split:
    training: Indices
    validation: Indices  # for thresholds, and for choosing between architectures
    test: Indices
    background: Split | None = None  # of the corpus's background

    def exclude_from_test(self, other: Split) -> Split:
        """Return this split without the test clips that are validation clips of `other`."""
        background = self.background
        if background and other.background:
            background = background.exclude_from_test(other.background)
        return replace(self, test=np.setdiff1d(self.test, other.validation), background=background)

    def drop_test(self) -> Split:
        return replace(self, test=self.test[:0])


def split_corpus(corpus: Corpus, test_fold: int | None, validate: bool = False) -> Split:
    """With `validate`, a fifth of the training clips go to validation. A background's always do."""
    is_test, background = corpus.folds == test_fold, corpus.background
    if background is None:
        return _split_clips(corpus, is_test, validate)
    own, theirs = np.unique(corpus.folds).tolist(), np.unique(background.folds).tolist()
    paired = None if test_fold is None else theirs[own.index(test_fold) % len(theirs)]
    # A recording or sensor that is in both datasets goes to the same side in both.
    sides = {clip.source: tested for clip, tested in zip(corpus.clips, is_test, strict=True)}
    theirs_is_test = [sides.get(clip.source, clip.fold == paired) for clip in background.clips]
    try:
        others = _split_clips(background, np.array(theirs_is_test), validate=True)
    except InputError as error:
        raise InputError(f"The background has too few recordings. {error}") from error
    return replace(_split_clips(corpus, is_test, validate), background=others)


def add_calibration_clips(corpus: Corpus, split: Split) -> Split:
    """Return `split` with validation clips for its thresholds, if it has none and can spare any."""
    if len(split.validation) or len({corpus.clips[clip].source for clip in split.training}) < 2:
        return split
    training, validation = _hold_out_part(corpus, split.training)
    # Thresholds need fewer clips than a choice of architecture, so the rest go back to training.
    while not corpus.multi_label and len(validation) > MAX_CALIBRATION_CLIPS:
        parts = assign_clip_folds(corpus, validation)
        is_returned = parts == parts.max()
        if is_returned.all():
            break
        training = np.union1d(training, validation[is_returned])
        validation = validation[~is_returned]
    return replace(split, training=training, validation=validation)


def _split_clips(corpus: Corpus, is_test: np.ndarray, validate: bool) -> Split:
    test = np.flatnonzero(is_test)
    # Folds that came with a dataset can hold copies of one another's files.
    tested = {corpus.clips[clip].digest for clip in test.tolist()}
    rest = np.flatnonzero([clip.digest not in tested for clip in corpus.clips])
    if not len(rest):
        raise InputError("Every clip is in the test fold, or is a copy of one that is.")
    if not validate:
        return Split(rest, rest[:0], test)
    return Split(*_hold_out_part(corpus, rest), test)


def _hold_out_part(corpus: Corpus, clips: Indices) -> tuple[Indices, Indices]:
    """Return the training clips and about a fifth of `clips` for validation."""
    present = corpus.targets[clips] == 1
    parts = assign_clip_folds(corpus, clips)

    def rank_validation_part(part: int) -> tuple[int, float]:
        """Groups can be very uneven. Leave every class something to learn from, then be a fifth."""
        return -present[parts != part].any(axis=0).sum(), abs((parts == part).mean() - 1 / FOLDS)

    is_validation = parts == min(np.unique(parts).tolist(), key=rank_validation_part)
    if is_validation.all():
        raise InputError("Validation needs at least two recordings or groups outside a test fold.")
    return clips[~is_validation], clips[is_validation]


def assign_clip_folds(corpus: Corpus, clips: Indices) -> np.ndarray:
    """Return a new fold number for each of `clips`, keeping each source in one fold."""
    labels = [np.flatnonzero(row == 1).tolist() for row in corpus.targets[clips]]
    return np.array(assign_folds(labels, [corpus.clips[clip].source for clip in clips.tolist()]))


def assign_folds(
    labels: Sequence[Collection[Hashable]],
    sources: Sequence[str],
    given: Sequence[int | None] = (),
) -> list[int]:
    """Up to five folds, numbered from 1, with each class spread as evenly as its sources allow.

    Clips with a `given` fold keep it. The rest then join those folds, and their own source's.
    """
    # With one label each, even classes make even folds. Otherwise size must be balanced too.
    extra = [] if all(len(clip) == 1 for clip in labels) else [_ANY_CLIP]
    groups: dict[str, Counter[Hashable]] = defaultdict(Counter)
    totals: Counter[Hashable] = Counter()
    for clip, source in zip(labels, sources, strict=True):
        groups[source].update([*clip, *extra])
        totals.update([*clip, *extra])
    given = given or [None] * len(sources)
    chosen = {s: fold for s, fold in zip(sources, given, strict=True) if fold is not None}
    numbers = sorted(set(chosen.values())) or range(1, min(FOLDS, len(groups)) + 1)
    folds: dict[int, Counter[Hashable]] = {number: Counter() for number in numbers}
    for source, fold in chosen.items():
        folds[fold].update(groups[source])

    def get_assignment_order(source: str) -> tuple[int, bytes]:
        # Large groups first, while there is room to even them out. The hash shuffles repeatably.
        return -groups[source].total(), hashlib.sha256(source.encode()).digest()

    def compute_imbalance(group: Counter[Hashable], fold: Counter[Hashable]) -> tuple[float, int]:
        shared = sum(count * fold[label] / totals[label] ** 2 for label, count in group.items())
        return shared, fold.total()

    for source in sorted(groups.keys() - chosen, key=get_assignment_order):
        costs = {number: compute_imbalance(groups[source], fold) for number, fold in folds.items()}
        chosen[source] = min(costs, key=costs.__getitem__)
        folds[chosen[source]].update(groups[source])
    return [chosen[s] if fold is None else fold for s, fold in zip(sources, given, strict=True)]
