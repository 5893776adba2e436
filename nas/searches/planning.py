"""Decides a search's next trial from the trials that it has stored."""

import statistics

from django.db import transaction

from nas.engine.architectures import spaces
from nas.engine.evaluation.results import PAPER_RECIPE
from nas.engine.hardware import costs
from nas.engine.search import strategies
from nas.searches import candidates
from nas.searches.models import Search, Trial
from nas.searches.schedule import TESTING_OVERHEADS, Role, Schedule, Step
from nas.support.jobs import ACTIVE, State

# Of the budget, whatever the candidates took. In a short one, loading alone can take the rest.
MIN_WINNER_SHARE, MIN_OCCAM_WINNER_SHARE = 0.5, 0.15
# In a grid, time follows each network's size, so that all get a similar number of steps.
FIXED_MACS = 5e6
# Even if the budget then runs over: the last networks must not be compared half trained.
MIN_FAIR_SHARE = 0.5


@transaction.atomic
def plan_next_trial(search: Search) -> None:
    """Queue a trial if none is waiting and one can start.

    Call it in the transaction that ends a trial, so a search always has one to run. A worker also
    calls it when it starts one, and so each free worker finds a trial of its own.
    """
    if not Search.objects.select_for_update().filter(pk=search.pk, state__in=ACTIVE).first():
        return
    schedule = Schedule(search)
    if any(t.state == State.QUEUED or t.role == Role.TEACHER for t in schedule.active):
        return
    if search.effective_teacher and not schedule.trials:
        schedule.add(Step("", Role.TEACHER), 0)
    elif search.strategy == strategies.GRID:
        _continue_grid(schedule)
    elif search.strategy:
        _continue_search(schedule)
    else:
        _continue_model(schedule, search.architecture_name, search.budget)


def _continue_model(schedule: Schedule, name: str, seconds: float | None) -> None:
    if step := schedule.first_ready(schedule.not_yet_taken(schedule.steps_to_a_model(name))):
        schedule.add(step, seconds)
    elif not schedule.active:
        schedule.search.stop(State.DONE, model=schedule.trials[-1].model)


def _continue_search(schedule: Schedule) -> None:
    search, budget = schedule.search, schedule.search.budget or 0
    is_occam = search.strategy == strategies.OCCAM
    later = [t for t in schedule.trials if t.role not in (Role.CANDIDATE, Role.TEACHER)]
    if later:
        name = later[0].architecture_name
    else:
        if candidates.add_candidate(schedule) or schedule.active:
            return
        if (best := candidates.winning_candidate(schedule)) is None:
            schedule.fail_for_want_of_a_fit()
            return
        name = best.architecture_name
        if search.recipe == PAPER_RECIPE and not schedule.why_unfit(spaces.strip_search_pool(name)):
            name = spaces.strip_search_pool(name)
    steps = schedule.steps_to_a_model(name)
    left = budget - schedule.spent - schedule.overhead * TESTING_OVERHEADS
    each = left / max(1, len(schedule.not_yet_taken(steps)))
    least = budget * (MIN_OCCAM_WINNER_SHARE if is_occam else MIN_WINNER_SHARE)
    _continue_model(schedule, name, max(each, least / len(steps)))


def _continue_grid(schedule: Schedule) -> None:
    search, steps = schedule.search, []
    for name in spaces.SPACES[search.space].grid:
        own = [trial for trial in schedule.trials if trial.architecture_name == name]
        if not own and not search.include_unfit and (reason := schedule.why_unfit(name)):
            own = [schedule.skip(Step(name, Role.CANDIDATE), reason)]
        if not any(trial.state == State.SKIPPED for trial in own):
            steps += schedule.steps_to_a_model(name)

    def weight(step: Step) -> float:
        macs = costs.estimate_costs(search.architecture(step.architecture)).macs_per_second
        # Pretraining serves every fold, and gets as long as all of them together.
        return (macs + FIXED_MACS) * (
            len(search.test_folds) if step.role == Role.PRETRAINING else 1
        )

    left = schedule.not_yet_taken(steps)
    if step := schedule.first_ready(left):
        budget = search.budget or 0
        available = budget - schedule.spent - schedule.overhead * len(left)
        fair = budget * weight(step) / sum(map(weight, steps))
        affordable = available * weight(step) / sum(map(weight, left))
        schedule.add(step, min(max(affordable, fair * MIN_FAIR_SHARE), fair))
    elif not schedule.active:
        _end_grid(schedule)


def _end_grid(schedule: Schedule) -> None:
    """Test scores are for reporting. The choice goes by validation clips."""
    search, trials = schedule.search, schedule.trials
    kept = [
        t for t in trials if t.model and not search.find_violations(t.architecture_name, t.costs)
    ]
    if not kept:
        schedule.fail_for_want_of_a_fit()
        return

    def mean_score(trial: Trial) -> float:
        same = [t for t in trials if t.architecture_name == trial.architecture_name]
        return statistics.fmean(t.validation_score for t in same if t.validation_score is not None)

    sizes = [trial.costs.flash_bytes for trial in kept if trial.costs]
    best = kept[strategies.select_winner(list(map(mean_score, kept)), sizes)]
    search.stop(State.DONE, model=best.model)
