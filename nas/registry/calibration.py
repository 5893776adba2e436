"""Sets a model's thresholds from a false-alarm budget or by hand, as a new version."""

import math
import re
from collections.abc import Mapping

import msgspec
import numpy as np
from django.db import transaction

from nas.datasets.corpora import build_empty_corpus, corpus_of, find_negative_clips
from nas.datasets.models import Dataset, Snapshot
from nas.engine.data import folds
from nas.engine.data.corpus import Corpus, Indices
from nas.engine.data.folds import Split
from nas.engine.evaluation import calibration, detection
from nas.engine.evaluation.evaluator import ModelEvaluator
from nas.registry import provenance
from nas.registry.models import CalibrationJob, ModelVersion
from nas.registry.publishing import next_name, sign_bundle, store_test_results
from nas.support.downloads import OnProgress
from nas.support.jobs import State
from nas.support.names import key
from sensors_agent.errors import InputError
from sensors_agent.manifest import SCORE_STEPS

# Of a background's five parts, these measure the false alarms and the others set the thresholds.
MEASURED_PARTS = (2, 4)
_COPIED_FIELDS = (
    "synthetic", "imported_from", "number_type", "architecture_data", "costs_data", "snapshot_id",
    "test_fold",
)  # fmt: skip
# A single-label model's accuracy does not depend on its thresholds.
_ACCURACY_FIELDS = (
    "score", "float_score", "evaluation_data", "mistakes_data", "fold_results", "robustness"
)  # fmt: skip


def create_calibration_job(
    model: ModelVersion,
    background: Dataset | None = None,
    false_alarms_per_hour: float | None = None,
    thresholds: Mapping[str, float] | None = None,
    test_dataset: Dataset | None = None,
) -> CalibrationJob:
    """Validate the request and queue it. With only `thresholds`, other classes keep theirs."""
    model.check_exists()
    if false_alarms_per_hour is None and not thresholds:
        false_alarms_per_hour = calibration.DEFAULT_FALSE_ALARMS_PER_HOUR
    if false_alarms_per_hour is not None and not 0 <= false_alarms_per_hour < math.inf:
        raise InputError(f"False alarms per hour must be 0 or more, not {false_alarms_per_hour}.")
    snapshot = background.snapshot() if background else _find_previous_background(model)
    if false_alarms_per_hour is not None and snapshot is None:
        raise InputError(
            f"A false-alarm budget needs a background dataset, and {model} has none. "
            "Give recordings of the sites, or set thresholds by hand."
        )
    job = CalibrationJob(
        model=model,
        background_id=snapshot.pk if snapshot else None,
        test_snapshot_id=test_dataset.snapshot().pk if test_dataset else None,
        false_alarms_per_hour=false_alarms_per_hour,
        thresholds=_validate_thresholds(model, thresholds or {}),
    )
    _select_audio(job)  # refuses unusable datasets before the job is queued
    job.save()
    return job


def run_calibration_job(pk: int, on_progress: OnProgress = lambda title, share: None) -> None:
    CalibrationJob.run_if_unclaimed(pk, lambda job: _calibrate_model(job, on_progress))


def _find_previous_background(model: ModelVersion) -> Snapshot | None:
    summary = model.recipe.get("calibration", {}).get("background") or model.recipe.get(
        "background"
    )
    snapshots = model.also_learnt_from.exclude(dataset=None)
    return snapshots.filter(sha256=summary["sha256"]).first() if summary else None


def _validate_thresholds(model: ModelVersion, thresholds: Mapping[str, float]) -> dict[str, float]:
    labels, validated = {key(label): label for label in model.manifest.labels}, {}
    lowest, highest = (
        round(score * SCORE_STEPS) / SCORE_STEPS for score in model.graph.score_range
    )
    for name, threshold in thresholds.items():
        if (label := labels.get(key(name))) is None:
            listed = ", ".join(model.manifest.labels[:20])
            raise InputError(f"{model} has no class {name!r}. Its classes include {listed}.")
        if label in validated:
            raise InputError(f"The threshold of {label} is given twice.")
        if not lowest < threshold <= highest:
            raise InputError(
                f"The threshold of {label} is {threshold:g}. The scores of {model} require a "
                f"threshold above {lowest:.3f} and at most {highest:.3f}."
            )
        validated[label] = threshold
    return validated


def _load_snapshot(pk: int | None) -> Snapshot | None:
    snapshot = Snapshot.objects.filter(pk=pk or 0).exclude(dataset=None).first()
    if pk and snapshot is None:
        raise InputError("A dataset of this calibration was deleted.")
    return snapshot


def _select_audio(job: CalibrationJob) -> tuple[Corpus, Split]:
    """Return the labelled test clips with the background, neither of which the model trained on."""
    model, class_list = job.model, provenance.get_class_list(job.model)
    training_clips = provenance.list_training_clips(model, with_calibration=False)
    none = np.empty(0, int)
    snapshot = _load_snapshot(job.test_snapshot_id)
    if snapshot:
        corpus = corpus_of(snapshot, class_list, job.checkpoint)
        is_new = ~provenance.find_overlap(training_clips, snapshot.clips)[1]
        test = np.flatnonzero(is_new & model.find_labelled_clips(corpus.targets))
        if not len(test):
            raise InputError(
                f"{snapshot} has no clip of a class of {model} that it did not train on."
            )
    elif (snapshot := model.snapshot) and snapshot.dataset_id and model.test_fold is not None:
        corpus = corpus_of(snapshot, class_list, job.checkpoint)
        test = np.flatnonzero(corpus.folds == model.test_fold)
    else:
        corpus, test = build_empty_corpus(len(class_list)), none
    corpus.multi_label = model.manifest.multi_label
    background_split = None
    if background := _load_snapshot(job.background_id):
        corpus.background = corpus_of(background, class_list, job.checkpoint)
        is_negative = find_negative_clips(corpus.background.targets)
        corpus.background.targets = np.zeros_like(corpus.background.targets)
        is_new = ~provenance.find_overlap(training_clips, background.clips)[0]
        tested = {corpus.clips[clip].source for clip in test.tolist()}
        clips = np.flatnonzero(is_negative & is_new)
        background_split = _split_background(job, background, clips, tested)
        if not len(background_split.test):
            corpus.background = background_split = None
    return corpus, Split(none, none, test, background_split)


def _split_background(
    job: CalibrationJob, background: Snapshot, clips: Indices, tested_sources: set[str]
) -> Split:
    """Return `clips` as validation clips for the budget, and test clips from other sources."""
    sounds = [background.clips[clip].sound for clip in clips]
    if job.false_alarms_per_hour is None:
        # Thresholds that are kept may have been set on some of these clips.
        calibrated = {clip.sound for clip in provenance.list_training_clips(job.model)}
        return Split(
            clips[:0],
            clips[:0],
            clips[np.array([sound not in calibrated for sound in sounds], bool)],
        )
    if len(set(sounds)) < 2:
        raise InputError(
            f"{background} needs at least two clips that contain no class of {job.model} and "
            "that it did not train on: one to set thresholds, and one to measure them."
        )
    sources = [background.clips[clip].source for clip in clips]
    test_sounds = provenance.split_training_background(job.model)[1]
    tested_sources |= {clip.source for clip in background.clips if clip.sound in test_sounds}
    is_test = np.array([source in tested_sources for source in sources])
    if is_test.all() or not is_test.any():
        groups = sources if len(set(sources)) > 1 else sounds
        is_test = np.isin(folds.assign_folds([()] * len(clips), groups), MEASURED_PARTS)
    return Split(clips[:0], clips[~is_test], clips[is_test])


def _calibrate_model(job: CalibrationJob, on_progress: OnProgress) -> None:
    def report_progress(title: str, share: float) -> None:
        job.record(activity=title, progress=share)
        on_progress(title, share)

    model, manifest = job.model, job.model.manifest
    report_progress("Decoding audio", 0)
    corpus, split = _select_audio(job)
    evaluator = ModelEvaluator(model.load_classifier(), corpus, split)
    report_progress("Setting thresholds", 0.3)
    thresholds = list(manifest.thresholds)
    if job.false_alarms_per_hour is not None:
        thresholds = evaluator.calibrate_to_budget(job.false_alarms_per_hour, thresholds)
    thresholds = [
        job.thresholds.get(*pair) for pair in zip(manifest.labels, thresholds, strict=True)
    ]
    report_progress("Measuring recall and false alarms", 0.6)
    result = evaluator.measure_detection(thresholds)
    record = dict(model.recipe.get("calibration", {}))
    recall_dataset = _load_snapshot(job.test_snapshot_id) or model.snapshot
    if not len(split.test) and model.detection:
        result = detection.copy_recall(result, model.detection.result, thresholds)
    else:
        record["dataset"] = recall_dataset and recall_dataset.name
    background = _load_snapshot(job.background_id) if split.background else None
    record |= {
        "parent": model.name,
        "false_alarms_per_hour": job.false_alarms_per_hour,
        "manual_classes": list(job.thresholds),
        "background": background and background.summary,
    }
    if background and split.background and job.false_alarms_per_hour is not None:
        record["sounds"] = [background.clips[clip].sound for clip in split.background.validation]
    version = ModelVersion(
        recipe=model.recipe | {"calibration": record},
        detection_data=msgspec.to_builtins(result),
        **{name: getattr(model, name) for name in _COPIED_FIELDS},
    )
    if not manifest.multi_label:
        for name in _ACCURACY_FIELDS:
            setattr(version, name, getattr(model, name))
    elif len(split.test) and not job.test_snapshot_id:
        assert model.test_fold is not None
        store_test_results(version, {model.test_fold: evaluator.run_test(thresholds, None)})
    tflite = model.read_tflite()
    with transaction.atomic():
        version.name = next_name(re.sub(r"-v\d+$", "", model.name))
        sign_bundle(
            version,
            tflite,
            (model.latency_p50_ms, model.latency_p95_ms),
            labels=manifest.labels,
            thresholds=thresholds,
            gate=evaluator.gate,
            multi_label=manifest.multi_label,
            self_test=manifest.self_test,
            activation=manifest.activation,
        )
        version.also_learnt_from.set([*model.also_learnt_from.all(), *filter(None, [background])])
        job.record(state=State.DONE, progress=1, result=version)
