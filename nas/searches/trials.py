"""Running trials, on a worker or in a command's own process."""

import time
from collections.abc import Callable
from typing import Any

import msgspec
from django.db import transaction
from django.utils import timezone

from nas.datasets.corpora import pretraining_corpus
from nas.datasets.pretrained import fetch_backbone
from nas.engine.architectures import spaces
from nas.engine.data import folds
from nas.engine.evaluation import metrics
from nas.engine.evaluation.results import CurvePoint, FoldTestResult, Recipe, TrainingResult
from nas.engine.hardware import targets
from nas.engine.search import bayes, strategies
from nas.engine.training.backbone_store import BackboneStore
from nas.registry.models import ModelVersion
from nas.registry.publishing import Origin, publish
from nas.searches.models import Search, Trial
from nas.searches.planning import plan_next_trial
from nas.searches.schedule import Role, Schedule
from nas.searches.starting import hand_to_workers
from nas.support.jobs import State
from nas.support.outages import patiently
from sensors_agent.errors import InputError

PROGRESS_STEP = 0.02

OnProgress = Callable[[str, float], None]


class _TrialPrunedError(Exception):
    pass


def run_on_worker(pk: int) -> None:
    """Queues the search's next trial first, for any other worker that is free."""

    def work(trial: Trial) -> None:
        run = _Run(trial, lambda title, share: None)
        plan_next_trial(trial.search)
        hand_to_workers(trial.search)
        run.to_the_end()

    Trial.run_if_unclaimed(pk, work)
    patiently(lambda: list(map(hand_to_workers, Search.objects.filter(trials=pk))))


def run_here(search: Search, on_progress: OnProgress = lambda title, share: None) -> ModelVersion:
    """Run every trial in this process. The site shows them, and can cancel them, all the same."""
    try:
        while search.is_active:
            if queued := search.trials.filter(state=State.QUEUED).first():
                Trial.run_if_unclaimed(queued.pk, lambda t: _Run(t, on_progress).to_the_end())
            else:  # this process stalled for so long that a worker took the trial over
                time.sleep(1)
            search.refresh_from_db()
    except Search.DoesNotExist:
        raise InputError("The dataset was deleted.") from None
    finally:
        search.stop(State.CANCELLED)
    if search.model is None:
        raise InputError(search.error or f"{search} was cancelled.")
    return search.model


class _Run:
    def __init__(self, trial: Trial, on_progress: OnProgress) -> None:
        self._trial, self._search, self._on_progress = trial, trial.search, on_progress
        self._started = time.monotonic()
        Search.objects.filter(pk=trial.search_id, state=State.QUEUED).update(state=State.RUNNING)
        trial.record(curve=[], progress=0, early_merit=None, started_at=timezone.now())
        on_progress(str(trial), 0)

    def to_the_end(self) -> None:
        search = self._search
        if len(search.pretraining) < len(search.pretraining_ids):
            raise InputError("A dataset that it pretrains on was deleted.")
        if self._trial.role == Role.TEACHER:
            self._score_teacher()
        elif self._trial.role == Role.PRETRAINING:
            self._pretrain()
        else:
            try:
                self._train()
            except _TrialPrunedError:
                reason = "It was behind most networks that are no slower."
                self._end(state=State.STOPPED, error=reason)

    def _fetch_backbone(self) -> BackboneStore | None:
        """A worker on another machine has its own copy."""
        name = self._search.backbone
        return fetch_backbone(name, self._on_progress) if name else None

    def _score_teacher(self) -> None:
        """On the clips that score the points of the search's plot."""
        from nas.engine.training.teacher import load_teacher  # loads torch

        search, corpus = self._search, self._search.corpus(self._trial.checkpoint)
        splits = [
            folds.split_corpus(corpus, fold, bool(search.strategy)) for fold in search.test_folds
        ]
        if search.has_candidates:
            splits = [splits[0].drop_test()]
        teacher = load_teacher(
            search.effective_teacher, self._fetch_backbone(), corpus, self._show_throttled
        )
        score = metrics.score_over_folds([teacher.evaluate(split) for split in splits])
        if search.has_candidates:
            self._end(validation_score=score)
        else:
            self._end(test_score=score)

    def _pretrain(self) -> None:
        from nas.engine.training.network_training import pretrain_network  # loads torch

        search, name = self._search, self._trial.architecture_name
        corpus = pretraining_corpus(
            search.pretraining,
            search.snapshot,
            search.pretraining_classes,
            self._trial.checkpoint,
            search.background,
        )
        architecture = spaces.build_by_name(name, corpus.targets.shape[1], corpus.multi_label)
        shared = enumerate(search.pretraining_classes or ())
        kept_classes = [index for index, entry in shared if not entry.pretraining_only]
        recipe = _recipe_of(self._trial)
        weights = pretrain_network(architecture, corpus, recipe, kept_classes, self._on_point)
        with transaction.atomic():
            search.pretrained.create(architecture_name=name, content=weights)
            self._end()

    def _train(self) -> None:
        from nas.engine.training.experiment import Experiment  # may load torch

        search, trial, name = self._search, self._trial, self._trial.architecture_name
        corpus = search.corpus(trial.checkpoint)
        is_compared = trial.role == Role.CANDIDATE or search.strategy == strategies.GRID
        split = folds.split_corpus(
            corpus, trial.test_fold, is_compared and trial.test_fold is not None
        )
        if trial.role == Role.CANDIDATE:
            split = split.drop_test()
        elif search.has_candidates:
            # Cross-validation must not test on the clips that selected the architecture.
            selection = folds.split_corpus(corpus, search.test_folds[0], validate=True)
            split = split.exclude_from_test(selection)
        start = search.pretrained.filter(architecture_name=name).first()
        outcome = Experiment(
            search.architecture(name),
            corpus,
            split,
            _recipe_of(trial),
            backbone=self._fetch_backbone(),
            pretrained_weights=bytes(start.content) if start else None,
            fold_count=len(search.test_folds),
            on_point=self._on_point,
            on_progress=self._show_throttled,
        ).run()
        # The estimate let it through, but the exported file has the last word.
        unfit = (
            ""
            if search.include_unfit
            else targets.describe_violations(
                patiently(lambda: search.find_violations(name, outcome.costs))
            )
        )
        if unfit and not is_compared:
            raise InputError(f"Once exported, it does not fit. {unfit}")
        self._end(
            state=State.SKIPPED if unfit else State.DONE,
            error=unfit,
            progress=1,
            costs_data=msgspec.to_builtins(outcome.costs),
            validation_score=outcome.validation and outcome.validation.score,
            validation_clips=len(split.validation),
            merit=outcome.validation_map,
            test_score=outcome.test and outcome.test.evaluation.score,
            test_data=msgspec.to_builtins(outcome.test),
            outcome=msgspec.msgpack.encode(outcome) if trial.role == Role.KEPT else b"",
        )

    def _show_throttled(self, progress: float) -> None:
        if abs(progress - self._trial.progress) >= PROGRESS_STEP:
            self._show(progress)

    def _on_point(self, point: CurvePoint) -> None:
        trial = self._trial
        self._show(point.progress, curve=[*trial.curve, msgspec.to_builtins(point)])
        if (
            point.validation_map is None
            or point.progress < bayes.PRUNING_PROGRESS
            or trial.early_merit is not None
        ):
            return
        trial.record(early_merit=point.validation_map)
        if point.progress < 1 and point.validation_map < (trial.stop_below or 0):
            raise _TrialPrunedError

    def _show(self, progress: float, **fields: Any) -> None:
        self._trial.record(progress=progress, **fields)
        self._on_progress(str(self._trial), progress)

    def _end(self, state: State = State.DONE, **fields: Any) -> None:
        patiently(lambda: self._store_end(state, fields))

    @transaction.atomic
    def _store_end(self, state: State, fields: dict[str, Any]) -> None:
        # Two workers can end a network's last two folds at once. One of them must see both.
        Search.objects.select_for_update().filter(pk=self._search.pk).first()
        self._trial.record(state=state, elapsed_seconds=time.monotonic() - self._started, **fields)
        _publish_if_complete(self._search, self._trial.architecture_name)
        plan_next_trial(self._search)


def _recipe_of(trial: Trial) -> Recipe:
    search = trial.search
    teacher = "" if trial.role == Role.PRETRAINING else search.effective_teacher
    return Recipe(search.recipe, trial.training_seconds, trial.epochs, search.seed, teacher)


def _publish_if_complete(search: Search, name: str) -> None:
    """A kept file waits in its trial until the folds that score it have ended too."""
    schedule = Schedule(search)
    trials = list(search.trials.filter(architecture_name=name).exclude(role=Role.CANDIDATE))
    if schedule.not_yet_taken(schedule.steps_to_a_model(name)) or any(
        trial.state != State.DONE for trial in trials
    ):
        return
    kept = next(trial for trial in trials if trial.role == Role.KEPT)
    tests = {
        trial.test_fold: msgspec.convert(trial.test_data, FoldTestResult, str_keys=True)
        for trial in trials
        if trial.test_fold is not None and trial.test_data
    }
    origin = Origin(
        snapshot=search.snapshot,
        labels=search.labels,
        architecture=search.architecture(name),
        recipe=_recipe_of(kept),
        test_fold=kept.test_fold,
        pretraining=search.pretraining,
        class_list=search.pretraining_classes,
        background=search.background,
        backbone_error=search.backbone_error,
    )
    kept.model = publish(origin, msgspec.msgpack.decode(kept.outcome, type=TrainingResult), tests)
    kept.outcome = b""
    kept.save(update_fields=["model", "outcome"])
