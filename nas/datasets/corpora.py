"""From snapshots of datasets to what the engine trains on."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress

import numpy as np
from django.core.files.storage import default_storage

from nas.datasets.class_lists import ClassList, own_classes
from nas.datasets.models import (
    Clip,
    FrozenClip,
    Labelled,
    Snapshot,
    cache_folder,
    get_shared_cache_directory,
    stored_name,
)
from nas.engine.data.corpus import Corpus, CorpusClip
from nas.support.names import key
from sensors_agent.errors import InputError
from sensors_agent.frontend import Floats

Checkpoint = Callable[[], None]


def is_multi_label(dataset: Labelled, class_list: ClassList | None) -> bool:
    """Whether a clip may be none of the classes. With only one, a softmax could not say so."""
    return dataset.multi_label or class_list is not None or len(dataset.classes) == 1


def corpus_of(
    dataset: Snapshot, class_list: ClassList | None = None, checkpoint: Checkpoint = lambda: None
) -> Corpus:
    clips = dataset.clips
    corpus = Corpus(
        [_corpus_clip(dataset, clip) for clip in clips],
        targets_of(dataset, clips, class_list),
        is_multi_label(dataset, class_list),
        cache_folder(dataset.dataset_id),
        checkpoint,
    )
    corpus.shared_cache_directory = get_shared_cache_directory()
    corpus.is_synthetic = dataset.is_synthetic
    return corpus


def build_empty_corpus(class_count: int) -> Corpus:
    """Return a corpus with no clips, for a model that has no labelled audio to be tested on."""
    return Corpus([], np.zeros((0, class_count), np.float32), True, get_shared_cache_directory())


def pretraining_corpus(
    datasets: Sequence[Snapshot],
    local: Snapshot,
    class_list: ClassList | None,
    checkpoint: Checkpoint = lambda: None,
    background: Snapshot | None = None,
) -> Corpus:
    """Leaves out what `local` or `background` has too: any of that may be a test clip."""
    if class_list is None and len(datasets) > 1:
        class_list = own_classes(datasets)
    clips, targets = [], []
    for dataset in datasets:
        usable = dataset.clips
        for tested in filter(None, (local, background)):
            if not (usable := _apart_from(tested, usable)):
                raise InputError(
                    f"{dataset} cannot pretrain a model that is tested on {tested}, "
                    "which has all its recordings."
                )
        clips += [_corpus_clip(dataset, clip) for clip in usable]
        targets.append(targets_of(dataset, usable, class_list))
    multi_label = is_multi_label(datasets[0], class_list)
    corpus = Corpus(
        clips, np.concatenate(targets), multi_label, cache_folder(local.dataset_id), checkpoint
    )
    corpus.is_scored = False
    corpus.shared_cache_directory = get_shared_cache_directory()
    return corpus


def background_corpus(
    dataset: Snapshot, local: Snapshot, class_list: ClassList | None, checkpoint: Checkpoint
) -> Corpus:
    """Leaves out the files that `local` has too, and each clip that may hold one of the classes."""
    sounds = {clip.sound for clip in local.clips}
    apart = [clip for clip in dataset.clips if clip.sound not in sounds]
    targets = targets_of(dataset, apart, class_list or own_classes([local]))
    clips = [_corpus_clip(dataset, clip) for clip in compress(apart, find_negative_clips(targets))]
    if not clips:
        raise InputError(
            f"{dataset} cannot be a background: each of its clips is one of the classes, "
            f"or is in {local} too."
        )
    nothing = np.zeros((len(clips), targets.shape[1]), np.float32)
    corpus = Corpus(clips, nothing, True, cache_folder(local.dataset_id), checkpoint)
    corpus.is_synthetic = dataset.is_synthetic
    return corpus


def find_negative_clips(targets: Floats) -> np.ndarray:
    """Return a mask of the clips in which no class is present or uncertain."""
    # Unknown for every clip only means that this dataset does not label that class.
    uncertain = np.isnan(targets) & ~np.isnan(targets).all(axis=0)
    return np.asarray(~((targets == 1) | uncertain).any(axis=1))


def _apart_from(other: Snapshot, clips: Sequence[FrozenClip]) -> list[FrozenClip]:
    """Those that share no file, recording, group or sensor with it."""
    marks = {mark for clip in other.clips for mark in clip.marks}
    return [clip for clip in clips if not clip.marks & marks]


def targets_of(
    dataset: Labelled, clips: Sequence[Clip | FrozenClip], class_list: ClassList | None
) -> Floats:
    """1 for present, 0 for absent and NaN for unknown, as (clips, classes)."""
    labels = [*dataset.classes, *dataset.fine_labels]
    column = {label: index for index, label in enumerate(labels)}
    own = np.zeros((len(clips), len(labels)), np.float32)
    for row, clip in zip(own, clips, strict=True):
        row[[column[label] for label in clip.unknown if label in column]] = np.nan
        row[[column[label] for label in clip.labels]] = 1
    if class_list is None:
        return own[:, : len(dataset.classes)]

    keys = [key(label) for label in labels]

    def columns(*names: str) -> Floats:
        return own[:, np.isin(keys, [key(name) for name in names])]

    targets = np.zeros((len(clips), len(class_list)), np.float32)
    for target, mapped in zip(targets.T, class_list, strict=True):
        direct, broader = columns(mapped.name, *mapped.labels), columns(mapped.within)
        if direct.size:
            target[np.isnan(direct).any(axis=1)] = np.nan
        elif dataset.multi_label:  # a street recording may hold anything that nobody listened for
            target[:] = np.nan
        target[(broader == 0).any(axis=1)] = 0
        if not dataset.multi_label:  # a clip of one sound rules out all but its near relatives
            target[(columns(*mapped.perhaps) == 1).any(axis=1)] = np.nan
        target[(direct == 1).any(axis=1)] = 1
    return targets


def _corpus_clip(dataset: Snapshot, clip: FrozenClip) -> CorpusClip:
    stored = stored_name(dataset.dataset_id, clip.digest)
    return CorpusClip(clip.sound, clip.fold, clip.source, partial(default_storage.open, stored))
