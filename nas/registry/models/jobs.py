"""The jobs that score a model version or make a new one."""

from django.db import models
from django.urls import reverse

from nas.registry.models.versions import ModelVersion, Scored
from nas.support.jobs import ACTIVE, Job, State
from nas.support.names import MAX_NAME_CHARS
from sensors_agent.manifest import Manifest


class Assessment(Job, Scored):
    """A model version, scored on any dataset."""

    task_name = "registry.assessment"

    model = models.ForeignKey(ModelVersion, models.CASCADE, related_name="assessments")
    created_at = models.DateTimeField(auto_now_add=True)
    class_list_data = models.JSONField()
    # Of the clips that were scored: those it trained on, and others from the same recordings.
    seen_clips = models.PositiveIntegerField(default=0)
    related_clips = models.PositiveIntegerField(default=0)
    unseen_score = models.FloatField(null=True)  # on the rest
    average_precision = models.FloatField(null=True)  # the mean over the classes that occur

    class Meta:
        ordering = ("-id",)

    def __str__(self) -> str:
        return f"{self.model} on {self.snapshot}"

    def get_absolute_url(self) -> str:
        return reverse("assessment", args=[self.pk])

    @property
    def manifest(self) -> Manifest:
        return self.model.manifest

    @property
    def clips(self) -> int:
        return self.evaluation.clips if self.evaluation else 0

    @property
    def left_out(self) -> int:
        """Clips that are not of exactly one of a single-label model's classes."""
        return self.snapshot.clip_count - self.clips if self.snapshot and self.clips else 0

    @property
    def warning(self) -> str:
        if self.model.imported_from:
            return "It was imported, so nothing shows whether it trained on these clips."
        if not (self.seen_clips or self.related_clips):
            return ""
        parts = [f"{self.seen_clips:,} of these {self.clips:,} clips"] * bool(self.seen_clips)
        if self.related_clips:
            which = "more" if parts else "of these clips"
            parts.append(f"the recordings or sensors of {self.related_clips:,} {which}")
        rest = "No clip is new to it."
        if self.unseen_score is not None:
            unseen = self.clips - self.seen_clips - self.related_clips
            rest = f"On the other {unseen:,} it scores {self.unseen_score:.1%}."
        return f"It trained on {', and on '.join(parts)}, so this score may be too high. {rest}"


class ModelJob(Job):
    """A job whose result is a new model version."""

    created_at = models.DateTimeField(auto_now_add=True)
    activity = models.CharField(max_length=200, blank=True)
    result = models.ForeignKey(ModelVersion, models.SET_NULL, null=True, related_name="+")

    class Meta:
        abstract = True
        ordering = ("-id",)

    def cancel(self) -> None:
        active = type(self)._default_manager.filter(pk=self.pk, state__in=ACTIVE)
        active.update(state=State.CANCELLED)


class StarterJob(ModelJob):
    task_name = "registry.starter"

    name = models.CharField(max_length=MAX_NAME_CHARS)
    classes = models.JSONField(default=list)  # AudioSet's names; empty for the urban classes
    target = models.CharField(max_length=MAX_NAME_CHARS)

    def __str__(self) -> str:
        return f"Starter model {self.name}"

    def get_absolute_url(self) -> str:
        return reverse("starter-job", args=[self.pk])


class CalibrationJob(ModelJob):
    task_name = "registry.calibration"

    model = models.ForeignKey(ModelVersion, models.CASCADE, related_name="calibration_jobs")
    # The ids of snapshots. They are not foreign keys, so that a dataset stays deletable.
    background_id = models.PositiveBigIntegerField(null=True)
    test_snapshot_id = models.PositiveBigIntegerField(null=True)
    false_alarms_per_hour = models.FloatField(null=True)
    thresholds = models.JSONField(default=dict)  # those set by hand, by class

    def __str__(self) -> str:
        return f"Calibration of {self.model}"

    def get_absolute_url(self) -> str:
        return reverse("calibration-job", args=[self.pk])
