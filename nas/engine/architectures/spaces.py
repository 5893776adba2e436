"""The families of architectures, and their names."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

from msgspec import structs

from nas.engine.architectures import backbone, compact
from nas.engine.architectures.compact import MAX_DEPTH
from nas.engine.architectures.layers import (
    Architecture,
    ChannelsToHeight,
    Conv,
    Dense,
    Dropout,
    GlobalAverage,
    Layer,
    MaxPool,
)
from sensors_agent.errors import InputError
from sensors_agent.frontend import LogMel, Waveform

DEFAULT_SPACE = DEFAULT_ARCHITECTURE = "compact"
BACKBONE_SPACE = "backbone"
PAPER_ARCHITECTURE = "escnas-k16-c4"


def build_escnas(k: int, c: int, classes: int, first_pool: int | None = None) -> Architecture:
    """Ranmal et al., Sensors 24:3749 (2024): c cells that grow from k filters."""
    layers: list[Layer] = [
        Conv(8, (1, 9), (1, 2), padded=False),
        Conv(64, (1, 5), (1, 2), padded=False),
        MaxPool((1, first_pool or 50)),
        ChannelsToHeight(),
        Conv(32),
        MaxPool(),
    ]
    filters, growth = k, 2.0
    for cell in range(1, c + 1):
        filters = math.ceil(filters * growth)
        growth -= 2**-cell
        layers += [Conv(filters), MaxPool()]
    layers += [Dropout(0.2), Conv(classes, (1, 1)), GlobalAverage(), Dense(classes)]
    name = f"escnas-k{k}-c{c}" + (f"-p{first_pool}" if first_pool else "")
    return Architecture(name, Waveform(20_000, 30_225), tuple(layers))


_URBAN_SIZES = {
    "small": ((16, 16, 32, 32, 48), 64),
    "medium": ((32, 48, 64, 64, 64), 128),
    "large": ((64, 64, 64, 96, 128), 128),
}


def build_urban(size: str, mels: int, classes: int) -> Architecture:
    """Cassens et al., Forum Acusticum 2025."""
    convolutions, units = _URBAN_SIZES[size]
    layers: list[Layer] = []
    for filters in convolutions:
        layers += [Conv(filters, batch_norm=False), MaxPool(round_up=True)]
    layers += [Dropout(0.2), Dense(units, relu=True), Dense(classes)]
    front_end = LogMel(48_000, fft_size=1024, hop=1024, mels=mels, frames=140)
    return Architecture(f"urban-{size}-{mels}", front_end, tuple(layers))


def build_by_name(
    name: str, classes: int, multi_label: bool = False, has_negatives: bool = False
) -> Architecture:
    has_other = has_negatives and not multi_label  # sigmoids can all say no without it
    found = _build_by_name(name, classes + has_other)
    return structs.replace(found, multi_label=multi_label, has_other=has_other)


def _build_by_name(name: str, classes: int) -> Architecture:
    typed = name.strip().lower()
    number = r"([1-9]\d{0,3})"
    if typed.split("-")[0] == DEFAULT_ARCHITECTURE:
        return compact.build_architecture(compact.parse_design(typed), classes)
    if backbone.is_backbone_name(typed):
        return backbone.build_architecture(backbone.parse_design(typed), classes)
    if found := re.fullmatch(rf"escnas-k{number}-c{number}(?:-p{number})?", typed):
        first_pool = int(found[3]) if found[3] else None
        return build_escnas(int(found[1]), _parse_depth(found[2]), classes, first_pool)
    if found := re.fullmatch(r"urban-(small|medium|large)-(32|64|104)", typed):
        return build_urban(found[1], int(found[2]), classes)
    raise InputError(
        f"No architecture is called {name!r}. Names look like mn04, compact, compact-w16-d3, "
        "escnas-k16-c4, escnas-k16-c4-p16 or urban-small-32."
    )


def _parse_depth(text: str) -> int:
    if int(text) > MAX_DEPTH:
        raise InputError(f"A depth of {text} is past the limit of {MAX_DEPTH}.")
    return int(text)


@dataclass(frozen=True)
class WidthDepthGrid:
    """The widths and depths of an Occam search, and the architecture's name at each."""

    name_at: Callable[[int, int], str]
    widths: tuple[int, ...]
    first_width: int
    depths: range


@dataclass(frozen=True)
class Space:
    title: str
    usual_strategy: str
    grid: tuple[str, ...]
    occam_grid: WidthDepthGrid | None = None


SPACES = {
    BACKBONE_SPACE: Space("The pretrained backbone, beside compact networks", "bayes", ()),
    "compact": Space(
        "Compact log-mel networks",
        "bayes",
        tuple(f"compact-w{width}-d{depth}" for width in (8, 16, 24) for depth in (2, 3, 4)),
        WidthDepthGrid(
            lambda w, d: f"compact-w{w}-d{d}", (4, 8, 16, 24, 32, 48, 64), 16, range(2, 6)
        ),
    ),
    "escnas": Space(
        "ESC-NAS waveform networks",
        "occam",
        tuple(f"escnas-k{k}-c{c}" for k in (8, 16, 32) for c in (2, 3, 4)),
        # The paper's search ties the first pool to k, which is why its RAM falls as k grows.
        WidthDepthGrid(
            lambda k, c: f"escnas-k{k}-c{c}-p{k}",
            (1, 2, 4, 8, 16, 32, 64, 128, 256),
            8,
            range(2, MAX_DEPTH + 1),
        ),
    ),
    "urban": Space(
        "The nine urban networks (grid only)",
        "grid",
        tuple(f"urban-{size}-{mels}" for size in _URBAN_SIZES for mels in (32, 64, 104)),
    ),
}


def strip_search_pool(name: str) -> str:
    """The ESC-NAS paper trains its winner with a first pool of 50, whatever the search used."""
    return re.sub(r"-p\d+$", "", name)
