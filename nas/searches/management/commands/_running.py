"""What `train` and `search` share."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser
from tqdm import tqdm

from nas.datasets import class_lists
from nas.datasets.models import Dataset
from nas.engine.evaluation.results import RECIPES
from nas.registry.serializers import ModelVersionSerializer
from nas.searches.backbones import BACKBONE_CHOICES
from nas.searches.models import Search
from nas.searches.trials import run_here
from nas.support.commands import Result, progress_bar
from nas.support.names import find

_COMMON = (
    "target",
    "folds",
    "recipe",
    "budget",
    "epochs",
    "seed",
    "pretrain_epochs",
    "teacher",
    "backbone",
)


def add_run_arguments(parser: CommandParser, budget_help: str) -> None:
    add = parser.add_argument
    add("dataset")
    add("--budget", type=float, metavar="SECONDS", help=budget_help)
    add("--epochs", type=int, help="passes over the training clips, in place of a budget")
    add(
        "--folds",
        metavar="all|1,2",
        help="to test on (default: the first, or all if a class is thin); all then trains on all",
    )
    add("--recipe", choices=RECIPES, help="paper is the ESC-NAS paper's, for waveform networks")
    add("--pretrain", action="append", metavar="DATASET", help="train on it first; may be repeated")
    add("--pretrain-epochs", type=int, metavar="EPOCHS", help="default: as --epochs")
    add("--classes", metavar="urban|FILE", help="a class list to map every dataset's labels onto")
    add("--background", metavar="DATASET", help="other sounds, for the model to call unknown")
    add("--teacher", metavar="NAME|FOLDER", help="a Hugging Face audio model to learn from")
    add(
        "--backbone",
        choices=BACKBONE_CHOICES,
        help="pretrained on AudioSet (default: mn04 if available); none trains from scratch",
    )
    add("--seed", type=int)


def run_to_model(
    create: Callable[..., Search], options: dict[str, Any], *own_options: str
) -> tuple[Search, Result]:
    fields = {name: options[name] for name in (*_COMMON, *own_options) if options[name] is not None}
    fields["pretrain"] = [find(Dataset, name) for name in options["pretrain"] or ()]
    if options["background"]:
        fields["background"] = find(Dataset, options["background"])
    if classes := options["classes"]:
        is_file = classes not in class_lists.BUILT_IN and (
            Path(classes).suffix or Path(classes).exists()
        )
        fields["classes"] = (
            class_lists.read_mapping(Path(classes).read_bytes(), classes) if is_file else classes
        )
    dataset = find(Dataset, options["dataset"])
    with progress_bar() as show:
        search = create(dataset, **fields, may_read_folders=True, on_progress=show)
        if search.backbone_error:
            tqdm.write(search.backbone_error, sys.stderr)
        return search, ModelVersionSerializer(run_here(search, show)).data
