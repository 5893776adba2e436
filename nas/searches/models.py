from functools import cached_property
from typing import Any

import msgspec
from django.db import models, transaction
from django.urls import reverse

from nas.datasets.class_lists import BUILT_IN, ClassList
from nas.datasets.corpora import Checkpoint, background_corpus, corpus_of, is_multi_label
from nas.datasets.models import Dataset, Snapshot
from nas.engine.architectures import spaces
from nas.engine.architectures.backbone import NO_BACKBONE, is_backbone_name
from nas.engine.architectures.layers import Architecture
from nas.engine.data.corpus import Corpus
from nas.engine.evaluation.results import is_published_recipe
from nas.engine.hardware import costs, targets
from nas.engine.hardware.costs import Costs
from nas.engine.hardware.targets import ConstraintViolation, Target
from nas.engine.hardware.timing import Timing
from nas.engine.search import strategies
from nas.registry.device_times import DeviceTimes
from nas.registry.models import ModelVersion
from nas.support.jobs import ACTIVE, Job, State
from nas.support.names import MAX_NAME_CHARS
from sensors_agent.errors import InputError

MAX_FAILURES = 3


class CustomTarget(models.Model):
    name = models.CharField(max_length=MAX_NAME_CHARS, unique=True)
    processor = models.CharField(max_length=20)
    ram_bytes = models.PositiveBigIntegerField()
    flash_bytes = models.PositiveBigIntegerField()

    def __str__(self) -> str:
        return self.name


class Search(models.Model):
    """The trials that lead to a model version. With no strategy, it trains one architecture."""

    dataset = models.ForeignKey(Dataset, models.CASCADE, related_name="searches")
    snapshot = models.ForeignKey(Snapshot, models.CASCADE, related_name="searches")
    created_at = models.DateTimeField(auto_now_add=True)
    state = models.CharField(max_length=10, choices=State, default=State.QUEUED)
    error = models.TextField(blank=True)
    model = models.ForeignKey(ModelVersion, models.SET_NULL, null=True, related_name="+")

    strategy = models.CharField(max_length=20, blank=True)
    space = models.CharField(max_length=20, blank=True)
    architecture_name = models.CharField(max_length=50, blank=True)
    target_data = models.JSONField(null=True)
    include_unfit = models.BooleanField(default=False)
    test_folds = models.JSONField()
    keeps_every_clip = models.BooleanField(default=False)  # a last model is made from all folds

    recipe = models.CharField(max_length=20)
    seed = models.PositiveIntegerField(default=0)
    # One of the two. Seconds are for a whole search, or for each model of a training run.
    budget = models.FloatField(null=True)
    epochs = models.PositiveIntegerField(null=True)

    class_list_data = models.JSONField(null=True)
    pretraining_ids = models.JSONField(default=list)  # of snapshots, like the background's
    pretraining_epochs = models.PositiveIntegerField(null=True)
    background_id = models.PositiveBigIntegerField(null=True)  # kept if the dataset is deleted
    teacher = models.TextField(blank=True)
    backbone = models.CharField(max_length=20, blank=True)  # the model itself, or the teacher
    backbone_error = models.TextField(blank=True)  # why the default backbone is not used

    class Meta:
        ordering = ("-id",)

    def __str__(self) -> str:
        return f"{'Search' if self.strategy else 'Training run'} {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("search", args=[self.pk])

    @property
    def is_active(self) -> bool:
        return self.state in ACTIVE

    @property
    def has_candidates(self) -> bool:
        return self.strategy not in ("", strategies.GRID)

    @cached_property
    def target(self) -> Target | None:
        return msgspec.convert(self.target_data, Target | None)

    @cached_property
    def pretraining_classes(self) -> ClassList | None:
        return msgspec.convert(self.class_list_data, ClassList | None)

    @property
    def class_list(self) -> ClassList | None:
        return [
            entry for entry in self.pretraining_classes or () if not entry.pretraining_only
        ] or None

    @property
    def labels(self) -> list[str]:
        return [entry.name for entry in self.class_list or ()] or list(self.snapshot.classes)

    @property
    def multi_label(self) -> bool:
        return is_multi_label(self.snapshot, self.class_list)

    @property
    def pretraining(self) -> list[Snapshot]:
        """Those whose audio still exists."""
        return list(
            Snapshot.objects.filter(pk__in=self.pretraining_ids)
            .exclude(dataset=None)
            .order_by("pk")
        )

    @property
    def background(self) -> Snapshot | None:
        return Snapshot.objects.filter(pk=self.background_id or 0).exclude(dataset=None).first()

    def corpus(self, checkpoint: Checkpoint = lambda: None) -> Corpus:
        corpus = corpus_of(self.snapshot, self.class_list, checkpoint)
        if background := self.background:
            corpus.background = background_corpus(
                background, self.snapshot, self.class_list, checkpoint
            )
        elif self.background_id:
            raise InputError("Its background dataset was deleted.")
        return corpus

    @cached_property
    def device_times(self) -> DeviceTimes:
        return DeviceTimes()

    @property
    def effective_teacher(self) -> str:
        """The backbone teaches only if the run trains no backbone architecture."""
        trains_backbone = self.space == spaces.BACKBONE_SPACE or is_backbone_name(
            self.architecture_name
        )
        return self.teacher or ("" if trains_backbone else self.backbone)

    def architecture(self, name: str) -> Architecture:
        has_negatives = bool(self.background_id) or not is_published_recipe(self.recipe, name)
        return spaces.build_by_name(name, len(self.labels), self.multi_label, has_negatives)

    def time_on_target(self, name: str) -> Timing | None:
        target = self.target
        return self.device_times.on(self.architecture(name), target.processor) if target else None

    def find_violations(
        self, name: str, measured: Costs | None = None
    ) -> list[ConstraintViolation]:
        """The target's limits that this architecture breaks."""
        found, time = (
            measured or costs.estimate_costs(self.architecture(name)),
            self.time_on_target(name),
        )
        return targets.find_violations(found, time, self.target) if self.target and time else []

    def training_link(self, architecture: str, folds: str = "") -> str:
        """The training form, filled in with these settings. Empty if it cannot hold them."""
        if not (settings := self._form_settings):
            return ""
        query = settings | {"architecture": architecture, "folds": folds}
        return reverse("training-new", query={name: v for name, v in query.items() if v})

    @cached_property
    def _form_settings(self) -> dict[str, Any]:
        used = self.pretraining_classes or []
        entries = {msgspec.structs.replace(entry, pretraining_only=False) for entry in used}
        lists = [name for name, known in BUILT_IN.items() if used and entries <= set(known)]
        if used and not lists:
            return {}
        return {
            "dataset": self.dataset_id,
            "target": self.target and self.target.name,
            "recipe": self.recipe,
            "budget": not self.strategy and self.budget,
            "epochs": self.epochs,
            "seed": self.seed,
            "classes": lists,
            "pretrain": [source.dataset_id for source in self.pretraining],
            "pretrain_epochs": self.pretraining_epochs,
            "background": (background := self.background) and background.dataset_id,
            "teacher": self.teacher,
            "backbone": self.backbone or ("" if self.backbone_error else NO_BACKBONE),
        }

    def stop(self, state: State, error: str = "", model: ModelVersion | None = None) -> None:
        """A running trial notices at its next checkpoint."""
        with transaction.atomic():
            active = Search.objects.filter(pk=self.pk, state__in=ACTIVE)
            if active.update(state=state, error=error, model=model):
                self.trials.filter(state__in=ACTIVE).update(state=State.CANCELLED)
                self.trials.update(outcome=b"")
                PretrainedWeights.objects.filter(search=self).delete()
                self.state, self.error, self.model = state, error, model


class Trial(Job):
    """One architecture, trained once."""

    task_name = "searches.trial"

    class Role(models.TextChoices):
        TEACHER = "teacher"  # hears every clip, and gives the score to compare with
        PRETRAINING = "pretraining"  # on other datasets; the architecture's later trials start here
        CANDIDATE = "candidate"  # scored on validation clips
        FOLD = "fold"  # scored on a test fold
        KEPT = "kept"  # becomes a model version

    search = models.ForeignKey(Search, models.CASCADE, related_name="trials")
    number = models.PositiveIntegerField()
    role = models.CharField(max_length=12, choices=Role)
    architecture_name = models.CharField(max_length=50)
    test_fold = models.PositiveSmallIntegerField(null=True)
    training_seconds = models.FloatField(default=0)
    epochs = models.PositiveIntegerField(null=True)
    stop_below = models.FloatField(null=True)  # the early merit that it needs to go on

    started_at = models.DateTimeField(null=True)
    curve = models.JSONField(default=list)
    costs_data = models.JSONField(null=True)  # estimated at first, then measured
    validation_score = models.FloatField(null=True)
    validation_clips = models.PositiveIntegerField(default=0)
    merit = models.FloatField(null=True)  # mean average precision on the validation clips
    early_merit = models.FloatField(null=True)
    outcome = models.BinaryField(default=b"")  # a kept file, until it is published
    test_score = models.FloatField(null=True)
    test_data = models.JSONField(null=True)
    elapsed_seconds = models.FloatField(default=0)
    model = models.OneToOneField(ModelVersion, models.SET_NULL, null=True, related_name="trial")

    class Meta:
        ordering = ("number",)
        constraints = [models.UniqueConstraint(fields=["search", "number"], name="one_trial_each")]

    def __str__(self) -> str:
        return f"Trial {self.number} ({self.architecture_name or self.role})"

    @property
    def costs(self) -> Costs | None:
        return msgspec.convert(self.costs_data, Costs | None)

    @property
    def score(self) -> float | None:
        if self.role == self.Role.TEACHER and self.test_score is None:
            return self.validation_score
        return self.validation_score if self.role == self.Role.CANDIDATE else self.test_score

    @property
    def time(self) -> Timing | None:
        return self.search.time_on_target(self.architecture_name) if self.costs_data else None

    @property
    def cross_validation_link(self) -> str:
        return self.search.training_link(self.architecture_name, folds="all")

    def after_failure(self) -> None:
        """Nobody asked for this very candidate, so once another has worked, the search goes on."""
        from nas.searches.planning import plan_next_trial  # which imports this module

        if (
            self.role == self.Role.CANDIDATE
            and self.search.trials.filter(role=self.role, state=State.DONE).exists()
            and self.search.trials.filter(state=State.FAILED).count() <= MAX_FAILURES
        ):
            plan_next_trial(self.search)
        else:
            self.search.stop(State.FAILED, f"{self} failed. {self.error}")


class PretrainedWeights(models.Model):
    """Kept only while their search runs."""

    search = models.ForeignKey(Search, models.CASCADE, related_name="pretrained")
    architecture_name = models.CharField(max_length=50)
    content = models.BinaryField()

    def __str__(self) -> str:
        return self.architecture_name
