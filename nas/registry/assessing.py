"""Scoring a model version on any dataset."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from nas.datasets.class_lists import ClassList
from nas.datasets.corpora import corpus_of, find_negative_clips
from nas.datasets.models import Dataset
from nas.engine.data.corpus import Corpus, Indices
from nas.engine.evaluation import metrics
from nas.engine.evaluation.detection import NegativeSource, count_detections
from nas.engine.evaluation.scoring import Scorer
from nas.registry import provenance
from nas.registry.models import Assessment, ModelVersion
from nas.support.jobs import State
from nas.support.names import key
from sensors_agent.errors import InputError
from sensors_agent.manifest import Manifest

BATCH_CLIPS = 40  # between progress reports

OnProgress = Callable[[float], None]


def new_assessment(
    model: ModelVersion, dataset: Dataset, classes: Mapping[str, Sequence[str]] | None = None
) -> Assessment:
    """Classes go by name. `classes` adds the dataset's labels for those that it calls otherwise."""
    model.check_exists()
    snapshot, labels = dataset.snapshot(), model.manifest.labels
    added = {key(name): tuple(found) for name, found in (classes or {}).items()}
    if odd := [name for name in classes or () if key(name) not in map(key, labels)]:
        raise InputError(f"{model} has no class {odd[0]!r}.")
    theirs = {key(name) for name in (*snapshot.classes, *snapshot.fine_labels)}
    if odd := [name for found in added.values() for name in found if key(name) not in theirs]:
        raise InputError(f"{dataset} has no label {odd[0]!r}.")
    class_list = [
        msgspec.structs.replace(entry, labels=entry.labels + added.get(key(entry.name), ()))
        for entry in provenance.get_class_list(model)
    ]
    return model.assessments.create(
        snapshot=snapshot, class_list_data=msgspec.to_builtins(class_list)
    )


def run_assessment(pk: int, on_progress: OnProgress = lambda share: None) -> None:
    Assessment.run_if_unclaimed(pk, lambda assessment: _assess(assessment, on_progress))


def _assess(assessment: Assessment, on_progress: OnProgress) -> None:
    model, snapshot, manifest = assessment.model, assessment.snapshot, assessment.manifest
    if snapshot is None or snapshot.dataset_id is None:
        raise InputError("The dataset was deleted.")
    class_list = msgspec.convert(assessment.class_list_data, ClassList)
    corpus = corpus_of(snapshot, class_list, assessment.checkpoint)
    corpus.multi_label = manifest.multi_label
    is_labelled = model.find_labelled_clips(corpus.targets)
    is_negative = find_negative_clips(corpus.targets)
    if not manifest.multi_label:
        corpus.targets[is_labelled] = np.nan_to_num(corpus.targets[is_labelled])
    if not (manifest.multi_label and is_labelled.any()):
        corpus.targets[is_negative] = 0
    clips = np.flatnonzero(is_labelled | is_negative)
    if not len(clips):
        raise InputError(f"No clip of {snapshot} has exactly one class of {model}, or none.")
    scorer = Scorer(model.load_classifier(), manifest.gate, corpus)
    for number, batch in enumerate(batches := np.array_split(clips, -(-len(clips) // BATCH_CLIPS))):
        assessment.record(progress=number / len(batches))
        on_progress(assessment.progress)
        scorer.score_clips(batch)  # the scorer caches each clip's result
    is_seen, is_related = provenance.find_overlap(
        provenance.list_training_clips(model), snapshot.clips
    )
    windows = scorer.score_windows(clips[~is_related[clips]])
    source: NegativeSource = (
        "dataset" if manifest.multi_label and is_labelled.any() else "background"
    )
    if snapshot.is_synthetic:
        source = "generated"
    result = count_detections(windows, windows, source, manifest.thresholds, manifest.multi_label)
    labelled = np.flatnonzero(is_labelled)
    assessment.record(
        state=State.DONE,
        progress=1,
        detection_data=msgspec.to_builtins(result),
        seen_clips=int(is_seen[labelled].sum()),
        related_clips=int((is_related & ~is_seen)[labelled].sum()),
        **_compute_scores(scorer, corpus, labelled, ~is_related[labelled], manifest),
    )


def _compute_scores(
    scorer: Scorer, corpus: Corpus, clips: Indices, is_unseen: np.ndarray, manifest: Manifest
) -> dict[str, Any]:
    """Return the Assessment fields for the labelled `clips`; with no such clips, none."""
    if not len(clips):
        return {}
    scores, targets = scorer.score_clips(clips)[0], corpus.targets[clips]
    thresholds = manifest.thresholds if manifest.multi_label else None
    evaluation = metrics.evaluate_scores(scores, targets, thresholds)
    unseen = metrics.evaluate_scores(scores[is_unseen], targets[is_unseen], thresholds)
    mistakes = metrics.find_misclassifications(clips, scores, targets, thresholds)
    return {
        "score": evaluation.score,
        "average_precision": metrics.compute_average_precision(scores, targets),
        "evaluation_data": msgspec.to_builtins(evaluation),
        "mistakes_data": msgspec.to_builtins(mistakes),
        "unseen_score": unseen.score if unseen.clips else None,
    }
