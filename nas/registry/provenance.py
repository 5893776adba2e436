"""Which clips a model version trained on, and which it was tested on."""

from collections.abc import Iterable, Sequence

import msgspec
import numpy as np

from nas.datasets.class_lists import ClassList, MappedClass
from nas.datasets.corpora import background_corpus, corpus_of
from nas.datasets.models import FrozenClip, Snapshot
from nas.engine.data.folds import split_corpus
from nas.registry.models import ModelVersion


def get_class_list(model: ModelVersion) -> ClassList:
    """Return an entry for each of the model's classes, with the labels that training mapped."""
    stored = msgspec.convert(model.recipe.get("class_list") or [], ClassList)
    by_name = {entry.name: entry for entry in stored}
    return [by_name.get(name, MappedClass(name)) for name in model.manifest.labels]


def get_training_background(model: ModelVersion) -> Snapshot | None:
    digest = (model.recipe.get("background") or {}).get("sha256")
    return model.also_learnt_from.filter(sha256=digest).first()


def split_training_background(model: ModelVersion) -> tuple[set[str], set[str]]:
    """Return the sound hashes of the background's validation clips and of its test clips."""
    if not (model.snapshot and (snapshot := get_training_background(model))):
        return set(), set()
    class_list = get_class_list(model) if model.recipe.get("class_list") else None
    corpus = corpus_of(model.snapshot, class_list)
    corpus.background = background = background_corpus(
        snapshot, model.snapshot, class_list, lambda: None
    )
    split = split_corpus(corpus, model.test_fold).background
    assert split is not None
    validation, test = (
        {background.clips[i].digest for i in part} for part in (split.validation, split.test)
    )
    return validation, test


def list_training_clips(model: ModelVersion, with_calibration: bool = True) -> list[FrozenClip]:
    """Return the clips that set the weights and, if `with_calibration`, the thresholds."""
    validation, held_out = split_training_background(model)
    calibrated = set(model.recipe.get("calibration", {}).get("sounds", ()))
    if not with_calibration:
        held_out |= validation
    trained_digests = {
        source["sha256"]
        for source in (*model.recipe.get("pretraining", ()), model.recipe.get("background"))
        if source
    }
    clips = [
        clip
        for snapshot in model.also_learnt_from.all()
        for clip in snapshot.clips
        if (snapshot.sha256 in trained_digests and clip.sound not in held_out)
        or (with_calibration and clip.sound in calibrated)
    ]
    if model.snapshot:
        tested = {clip.sound for clip in model.snapshot.clips if clip.fold == model.test_fold}
        clips += [clip for clip in model.snapshot.clips if clip.sound not in tested]
    return clips


def find_overlap(
    training_clips: Iterable[FrozenClip], clips: Sequence[FrozenClip]
) -> tuple[np.ndarray, np.ndarray]:
    """Return masks of the `clips` that are training clips, and that also match by source."""
    training_clips = list(training_clips)
    copies = {mark for clip in training_clips for mark in (clip.digest, clip.sound)}
    marks = copies | {clip.source for clip in training_clips}
    return (
        np.array([bool(clip.marks & copies) for clip in clips], bool),
        np.array([bool(clip.marks & marks) for clip in clips], bool),
    )
