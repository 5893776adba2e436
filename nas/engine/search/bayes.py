"""Which compact design to try next, by Optuna's samplers.

The study is rebuilt from the stored trials for each proposal, so a search resumes anywhere.
"""

import math
import random
import statistics
import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from itertools import compress

from nas.engine.architectures.compact import CHOICES, Design

ATTEMPTS = 200  # at a design that fits and is new; only the first few ask the model
MODELLED_ATTEMPTS = 10
# Validation mAP that a proposal would give up, at most, to halve its time or its memory.
MAX_TRADE = 0.03
# A trial is checked for pruning once, this far through its schedule.
PRUNING_PROGRESS = 0.4
MIN_PEERS = 2
PEER_TIME = 1.25  # so that a quick network is not stopped for scoring below slow ones


@dataclass(frozen=True)
class TrialRecord:
    design: Design
    validation_map: float | None  # None when it was stopped or did not fit
    early_validation_map: float | None
    time: float
    memory: float


def propose_design(
    history: Sequence[TrialRecord],
    taken: Sequence[Design],
    known: Sequence[Design],
    fits: Callable[[Design], bool],
    seed: int,
    at_random: bool = False,
) -> Design | None:
    """`taken` is every design so far, finished or not. `known` are good and fit, best first."""
    import optuna  # takes half a second, which pages and other commands need not pay

    unused = [design for design in known if design not in taken]
    # The best, and then a much cheaper one, to give the model both ends of the front.
    if not at_random and unused and len(taken) < 2:
        return unused[len(unused) // 2 if taken else 0]

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    draw = random.Random(f"{seed} {len(taken)}")
    space: dict[str, optuna.distributions.BaseDistribution] = {
        name: optuna.distributions.CategoricalDistribution(options)
        if isinstance(options[0], str)
        else optuna.distributions.IntDistribution(0, len(options) - 1)
        for name, options in CHOICES.items()
    }
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=1, multivariate=True, seed=draw.getrandbits(32)
        )
    study = optuna.create_study(direction="maximize", sampler=sampler)
    # One objective, weighted afresh for each proposal, spreads the trials along the Pareto front.
    for_time, for_memory = (MAX_TRADE * draw.random() ** 3 for _ in range(2))
    for record in history:
        price = for_time * math.log2(record.time) + for_memory * math.log2(record.memory)
        study.add_trial(
            optuna.trial.create_trial(
                params=_encode_design(record.design),
                distributions=space,
                value=(record.validation_map or 0) - price,
            )
        )
    for attempt in range(ATTEMPTS):
        if attempt == (0 if at_random else MODELLED_ATTEMPTS):
            study.sampler = optuna.samplers.RandomSampler(draw.getrandbits(32))
        trial = study.ask(space)
        design = _decode_design(trial.params)
        if design not in taken and fits(design):
            return design
        study.tell(trial, state=optuna.trial.TrialState.FAIL)
    return unused[0] if unused else None


def compute_pruning_threshold(history: Sequence[TrialRecord], time: float) -> float | None:
    """Return the validation mAP required at PRUNING_PROGRESS: the median of similar trials'."""
    peers = [
        t.early_validation_map
        for t in history
        if t.early_validation_map and t.time <= time * PEER_TIME
    ]
    return statistics.median(peers) if len(peers) >= MIN_PEERS else None


def select_winner(is_known: Sequence[bool], validation_maps: Sequence[float], clips: int) -> int:
    """The first is known to be good, and wins unless a new design is clearly better.

    Short trials flatter quick networks, so a new one must also lead the quick known design. Its
    lead must be more than the luckiest of so many trials would have on so few clips.
    """
    known = list(compress(validation_maps, is_known))
    to_beat = max([validation_maps[0], *known])
    noise_margin = math.sqrt(2 * math.log(len(validation_maps)) * to_beat * (1 - to_beat) / clips)
    best = max(range(len(validation_maps)), key=validation_maps.__getitem__)
    return best if validation_maps[best] > to_beat + noise_margin else 0


def _encode_design(design: Design) -> dict[str, int | str]:
    """Numbers become their places among the choices, so that neighbours count as near."""
    return {
        name: value if isinstance(value, str) else CHOICES[name].index(value)
        for name, value in asdict(design).items()
    }


def _decode_design(params: dict[str, int | str]) -> Design:
    values: dict = {k: v if isinstance(v, str) else CHOICES[k][v] for k, v in params.items()}
    return Design(**values)
