from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nas.engine.architectures.spaces import SPACES
from nas.engine.data import folds
from nas.engine.data.corpus import Corpus, CorpusClip
from nas.engine.search.strategies import (
    UNFIT,
    find_pareto_front,
    propose_next_architecture,
    select_winner,
)

LADDERS = ["compact", "escnas"]


def visit(space, score_of):
    names, scores = [], []
    while name := propose_next_architecture(SPACES[space].occam_grid, scores):
        names.append(name)
        scores.append(score_of(name))
    return names, scores


def test_occam_narrows_while_the_score_holds():
    by_width = {"k8": 0.6, "k16": 0.5, "k4": 0.6, "k2": 0.4}
    names, _ = visit("escnas", lambda name: by_width[name.split("-")[1]])
    assert [name.split("-p")[0].removeprefix("escnas-") for name in names] == [
        "k8-c2", "k8-c3", "k16-c2", "k16-c3", "k4-c2", "k4-c3", "k2-c2", "k2-c3",
    ]  # fmt: skip


@pytest.mark.parametrize("space", LADDERS)
def test_occam_finds_a_width_that_fits_wherever_it_is(space):
    for width in SPACES[space].occam_grid.widths:
        only = SPACES[space].occam_grid.name_at(width, 2)
        assert only in visit(space, lambda name, only=only: 0.5 if name == only else UNFIT)[0]


@given(st.sampled_from(LADDERS), st.data())
def test_occam_ends_and_never_repeats_itself(space, data):
    names, _ = visit(space, lambda name: data.draw(st.just(UNFIT) | st.floats(0, 1)))
    assert len(names) == len(set(names)) >= 2


def test_the_smaller_of_two_equals_wins():
    assert select_winner([0.9, 0.902, 0.8], sizes=[50, 90, 10]) == 0


def test_pareto_front():
    assert find_pareto_front([0.9, 0.8, 0.7, 0.9], [5, 1, 2, 6], limit=9) == [1, 0]


@given(
    st.lists(st.tuples(st.sets(st.integers(0, 4)), st.sampled_from("abcdefghijklmnop")), min_size=1)
)
def test_a_source_stays_in_one_fold_and_no_fold_is_empty(clips):
    labels, sources = zip(*clips, strict=True)
    assigned = folds.assign_folds(labels, sources)
    assert len(set(zip(sources, assigned, strict=True))) == len(set(sources))
    assert set(assigned) == set(range(1, min(5, len(set(sources))) + 1))


@given(st.lists(st.integers(0, 4), min_size=5))
def test_classes_are_spread_evenly(labels):
    counts = Counter(
        zip(
            labels,
            folds.assign_folds([[n] for n in labels], [*map(str, range(len(labels)))]),
            strict=True,
        )
    )
    for label in set(labels):
        per_fold = [counts[label, fold] for fold in range(1, 6)]
        assert max(per_fold) - min(per_fold) <= 1


def test_validation_clips_come_from_the_training_folds(corpus):
    split = folds.split_corpus(corpus, test_fold=2, validate=True)
    assert sorted([*split.training, *split.validation]) == [
        i for i in range(30) if corpus.folds[i] != 2
    ]
    assert set(corpus.targets[split.validation].argmax(axis=1)) == {0, 1, 2}


@pytest.mark.parametrize(
    ("groups", "validation"),
    [([(0, 200), (0, 30), (0, 56), (0, 20)], 56), ([(1, 10), *[(0, 1)] * 50], 10)],
)
def test_validation_is_near_a_fifth_and_never_takes_a_whole_class(groups, validation, tmp_path):
    rows = [(label, str(group)) for group, (label, size) in enumerate(groups) for _ in range(size)]
    clips = [CorpusClip(str(number), 1, source, None) for number, (_, source) in enumerate(rows)]
    targets = np.eye(2)[[label for label, _ in rows]]
    split = folds.split_corpus(Corpus(clips, targets, False, tmp_path), None, validate=True)
    assert len(split.validation) == validation
    assert not targets[split.validation, 1].any()
