"""Decides whether a run uses a pretrained backbone, and in which role."""

from dataclasses import replace

from nas.datasets.pretrained import WEIGHTS, fetch_backbone
from nas.engine.architectures.backbone import DEFAULT_BACKBONE, NO_BACKBONE, BackboneDesign
from nas.engine.evaluation.results import PAPER_RECIPE
from nas.searches.models import Search
from nas.support.downloads import OnProgress
from nas.support.names import choose
from sensors_agent.errors import InputError

BACKBONE_CHOICES = (*WEIGHTS, NO_BACKBONE)


def resolve_backbone(
    search: Search, requested: str, is_default_used: bool, on_progress: OnProgress
) -> None:
    """Set `search.backbone`. If the default is unavailable, set `search.backbone_error`.

    `requested` is the user's choice, and is empty if they made none.
    """
    if requested:
        choose(dict.fromkeys(BACKBONE_CHOICES), requested, "backbone")
    if requested == NO_BACKBONE:
        return
    if search.recipe == PAPER_RECIPE or search.teacher:
        if requested:
            other = "another teacher" if search.teacher else "the paper's recipe"
            raise InputError(f"The backbone {requested} cannot be combined with {other}.")
        return
    if not (requested or is_default_used):
        return
    try:
        search.backbone = fetch_backbone(requested or DEFAULT_BACKBONE, on_progress).name
    except InputError as error:
        if requested:
            raise
        search.backbone_error = f"Training from scratch, with no pretrained backbone: {error}"


def adapt_design(search: Search, design: BackboneDesign) -> BackboneDesign:
    """Return `design` in int8 if the target is a microcontroller, or too small for float32."""
    is_microcontroller = search.target is not None and search.target.processor == "esp32-s3"
    if is_microcontroller or search.find_violations(design.name):
        return replace(design, int8=True)
    return design


def find_default_design(search: Search) -> BackboneDesign | None:
    """Return the whole frozen backbone, if the run has one and it fits the target."""
    if not search.backbone or search.pretraining_ids:
        return None
    design = adapt_design(search, BackboneDesign(search.backbone))
    return None if search.find_violations(design.name) else design


def list_candidate_names(search: Search) -> list[str]:
    """Return the variants that a search tries and that fit, with the default first."""
    default = BackboneDesign(search.backbone)
    designs = (
        default,
        replace(default, block_count=12),
        replace(default, window_tenths=25),
        replace(default, fine_tuned=True),
        replace(default, block_count=6),
        replace(default, window_tenths=10),
        replace(default, block_count=12, window_tenths=25),
    )
    names = [adapt_design(search, design).name for design in designs]
    return [name for name in names if not search.find_violations(name)]
