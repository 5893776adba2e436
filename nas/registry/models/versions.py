"""Model versions, with their scores and their measured times."""

import statistics
from functools import cached_property
from itertools import chain
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np
from django.db import models
from django.urls import reverse

from nas.datasets.models import Snapshot
from nas.engine.architectures.backbone import NO_BACKBONE
from nas.engine.architectures.graph import ImportedNetwork, Runnable
from nas.engine.architectures.layers import Architecture
from nas.engine.evaluation import intervals
from nas.engine.evaluation.detection import DetectionResult
from nas.engine.evaluation.metrics import MEASURES, Evaluation, Misclassification
from nas.engine.hardware.costs import Costs
from nas.engine.native_output import captured_stderr
from nas.engine.tflite.parser import TFLiteGraph
from nas.engine.tflite.runner import ThreadSafeClassifier
from nas.registry.detection_reports import NOT_MEASURED, DetectionReport
from nas.registry.signing import public_key
from nas.support.jobs import State
from nas.support.names import MAX_NAME_CHARS
from sensors_agent.bundle import unpack
from sensors_agent.classifier import Classifier
from sensors_agent.errors import InputError
from sensors_agent.manifest import Manifest

STARTER_RECIPE = "starter"
SCORE_FIELDS = ("evaluation_data", "mistakes_data", "detection_data")  # large, so lists defer them


class Scored(models.Model):
    """How a model did on the clips of a snapshot. An imported model comes with none of this."""

    snapshot = models.ForeignKey(Snapshot, models.PROTECT, null=True, related_name="%(class)ss")
    evaluation_data = models.JSONField(null=True)
    mistakes_data = models.JSONField(default=list)
    score = models.FloatField(null=True)
    detection_data = models.JSONField(null=True)

    class Meta:
        abstract = True

    @property
    def manifest(self) -> Manifest:
        raise NotImplementedError

    def get_audio_names(self) -> tuple[str, str]:
        """Return the names of the datasets that recall and false alarms were measured on."""
        return str(self.snapshot), str(self.snapshot)

    @cached_property
    def detection(self) -> DetectionReport | None:
        result = msgspec.convert(self.detection_data, DetectionResult | None, str_keys=True)
        if result is None:
            return None
        is_isolated = self.snapshot is not None and not self.snapshot.multi_label
        return DetectionReport(result, self.manifest, *self.get_audio_names(), is_isolated)

    @property
    def score_interval(self) -> intervals.Interval | None:
        return intervals.compute_score_interval(self.evaluation) if self.evaluation else None

    @property
    def baseline_score(self) -> float | None:
        return intervals.compute_baseline_score(self.evaluation) if self.evaluation else None

    @cached_property
    def evaluation(self) -> Evaluation | None:
        return msgspec.convert(self.evaluation_data, Evaluation | None)

    def mistakes(self, missed: str = "", wrong: str = "") -> list[dict[str, Any]]:
        """Those that miss one class, or wrongly hear one, or both. The surest come first."""
        labels, found = self.manifest.labels, []
        clips = self.snapshot.clips if self.snapshot else []
        for mistake in msgspec.convert(self.mistakes_data, list[Misclassification]):
            clip = clips[mistake.clip]
            lost, added = ([labels[i] for i in part] for part in (mistake.missed, mistake.wrong))
            if missed in ("", *lost) and wrong in ("", *added):
                found.append(
                    {"file": clip.file, "digest": clip.digest, "fold": clip.fold}
                    | {"missed": lost, "wrong": added, "sureness": mistake.confidence}
                )
        return sorted(found, key=itemgetter("sureness"), reverse=True)

    @property
    def metric(self) -> str:
        return "macro_f1" if self.manifest.multi_label else "accuracy"

    @property
    def macro(self) -> dict[str, float]:
        found = self.evaluation
        return {measure: found.macro(measure) for measure in MEASURES} if found else {}

    @property
    def confusion(self) -> list[list[int]] | None:
        return self.evaluation.confusion if self.evaluation else None

    @property
    def per_class(self) -> list[dict[str, Any]]:
        if self.evaluation is None:
            return []
        return [
            {"name": name, "threshold": threshold, "clips": counts.clips}
            | {"missed": counts.false_negatives, "false_alarms": counts.false_positives}
            | {measure: getattr(counts, measure) if counts.clips else None for measure in MEASURES}
            for name, threshold, counts in zip(
                self.manifest.labels, self.manifest.thresholds, self.evaluation.classes, strict=True
            )
        ]


class ModelVersion(Scored):
    """Never changed once published. Deleting it leaves this row, which its readings need."""

    suggested_if = {"is_deleted": False}

    name = models.SlugField(max_length=MAX_NAME_CHARS, unique=True)
    created_at = models.DateTimeField(auto_now_add=True)
    is_deleted = models.BooleanField(default=False)
    synthetic = models.BooleanField(default=False)
    bundle = models.FileField(upload_to="bundles", max_length=200)

    imported_from = models.CharField(max_length=255, blank=True)  # the file's name
    number_type = models.CharField(max_length=20, default="int8")
    also_learnt_from = models.ManyToManyField(Snapshot, related_name="informed")
    architecture_data = models.JSONField()
    recipe = models.JSONField(default=dict)
    manifest_data = models.JSONField()

    fold_results = models.JSONField(default=list)  # its evaluation is pooled over these
    test_fold = models.PositiveSmallIntegerField(null=True)  # None: no fold was held out from it
    float_score = models.FloatField(null=True)
    robustness = models.JSONField(default=dict)  # the score in each of the test's conditions
    costs_data = models.JSONField()
    latency_p50_ms = models.FloatField()
    latency_p95_ms = models.FloatField()

    class Meta:
        ordering = ("-id",)

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("model", args=[self.name])

    @cached_property
    def architecture(self) -> Runnable:
        if self.imported_from:
            return msgspec.convert(self.architecture_data, ImportedNetwork)
        return msgspec.convert(self.architecture_data, Architecture)

    @cached_property
    def manifest(self) -> Manifest:
        return msgspec.convert(self.manifest_data, Manifest)

    @cached_property
    def costs(self) -> Costs:
        return msgspec.convert(self.costs_data, Costs)

    @property
    def fold_scores(self) -> dict[str, float]:
        return {str(result["fold"]): result["score"] for result in self.fold_results}

    @property
    def is_starter(self) -> bool:
        return self.recipe.get("name") == STARTER_RECIPE

    @property
    def backbone(self) -> str:
        """The AudioSet backbone that it contains, or that was its teacher."""
        return self.recipe.get("backbone") or NO_BACKBONE

    @property
    def thresholds(self) -> dict[str, float]:
        return dict(zip(self.manifest.labels, self.manifest.thresholds, strict=True))

    def get_audio_names(self) -> tuple[str, str]:
        calibration = self.recipe.get("calibration", {})
        background = calibration.get("background") or self.recipe.get("background") or {}
        return calibration.get("dataset") or str(self.snapshot), background.get("name", "")

    @cached_property
    def real_background_detection(self) -> DetectionReport | None:
        """Its result on its background, on the latest assessment, or else on its own clips."""
        assessments = self.assessments.filter(state=State.DONE).defer("mistakes_data")
        own_first = [self] if self.unknown_sounds else []
        reports = (scored.detection for scored in chain(own_first, assessments, [self]))
        return next((report for report in reports if report and report.is_real_background), None)

    @property
    def false_alarm_summary(self) -> str:
        report = self.real_background_detection or self.detection
        return report.false_alarm_summary if report else NOT_MEASURED

    @property
    def unknown_sounds(self) -> dict[str, float | None] | None:
        """Its result on the test clips of its background dataset."""
        report = self.detection
        if not (report and report.result.negative_source == "background"):
            return None
        return {
            "false_alarms_per_hour": report.false_alarms_per_hour,
            "false_alarm_share": report.result.false_alarm_share,
            "recall": report.result.recall,
        }

    @property
    def spread(self) -> float | None:
        """The standard deviation of the folds' scores."""
        return statistics.stdev(self.fold_scores.values()) if len(self.fold_scores) > 1 else None

    @property
    def score_method(self) -> str:
        if self.evaluation is None:
            reason = "Its thresholds were changed, and it has no test clips"
            if self.imported_from:
                reason = "Imported, so what it was trained on is unknown"
            elif self.is_starter:
                reason = "Pretrained on AudioSet, and not tested here"
            return f"{reason}. Score it on a dataset of yours."
        clips, classes = self.evaluation.clips, self.evaluation.classes
        if len(self.fold_scores) == 1:
            method = (
                f"Scored with this {self.number_type} file on fold {self.test_fold}: "
                f"{clips:,} unseen clips."
            )
        else:
            kept = (
                "This file was then made the same way from every clip, so none is left to test it."
                if self.test_fold is None
                else f"This file is the one tested on fold {self.test_fold}."
            )
            method = (
                f"Cross-validated on folds {', '.join(self.fold_scores)} ({clips:,} clips), each "
                f"scored by a file made from the other folds. {kept}"
            )
        untested = sum(not counts.clips for counts in classes)
        if untested:
            method += f" No test clip holds {untested} of its {len(classes)} classes."
        return method

    def check_exists(self) -> None:
        if self.is_deleted:
            raise InputError(f"{self} was deleted.")

    def lock(self) -> None:
        """Until the transaction ends, it cannot be deleted."""
        locked = ModelVersion.objects.select_for_update(no_key=True)
        self.refresh_from_db(fields=["is_deleted"], from_queryset=locked)
        self.check_exists()

    def read_bundle(self) -> bytes:
        self.check_exists()
        try:
            with self.bundle.storage.open(self.bundle.name) as file:
                return bytes(file.read())
        except FileNotFoundError as error:
            raise InputError(f"The bundle of {self} is missing from the data folder.") from error

    def read_tflite(self) -> bytes:
        return unpack(self.read_bundle(), public_key()).tflite

    def classifier(self) -> Classifier:
        tflite = self.read_tflite()
        with captured_stderr():  # LiteRT announces its delegate
            return Classifier.of(tflite, self.manifest)

    def load_classifier(self) -> ThreadSafeClassifier:
        manifest = self.manifest
        return ThreadSafeClassifier(self.read_tflite(), manifest.front_end, manifest.activation)

    def find_labelled_clips(self, targets: np.ndarray) -> np.ndarray:
        """Return a mask of the clips that its score can be computed on."""
        present_counts = (targets == 1).sum(axis=1)
        if self.manifest.multi_label:
            return np.full(len(targets), present_counts.any())
        return np.asarray(present_counts == 1)

    @cached_property
    def graph(self) -> TFLiteGraph:
        return TFLiteGraph(self.read_tflite())


def offered() -> models.QuerySet[ModelVersion]:
    return ModelVersion.objects.filter(is_deleted=False)


def without_scores(lookup: str) -> models.Prefetch:
    """For lists that name a model on each row. Its results can be a megabyte of JSON."""
    return models.Prefetch(lookup, ModelVersion.objects.defer(*SCORE_FIELDS))


class Measurement(models.Model):
    """The time that a sensor took for one window of a model, when it last installed it."""

    model = models.ForeignKey(ModelVersion, models.CASCADE, related_name="measurements")
    sensor_key = models.UUIDField()
    hardware = models.CharField(max_length=100)
    latency_ms = models.FloatField()
    # The model's, repeated so that a search can look up an architecture that it has yet to train.
    architecture = models.CharField(max_length=50)
    classes = models.PositiveIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["model", "sensor_key"], name="latest_only")]

    def __str__(self) -> str:
        return f"{self.architecture} on {self.hardware}"
