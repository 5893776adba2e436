import math
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nas.engine.architectures import compact, spaces
from nas.engine.architectures.compact import CHOICES, KNOWN_GOOD, Design
from nas.engine.architectures.graph import list_operators
from nas.engine.hardware import costs
from nas.engine.search import bayes
from nas.engine.search.strategies import find_pareto_front
from sensors_agent.errors import InputError

designs = st.builds(Design, **{name: st.sampled_from(found) for name, found in CHOICES.items()})


@given(designs, st.randoms())
def test_a_name_gives_its_design_back_in_any_order(design, random):
    parts = design.name.split("-")[1:]
    random.shuffle(parts)
    assert compact.parse_design("-".join(["compact", *parts])) == design
    assert len(design.name) <= 50, "the database's limit"


@given(st.lists(st.from_regex(r"[wdfbsrmht][0-9]{1,3}|sep|inv|conv|.{0,3}", fullmatch=True)))
def test_any_name_is_refused_or_has_costs(parts):
    try:
        architecture = spaces.build_by_name("-".join(["compact", *parts]), 3)
    except InputError:
        return
    assert costs.estimate_costs(architecture).flash_bytes > 0
    assert architecture.front_end.frames >= 1


@given(designs)
def test_the_space_avoids_the_esp32s_slow_operators(design):
    kinds = {operator.kind for operator in list_operators(compact.build_architecture(design, 3))}
    assert "transpose" not in kinds


def searched(seed, at_random, fits=lambda design: True, trials=14):
    """On a made-up dataset that wants 32 kHz, 96 mels and a short hop."""
    history = []
    for _ in range(trials):
        taken = [tried.design for tried in history]
        known = list(filter(fits, KNOWN_GOOD))
        design = bayes.propose_design(history, taken, known, fits, seed, at_random)
        merit = 0.5 + 0.1 * math.log2(design.rate / 16 * design.mels / 64 * 20 / design.hop)
        history.append(bayes.TrialRecord(design, merit, None, time=1, memory=1))
    return history


def test_it_starts_from_a_known_design_and_proposes_only_new_ones_that_fit():
    found = [tried.design for tried in searched(0, False, lambda design: design.width <= 16)]
    assert found[0] == next(design for design in KNOWN_GOOD if design.width <= 16)
    assert len(set(found)) == len(found)
    assert max(design.width for design in found) <= 16


def test_it_learns_from_its_trials():
    learnt, blind = (
        statistics.fmean(
            t.validation_map for seed in range(6) for t in searched(seed, at_random)[-6:]
        )
        for at_random in (False, True)
    )
    assert learnt > blind + 0.1


def test_it_ends_when_nothing_new_fits():
    only = KNOWN_GOOD[-1]
    assert bayes.propose_design([], [only], [only], lambda design: design == only, seed=0) is None


def test_a_trial_is_judged_only_against_peers_that_are_no_slower():
    history = [bayes.TrialRecord(Design(), None, early, time, 1) for early, time in
               [(0.4, 1), (0.6, 2), (0.9, 10)]]  # fmt: skip
    assert [bayes.compute_pruning_threshold(history, time) for time in (1, 2, 10)] == [
        None,
        0.5,
        0.6,
    ]


@pytest.mark.parametrize(("clips", "expected"), [(60, 0), (6000, 1)])
def test_a_small_lead_wins_only_on_many_clips(clips, expected):
    is_known = [True, False, True]
    assert bayes.select_winner(is_known, [0.9, 0.92, 0.5], clips) == expected
    assert bayes.select_winner(is_known, [0.7, 0.92, 0.92], clips) == 0, "it is only quick to train"


@given(st.lists(st.tuples(*[st.integers(0, 4)] * 3), unique=True, min_size=1))
def test_the_front_is_exactly_what_nothing_else_beats(points):
    scores, times, sizes = zip(*points, strict=True)
    unbeaten = {
        index
        for index, (score, time, size) in enumerate(points)
        if sum(s >= score and t <= time and m <= size for s, t, m in points) == 1
    }
    assert set(find_pareto_front(scores, times, 9, sizes)) == unbeaten
