"""Checks a request for a search or a training run, and creates it with its first trial."""

import importlib.util
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
from django.db import transaction

from nas.datasets import class_lists
from nas.datasets.class_lists import ClassList
from nas.datasets.corpora import corpus_of, pretraining_corpus
from nas.datasets.models import Dataset, Snapshot
from nas.datasets.report import THIN_CLIPS
from nas.engine.architectures import compact, spaces
from nas.engine.architectures.backbone import DEFAULT_BACKBONE, is_backbone_name, parse_design
from nas.engine.data.folds import split_corpus
from nas.engine.evaluation.results import DEFAULT_RECIPE, PAPER_RECIPE, RECIPES, is_published_recipe
from nas.engine.hardware import costs, targets
from nas.engine.search import strategies
from nas.searches.backbones import (
    adapt_design,
    find_default_design,
    list_candidate_names,
    resolve_backbone,
)
from nas.searches.models import Search
from nas.searches.planning import plan_next_trial
from nas.searches.targets import find_target
from nas.support.downloads import OnProgress
from nas.support.jobs import State
from nas.support.names import choose
from sensors_agent.errors import InputError
from sensors_agent.frontend import Waveform

SEARCH_BUDGET, TRAINING_BUDGET = 300, 60
MAX_BUDGET = 30 * 24 * 3600
MIN_TEST_CLIPS = 2  # of each class, for one fold to be the default test
MAX_EPOCHS = 100_000
# Far above any sensor's limits. Past these, a training batch would not fit an ordinary machine.
MAX_FLASH_BYTES = MAX_ARENA_BYTES = 16 * 2**20


def create_search(
    dataset: Dataset,
    target: str | None = None,
    strategy: str = "",
    space: str = "",
    include_unfit: bool = False,
    backbone: str = "",
    on_progress: OnProgress = lambda title, share: None,
    **common: Any,
) -> Search:
    if target is None:
        is_paper = common.get("recipe") == PAPER_RECIPE
        target = targets.PAPER_TARGET if is_paper else targets.DEFAULT_TARGET
    search = _draft(dataset, target, SEARCH_BUDGET, **common)
    usual_space = "urban" if strategy == strategies.GRID else spaces.DEFAULT_SPACE
    search.space = space or ("escnas" if search.recipe == PAPER_RECIPE else usual_space)
    if space == spaces.BACKBONE_SPACE:
        backbone = backbone or DEFAULT_BACKBONE
    resolve_backbone(search, backbone, search.space == spaces.DEFAULT_SPACE, on_progress)
    is_open = (
        not space and search.space == spaces.DEFAULT_SPACE and strategy in ("", strategies.BAYES)
    )
    if is_open and find_default_design(search):
        search.space = spaces.BACKBONE_SPACE
    family = choose(spaces.SPACES, search.space, "space")
    search.strategy = strategy or family.usual_strategy
    search.include_unfit = include_unfit
    choose(strategies.STRATEGIES, search.strategy, "strategy")
    if search.target is None:
        raise InputError("A search needs a target.")
    is_backbone_space = search.space == spaces.BACKBONE_SPACE
    if is_backbone_space and not (search.backbone and search.strategy == strategies.BAYES):
        raise InputError("The backbone space needs a backbone and the bayes strategy.")
    if search.strategy == strategies.GRID:
        names = list(family.grid)
    elif family.occam_grid is None and not is_backbone_space:
        raise InputError(f"The {search.space} space is a fixed list: use the grid strategy.")
    elif include_unfit:
        raise InputError("Training what does not fit needs the grid strategy.")
    elif search.test_folds[1:]:
        raise InputError(
            "A search chooses on clips of the other folds, so only one fold can test its winner. "
            "Cross-validate the winner afterwards, with a training run."
        )
    elif is_backbone_space:
        names = list_candidate_names(search) or [search.backbone]
    elif family.occam_grid and search.strategy == strategies.OCCAM:
        names = [
            family.occam_grid.name_at(w, family.occam_grid.depths[0])
            for w in family.occam_grid.widths
        ]
    elif search.space == spaces.DEFAULT_SPACE:
        names = [design.name for design in compact.KNOWN_GOOD]
    else:
        raise InputError(f"The {search.strategy} strategy searches only the compact space.")
    if search.has_candidates and not common.get("folds"):
        _cross_validate_thin_classes(search)
    return _create(search, _first_that_fits(search, names))


def create_training(
    dataset: Dataset,
    architecture: str = "",
    target: str = "",
    backbone: str = "",
    on_progress: OnProgress = lambda title, share: None,
    **common: Any,
) -> Search:
    search = _draft(dataset, target, TRAINING_BUDGET, **common)
    usual = (
        spaces.PAPER_ARCHITECTURE if search.recipe == PAPER_RECIPE else spaces.DEFAULT_ARCHITECTURE
    )
    typed = architecture.strip().lower() or usual
    if is_backbone_name(typed):
        design = parse_design(typed)
        if backbone not in ("", design.backbone):
            raise InputError(
                f"The architecture {typed} needs the backbone {design.backbone}, not {backbone}."
            )
        backbone, typed = design.backbone, adapt_design(search, design).name
    resolve_backbone(search, backbone, typed.startswith(spaces.DEFAULT_ARCHITECTURE), on_progress)
    if not architecture.strip() and (default_design := find_default_design(search)):
        typed = default_design.name
    if not common.get("folds") and not is_published_recipe(search.recipe, typed):
        _cross_validate_thin_classes(search)
    is_default = typed == spaces.DEFAULT_ARCHITECTURE
    known = compact.list_known_designs(search.snapshot.clip_count, search.budget, search.epochs)
    names = [design.name for design in known] if is_default else [typed]
    search.architecture_name = search.architecture(_first_that_fits(search, names)).name
    estimate = costs.estimate_costs(search.architecture(search.architecture_name))
    is_too_large = estimate.flash_bytes > MAX_FLASH_BYTES or estimate.arena_bytes > MAX_ARENA_BYTES
    if is_too_large and not is_backbone_name(typed):
        raise InputError(f"{typed} is past the limit of 16 MiB of flash or arena.")
    return _create(search, search.architecture_name)


def _cross_validate_thin_classes(search: Search) -> None:
    """Test on every fold if a class is thin, so that its score does not rest on one clip."""
    corpus = corpus_of(search.snapshot, search.class_list)
    present = corpus.targets == 1
    test_counts = present[corpus.folds == search.test_folds[0]].sum(axis=0)
    is_thin = (present.sum(axis=0) < THIN_CLIPS) | (test_counts < MIN_TEST_CLIPS)
    # A dataset's own train and test split is two folds, and is kept.
    if is_thin.any() and len(search.snapshot.folds) > 2 and search.recipe != PAPER_RECIPE:
        search.test_folds, search.keeps_every_clip = search.snapshot.folds, True


def hand_to_workers(search: Search) -> Search:
    for trial in search.trials.filter(state=State.QUEUED):
        trial.wake_worker()
    return search


def _draft(
    dataset: Dataset,
    target: str,
    usual_budget: float,
    *,
    folds: str = "",
    recipe: str = DEFAULT_RECIPE,
    budget: float | None = None,
    epochs: int | None = None,
    seed: int = 0,
    pretrain: Sequence[Dataset] = (),
    pretrain_epochs: int | None = None,
    classes: str | Mapping[str, Sequence[str]] = "",
    background: Dataset | None = None,
    teacher: str = "",
    may_read_folders: bool = False,
) -> Search:
    """What searches and training runs have in common, checked and not yet saved."""
    own, earlier = dataset.snapshot(), [source.snapshot() for source in pretrain]
    others = background.snapshot() if background else None
    choose(RECIPES, recipe, "recipe")
    if budget is not None and epochs is not None:
        raise InputError("Give a time or a number of epochs, not both.")
    if budget is not None and not 0 < budget <= MAX_BUDGET:
        raise InputError(f"The budget must be above 0 and at most {MAX_BUDGET:,} seconds.")
    if not all(
        1 <= count <= MAX_EPOCHS for count in (epochs, pretrain_epochs) if count is not None
    ):
        raise InputError(f"Epochs run from 1 to {MAX_EPOCHS:,}.")
    if pretrain_epochs and not (pretrain and epochs):
        raise InputError(
            "Pretraining epochs need a dataset to pretrain on, and epochs instead of a budget."
        )
    if not 0 <= seed < 2**31:
        raise InputError(f"The seed must be from 0 to {2**31 - 1:,}.")

    class_list = None if classes == "" else class_lists.resolve(classes, [own, *earlier])
    class_list = _learnable(class_list, own, earlier, others)
    every_fold = folds.strip().lower() == "all"
    known = {str(fold): fold for fold in own.folds}
    typed = known if every_fold else dict.fromkeys(folds.replace(",", " ").split())
    return Search(
        dataset=dataset,
        snapshot=own,
        target_data=msgspec.to_builtins(find_target(target)) if target else None,
        test_folds=[choose(known, fold, "fold") for fold in typed] or own.folds[:1],
        keeps_every_clip=every_fold,
        recipe=recipe,
        seed=seed,
        budget=None if epochs else budget or usual_budget,
        epochs=epochs,
        class_list_data=msgspec.to_builtins(class_list),
        pretraining_ids=sorted({source.pk for source in earlier}),
        pretraining_epochs=pretrain_epochs,
        background_id=others.pk if others else None,
        teacher=_checked_teacher(teacher.strip(), may_read_folders),
    )


def _checked_teacher(name: str, may_read_folders: bool) -> str:
    if not name:
        return ""
    if not importlib.util.find_spec("transformers"):
        raise InputError("A teacher needs an extra. In the project: pip install -e '.[teacher]'")
    if may_read_folders and os.path.isdir(name):  # noqa: PTH112 (Path raises on overlong names)
        return str(Path(name).resolve())
    # The loader would take a name for a folder, if there were one.
    if not re.fullmatch(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", name) or Path(name).exists():
        folders = "a folder" if may_read_folders else "a folder if an administrator gives it"
        raise InputError(f"A teacher is a Hugging Face name such as owner/model, or {folders}.")
    return name


def _learnable(
    class_list: ClassList | None,
    dataset: Snapshot,
    pretrain: Sequence[Snapshot],
    background: Snapshot | None,
) -> ClassList | None:
    """A model keeps only the classes that its own dataset holds.

    Fine-tuning would let the others drift or unlearn them, with no clip to set a threshold on.
    """
    earlier = None
    if pretrain:
        earlier = pretraining_corpus(pretrain, dataset, class_list, background=background)
    if class_list is None:
        return None
    held = (corpus_of(dataset, class_list).targets == 1).any(axis=0)
    if not held.any():
        raise InputError(f"None of the labels of {dataset} maps onto that class list.")
    held_earlier = (earlier.targets == 1).any(axis=0) if earlier else held
    if not held_earlier.any():
        raise InputError("None of the pretraining labels maps onto that class list.")
    return [
        msgspec.structs.replace(entry, pretraining_only=not here)
        for entry, here, there in zip(class_list, held, held_earlier, strict=True)
        if here or there
    ]


@transaction.atomic
def _create(search: Search, example: str) -> Search:
    if search.recipe == PAPER_RECIPE:
        if not isinstance(search.architecture(example).front_end, Waveform):
            raise InputError("The paper's recipe is for waveform networks, such as escnas-k16-c4.")
        if search.multi_label or search.pretraining_ids or search.background_id or search.teacher:
            raise InputError(
                "The paper's recipe needs one label per clip, and does not pretrain "
                "or take a background or a teacher."
            )
    if search.pretraining_ids and is_backbone_name(example):
        raise InputError(f"{example} is pretrained on AudioSet, and takes no pretraining dataset.")
    if search.background_id:
        corpus = search.corpus()
        for fold in search.test_folds:
            split_corpus(corpus, fold)  # refuses a background that cannot be split
    search.save()
    plan_next_trial(search)
    return search


def _first_that_fits(search: Search, names: Sequence[str]) -> str:
    missed = {}
    for name in names:
        missed[name] = search.find_violations(name)
        if not missed[name]:
            return name
    nearest = min(missed, key=lambda name: max(miss.needed / miss.allowed for miss in missed[name]))
    target, reason = (
        search.target and search.target.name,
        targets.describe_violations(missed[nearest]),
    )
    if len(names) == 1:
        raise InputError(f"{nearest} does not fit {target}. {reason}")
    raise InputError(f"Nothing fits {target}. The nearest miss is {nearest}. {reason}")
