"""A search's trials so far: the time they have taken, and the steps that are still to run."""

import math
from dataclasses import dataclass

import msgspec

from nas.engine.architectures.layers import InfeasibleError
from nas.engine.hardware import costs, targets
from nas.searches.models import Search, Trial
from nas.support.jobs import State

CANDIDATE_EPOCHS_SHARE = 200 / 2000  # as in the ESC-NAS paper
# Testing a file in every condition takes about this many times a candidate's export and scoring.
TESTING_OVERHEADS = 3

Role = Trial.Role


@dataclass(frozen=True)
class Step:
    architecture: str
    role: Role
    test_fold: int | None = None


class Schedule:
    def __init__(self, search: Search) -> None:
        self.search = search
        self.trials = list(search.trials.defer("curve", "test_data", "outcome"))
        self.active = [trial for trial in self.trials if trial.is_active]
        # Decoding, exporting and scoring. The first trial also loads torch, so take the least.
        self.overhead = min(
            (
                max(0, trial.elapsed_seconds - trial.training_seconds)
                for trial in self.trials
                if trial.state == State.DONE and trial.costs_data and trial.role != Role.PRETRAINING
            ),
            default=0,
        )

    @property
    def candidates(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.role == Role.CANDIDATE]

    @property
    def spent(self) -> float:
        """Seconds in which any trial ran, or is due to. Waiting and lost trials cost nothing."""
        spans = sorted(
            (
                trial.started_at.timestamp(),
                trial.training_seconds + self.overhead
                if trial.is_active
                else trial.elapsed_seconds,
            )
            for trial in self.trials
            if trial.started_at and trial.role != Role.TEACHER
        )
        total, reached = 0.0, -math.inf
        for start, seconds in spans:
            total += max(0, start + seconds - max(start, reached))
            reached = max(reached, start + seconds)
        return total

    def steps_to_a_model(self, name: str) -> list[Step]:
        search = self.search
        *tested, kept = [*search.test_folds, None] if search.keeps_every_clip else search.test_folds
        return [
            *([Step(name, Role.PRETRAINING)] if search.pretraining_ids else []),
            *(Step(name, Role.FOLD, fold) for fold in tested),
            Step(name, Role.KEPT, kept),
        ]

    def not_yet_taken(self, steps: list[Step]) -> list[Step]:
        taken = {Step(t.architecture_name, Role(t.role), t.test_fold) for t in self.trials}
        return [step for step in steps if step not in taken]

    def first_ready(self, steps: list[Step]) -> Step | None:
        """A network's folds wait for its pretraining."""
        waiting = {t.architecture_name for t in self.active if t.role == Role.PRETRAINING}
        return next((step for step in steps if step.architecture not in waiting), None)

    def why_unfit(self, name: str) -> str:
        try:
            return targets.describe_violations(self.search.find_violations(name))
        except InfeasibleError as error:
            return str(error)

    def skip(self, step: Step, reason: str) -> Trial:
        return self._create(step, state=State.SKIPPED, error=reason)

    def add(self, step: Step, seconds: float | None, stop_below: float | None = None) -> None:
        epochs = self.search.epochs
        if step.architecture and self.search.architecture(step.architecture).trains_head_only:
            epochs, seconds = None, 0  # a head is fitted until it converges
        if epochs and step.role == Role.CANDIDATE:
            epochs = math.ceil(epochs * CANDIDATE_EPOCHS_SHARE)
        elif step.role == Role.PRETRAINING:
            epochs = self.search.pretraining_epochs or epochs
        self._create(
            step, epochs=epochs, training_seconds=0 if epochs else seconds, stop_below=stop_below
        )

    def fail_for_want_of_a_fit(self) -> None:
        last = next((t for t in self.trials if t.elapsed_seconds and t.error), self.trials[-1])
        self.search.stop(State.FAILED, f"Nothing fits. The nearest miss is {last}. {last.error}")

    def _create(self, step: Step, **fields: object) -> Trial:
        trial = self.search.trials.create(
            number=len(self.trials) + 1,
            role=step.role,
            architecture_name=step.architecture,
            test_fold=step.test_fold,
            costs_data=msgspec.to_builtins(self._estimate(step)),
            **fields,
        )
        self.trials.append(trial)
        return trial

    def _estimate(self, step: Step) -> costs.Costs | None:
        if step.role == Role.TEACHER:
            return None
        try:
            return costs.estimate_costs(self.search.architecture(step.architecture))
        except InfeasibleError:
            return None
