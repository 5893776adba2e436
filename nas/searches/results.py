"""The architectures that a search has scored, side by side."""

from dataclasses import dataclass

from nas.engine.architectures import spaces
from nas.engine.hardware.costs import Costs
from nas.engine.hardware.timing import REAL_TIME_MS, Timing
from nas.engine.search import strategies
from nas.registry.models import ModelVersion
from nas.searches.models import Search, Trial
from nas.support.jobs import State


@dataclass
class Result:
    architecture: str
    score: float  # a grid's models on their test folds; candidates on validation clips
    costs: Costs
    time: Timing
    fits: bool
    model: ModelVersion | None
    link: str  # to its model, or to the form that makes one
    pareto: bool = False


def results_of(search: Search) -> list[Result]:
    is_grid = search.strategy == strategies.GRID
    role = Trial.Role.KEPT if is_grid else Trial.Role.CANDIDATE
    winner = search.model
    results = []
    for trial in search.trials.all():
        name, costs = trial.architecture_name, trial.costs
        if trial.role == role and trial.state == State.DONE and costs and (time := trial.time):
            has_won = winner and winner.architecture.name in (name, spaces.strip_search_pool(name))
            model = trial.model or (winner if has_won else None)
            score = (trial.model.score if trial.model else trial.score) or 0
            link = model.get_absolute_url() if model else search.training_link(name)
            fits = not search.find_violations(name, costs)
            results.append(Result(name, score, costs, time, fits, model, link))
    fitting = [result for result in results if result.fits]
    scores, times = [r.score for r in fitting], [r.time.ms_per_second for r in fitting]
    # A grid follows the second paper, whose front leaves memory out.
    sizes = [] if is_grid else [r.costs.memory_bytes for r in fitting]
    for index in strategies.find_pareto_front(scores, times, REAL_TIME_MS, sizes):
        fitting[index].pareto = True
    return results


def teacher_score(search: Search) -> float | None:
    """On the same clips as the results' scores."""
    return next((t.score for t in search.trials.all() if t.role == Trial.Role.TEACHER), None)
