"""The first part of a search: short trials that are compared on validation clips.

Each function adds a candidate and returns True, or returns False when there is none to add now.
"""

import math

from nas.engine.architectures import backbone, compact, spaces
from nas.engine.architectures.compact import Design
from nas.engine.search import bayes, strategies
from nas.searches.backbones import list_candidate_names
from nas.searches.models import Trial
from nas.searches.schedule import Role, Schedule, Step
from nas.support.jobs import State

# Shares of the budget. What the candidates leave goes to the winner.
OCCAM_EACH, OCCAM_ALL = 0.07, 0.7
BAYES_MOST_EACH, BAYES_ALL = 0.07, 0.45
BACKBONE_ALL = 0.8  # its winner usually needs only a head, on embeddings that are cached by then
CLIPS_PER_SECOND = 80  # a larger dataset needs longer before its candidates differ
# With epochs in place of a time, there is a fixed number of candidates. Each is chosen without the
# last few before it, so the outcome is the same whether or not those run side by side.
FIXED_CANDIDATES, FIXED_AT_ONCE = 12, 4


def add_candidate(schedule: Schedule) -> bool:
    search = schedule.search
    if search.strategy == strategies.OCCAM:
        return _add_occam_candidate(schedule)
    if search.space == spaces.BACKBONE_SPACE:
        return _add_backbone_space_candidate(schedule)
    return _add_sampled_candidate(schedule, BAYES_ALL)


def _add_backbone_space_candidate(schedule: Schedule) -> bool:
    """Try two backbone variants for each compact network, while there are variants and time."""
    search, budget = schedule.search, schedule.search.budget or 0
    taken = [trial.architecture_name for trial in schedule.candidates]
    if search.epochs and schedule.active:
        return False  # with one at a time, the sequence does not depend on the worker count
    pending = [name for name in list_candidate_names(search) if name not in taken]
    if pending and len(taken) % 3 != 2:
        # A variant embeds every clip again, which takes about as long as it did for the first.
        first_seconds = schedule.candidates[0].elapsed_seconds if taken else 0
        if _has_time(schedule, first_seconds, budget * BACKBONE_ALL):
            is_fine_tuned = backbone.parse_design(pending[0]).fine_tuned
            step = Step(pending[0], Role.CANDIDATE, search.test_folds[0])
            schedule.add(step, budget * BAYES_MOST_EACH if is_fine_tuned else 0)
            return True
    return _add_sampled_candidate(schedule, BACKBONE_ALL)


def _add_occam_candidate(schedule: Schedule) -> bool:
    search, budget = schedule.search, schedule.search.budget or 0
    grid = spaces.SPACES[search.space].occam_grid
    assert grid is not None
    seconds = budget * OCCAM_EACH
    if schedule.active or not _has_time(schedule, seconds, budget * OCCAM_ALL):
        return False
    while name := strategies.propose_next_architecture(
        grid,
        [t.score or 0 if t.state == State.DONE else strategies.UNFIT for t in schedule.candidates],
    ):
        step = Step(name, Role.CANDIDATE, search.test_folds[0])
        if not (reason := schedule.why_unfit(name)):
            schedule.add(step, seconds)
            return True
        schedule.skip(step, reason)
    return False


def _add_sampled_candidate(schedule: Schedule, budget_share: float) -> bool:
    search, budget = schedule.search, schedule.search.budget or 0
    earlier = [t for t in schedule.candidates if not backbone.is_backbone_name(t.architecture_name)]
    # More time buys both longer trials and more of them.
    seconds = max(math.sqrt(budget) / 2, search.snapshot.clip_count / CLIPS_PER_SECOND)
    seconds = min(seconds, budget * BAYES_MOST_EACH)
    seen = [trial for trial in earlier if not trial.is_active]
    if search.epochs:
        seen = earlier[: max(0, len(earlier) + 1 - FIXED_AT_ONCE)]
        if len(earlier) >= FIXED_CANDIDATES or any(trial.is_active for trial in seen):
            return False
    elif not _has_time(schedule, seconds, budget * budget_share):
        return False

    def fits(design: Design) -> bool:
        return not schedule.why_unfit(design.name)

    known = compact.list_known_designs(
        search.snapshot.clip_count, budget * (1 - BAYES_ALL), search.epochs
    )
    history = [_tried(trial) for trial in seen]
    at_random = search.strategy == strategies.RANDOM
    design = bayes.propose_design(
        history,
        taken=[compact.parse_design(trial.architecture_name) for trial in earlier],
        known=list(filter(fits, known)),
        fits=fits,
        seed=search.seed,
        at_random=at_random,
    )
    if design is None:
        return False
    time = search.time_on_target(design.name)
    assert time is not None
    bar = None if at_random else bayes.compute_pruning_threshold(history, time.ms_per_second)
    schedule.add(Step(design.name, Role.CANDIDATE, search.test_folds[0]), seconds, bar)
    return True


def winning_candidate(schedule: Schedule) -> Trial | None:
    scored = [trial for trial in schedule.candidates if trial.state == State.DONE]
    if not scored:
        return None
    if schedule.search.strategy == strategies.OCCAM:
        sizes = [trial.costs.flash_bytes for trial in scored if trial.costs]
        return scored[strategies.select_winner([trial.score or 0 for trial in scored], sizes)]
    if schedule.search.strategy == strategies.RANDOM:
        return max(scored, key=lambda trial: trial.merit or 0)
    known_names = {design.name for design in compact.KNOWN_GOOD}
    is_known = [trial.architecture_name in known_names for trial in scored]
    validation_maps = [trial.merit or 0 for trial in scored]
    return scored[bayes.select_winner(is_known, validation_maps, scored[0].validation_clips)]


def _has_time(schedule: Schedule, seconds: float, limit: float) -> bool:
    """Past the limit, a search still goes on until something has fitted."""
    has_one = any(t.state == State.DONE or t.is_active for t in schedule.candidates)
    within = schedule.spent + seconds + schedule.overhead <= limit
    return bool(schedule.search.epochs) or within or not has_one


def _tried(trial: Trial) -> bayes.TrialRecord:
    assert trial.costs is not None
    assert trial.time is not None
    return bayes.TrialRecord(
        design=compact.parse_design(trial.architecture_name),
        validation_map=trial.merit if trial.state == State.DONE else None,
        early_validation_map=trial.early_merit,
        time=trial.time.ms_per_second,
        memory=trial.costs.memory_bytes,
    )
