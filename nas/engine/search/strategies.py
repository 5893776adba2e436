"""The strategies, and how scored architectures are compared. bayes.py has the sampled ones.

Occam is a generator that yields names and is sent each one's score. It keeps no other state,
so a search resumes anywhere by replaying the scores it has stored.
"""

from collections.abc import Generator, Sequence

from nas.engine.architectures.spaces import WidthDepthGrid

STRATEGIES = {
    "bayes": "Bayesian: learn from each trial what to try next",
    "occam": "Occam: grow the network while that helps",
    "grid": "Grid: make a model of every network",
    "random": "Random: a baseline for the others",
}
BAYES, OCCAM, GRID, RANDOM = STRATEGIES
TOLERANCE = 0.005
UNFIT = -1.0  # the score of an architecture that was skipped

Strategy = Generator[str, float]


def iter_occam_proposals(grid: WidthDepthGrid) -> Strategy:
    """ColabNAS's greedy search, as ESC-NAS uses it: grow only while growing pays."""

    def deepen(width: int) -> Generator[str, float, float]:
        best = UNFIT
        for depth in grid.depths:
            score = yield grid.name_at(width, depth)
            if score <= best:
                break
            best = score
        return best

    start = grid.widths.index(grid.first_width)
    first = yield from deepen(grid.widths[start])
    best = yield from deepen(grid.widths[start + 1])
    if best <= first:
        best = first
        for width in reversed(grid.widths[:start]):
            score = yield from deepen(width)
            if score < best:
                break
            best = score
        if best != UNFIT:
            return
        # Nothing narrow fits, but in the ESC-NAS space a wider network needs less RAM.
    for width in grid.widths[start + 2 :]:
        score = yield from deepen(width)
        if best != UNFIT and score <= best + TOLERANCE:
            return
        best = score


def propose_next_architecture(grid: WidthDepthGrid, scores: Sequence[float]) -> str | None:
    """What follows trials that had these scores, or None when the search has finished."""
    proposals = iter_occam_proposals(grid)
    try:
        name = next(proposals)
        for score in scores:
            name = proposals.send(score)
    except StopIteration:
        return None
    return name


def select_winner(scores: Sequence[float], sizes: Sequence[float]) -> int:
    """The smallest of those that are as good as the best."""
    good = [index for index, score in enumerate(scores) if score >= max(scores) - TOLERANCE]
    return min(good, key=sizes.__getitem__)


def find_pareto_front(
    scores: Sequence[float], times: Sequence[float], limit: float, sizes: Sequence[float] = ()
) -> list[int]:
    """Those within the time limit that no other matches on score, time and size, quickest first."""
    sizes = sizes or [0] * len(scores)
    front: list[int] = []
    for index in sorted(range(len(scores)), key=lambda i: (times[i], -scores[i], sizes[i])):
        is_matched = any(scores[i] >= scores[index] and sizes[i] <= sizes[index] for i in front)
        if times[index] <= limit and not is_matched:
            front.append(index)
    return front
