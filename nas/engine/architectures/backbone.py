"""The pretrained backbones: EfficientAT's MobileNetV3 networks (Schmid et al., ICASSP 2023)."""

import re
from dataclasses import dataclass

from nas.engine.architectures.layers import (
    Architecture,
    Conv,
    Dense,
    Layer,
    PooledEmbedding,
    Residual,
    SqueezeExcite,
)
from sensors_agent.errors import InputError
from sensors_agent.frontend import KaldiMel

WIDTH_MULTIPLIERS = {"mn04": 0.4, "mn10": 1.0}
DEFAULT_BACKBONE, NO_BACKBONE = "mn04", "none"
AUDIOSET_CLASS_COUNT = 527
SAMPLE_RATE = 32_000
PEAK_POWER = 0.1
FINE_TUNED_BLOCK_COUNT = 3
# MobileNetV3-Large at width 1: kernel, expanded channels, output channels, stride, and whether
# the block has squeeze-and-excitation.
_BLOCKS = (
    (3, 16, 16, 1, False), (3, 64, 24, 2, False), (3, 72, 24, 1, False), (5, 72, 40, 2, True),
    (5, 120, 40, 1, True), (5, 120, 40, 1, True), (3, 240, 80, 2, False), (3, 200, 80, 1, False),
    (3, 184, 80, 1, False), (3, 184, 80, 1, False), (3, 480, 112, 1, True), (3, 672, 112, 1, True),
    (5, 672, 160, 2, True), (5, 960, 160, 1, True), (5, 960, 160, 1, True),
)  # fmt: skip
_FIRST_HARD_SWISH_BLOCK = 7
_NAME_PATTERN = re.compile(r"(mn\d\d)(?:-b(\d{1,4}))?(?:-t(\d{1,4}))?(-ft)?(-int8)?")


@dataclass(frozen=True)
class BackboneDesign:
    backbone: str = DEFAULT_BACKBONE
    block_count: int = len(_BLOCKS)
    window_tenths: int = 50  # of a second
    fine_tuned: bool = False
    int8: bool = False

    @property
    def name(self) -> str:
        parts = {
            f"b{self.block_count}": self.block_count != BackboneDesign.block_count,
            f"t{self.window_tenths}": self.window_tenths != BackboneDesign.window_tenths,
            "ft": self.fine_tuned,
            "int8": self.int8,
        }
        return "-".join([self.backbone, *(part for part, is_used in parts.items() if is_used)])


def is_backbone_name(name: str) -> bool:
    return name.split("-")[0] in WIDTH_MULTIPLIERS


def parse_design(name: str) -> BackboneDesign:
    if not (match := _NAME_PATTERN.fullmatch(name)):
        raise InputError(f"{name} is not a backbone name. A full one is mn04-b12-t30-ft-int8.")
    design = BackboneDesign(
        match[1],
        int(match[2] or BackboneDesign.block_count),
        int(match[3] or BackboneDesign.window_tenths),
        bool(match[4]),
        bool(match[5]),
    )
    if not (4 <= design.block_count <= len(_BLOCKS) and 5 <= design.window_tenths <= 100):
        raise InputError(f"In {name}, b must be 4 to {len(_BLOCKS)}, and t must be 5 to 100.")
    return design


def build_architecture(design: BackboneDesign, class_count: int) -> Architecture:
    """Return the backbone with a linear head on its output and its mid-level channel means."""
    blocks = _build_blocks(design, tapped=True)
    layers = [layer for block in blocks for layer in block]
    inner_layers = [
        inner
        for layer in layers
        for inner in (layer.layers if isinstance(layer, Residual) else (layer,))
    ]
    tapped_channels = sum(
        layer.channels for layer in inner_layers if isinstance(layer, SqueezeExcite)
    )
    frozen_layer_count = len(layers) + 1
    if design.fine_tuned:
        frozen_layer_count = sum(
            map(len, blocks[: 1 + design.block_count - FINE_TUNED_BLOCK_COUNT])
        )
    # AudioSet's hidden layer helps to reject unfamiliar sounds, but would not fit a 1 MiB target.
    has_hidden = design.block_count == len(_BLOCKS) and not design.int8
    embedding = PooledEmbedding(tapped_channels, _count_hidden_units(design) if has_hidden else 0)
    layers += [embedding, Dense(class_count)]
    return _assemble_architecture(design, design.name, layers, frozen_layer_count)


def build_audioset_architecture(design: BackboneDesign, head: Dense) -> Architecture:
    """Return the published network, with `head` in place of its 527 outputs."""
    layers = [layer for block in _build_blocks(design, tapped=False) for layer in block]
    layers += [PooledEmbedding(), Dense(_count_hidden_units(design), hard_swish=True), head]
    name = f"{design.name}-audioset"
    return _assemble_architecture(design, name, layers, len(layers), multi_label=True)


def _assemble_architecture(
    design: BackboneDesign,
    name: str,
    layers: list[Layer],
    frozen_layer_count: int,
    multi_label: bool = False,
) -> Architecture:
    front_end = KaldiMel(
        SAMPLE_RATE,
        window_samples=design.window_tenths * SAMPLE_RATE // 10,
        fft_size=1024,
        frame_samples=800,
        hop=320,
        mels=128,
        high_hz=15_000.0,
        preemphasis=0.97,
        peak_power=PEAK_POWER,
    )
    return Architecture(
        name,
        front_end,
        tuple(layers),
        multi_label,
        number_type="int8" if design.int8 else "float32",
        backbone=design.backbone,
        frozen_layer_count=frozen_layer_count,
    )


def _build_blocks(design: BackboneDesign, tapped: bool) -> list[list[Layer]]:
    """Return the stem, each block and, unless the network is truncated, the last convolution."""
    multiplier = WIDTH_MULTIPLIERS[design.backbone]
    channels = _round_channels(16 * multiplier)
    blocks: list[list[Layer]] = [[_build_conv(channels, 3, stride=2, activation="hard_swish")]]
    for number, row in enumerate(_BLOCKS[: design.block_count], start=1):
        kernel, expanded, filters, stride, has_squeeze = row
        expanded, filters = (_round_channels(count * multiplier) for count in (expanded, filters))
        activation = "hard_swish" if number >= _FIRST_HARD_SWISH_BLOCK else "relu"
        block: list[Layer] = []
        if expanded != channels:
            block.append(_build_conv(expanded, activation=activation))
        block.append(_build_conv(expanded, kernel, stride, activation, depthwise=True))
        if has_squeeze:
            block.append(SqueezeExcite(expanded, _round_channels(expanded // 4), tapped))
        block.append(_build_conv(filters))
        blocks.append([Residual(tuple(block))] if stride == 1 and filters == channels else block)
        channels = filters
    if design.block_count == len(_BLOCKS):
        blocks.append([_build_conv(6 * channels, activation="hard_swish")])
    return blocks


def _build_conv(
    filters: int, kernel: int = 1, stride: int = 1, activation: str = "", depthwise: bool = False
) -> Conv:
    """The checkpoint's batch norm is folded into the weights, so it stays frozen."""
    return Conv(
        filters,
        (kernel, kernel),
        (stride, stride),
        depthwise=depthwise,
        batch_norm=False,
        relu=activation == "relu",
        hard_swish=activation == "hard_swish",
    )


def _count_hidden_units(design: BackboneDesign) -> int:
    return _round_channels(1280 * WIDTH_MULTIPLIERS[design.backbone])


def _round_channels(count: float) -> int:
    """Return the nearest multiple of 8, or the next one if that loses more than 10%."""
    rounded = max(8, int(count + 4) // 8 * 8)
    return rounded + 8 if rounded < 0.9 * count else rounded
