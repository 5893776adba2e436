"""The compact space: a log-mel front end and a small convolutional network, both adjustable."""

import math
import re
from dataclasses import asdict, dataclass

from nas.engine.architectures.layers import (
    Architecture,
    Conv,
    Dense,
    Dropout,
    Layer,
    MeanPlusMax,
    Residual,
)
from sensors_agent.errors import InputError
from sensors_agent.frontend import LogMel

MAX_DEPTH = 12
MIN_FRAME_MS = 25
EXPANSION = 2


@dataclass(frozen=True)
class Design:
    width: int = 24  # stage n has 2 × n times as many channels
    depth: int = 3  # stages; each after the first halves time and frequency
    first: int = 16  # filters of the first convolution
    blocks: int = 1  # residual blocks in each stage
    kind: str = "sep"  # of those blocks
    stride: str = "22"  # of the second convolution, over time and over frequency
    rate: int = 16  # kHz
    mels: int = 64
    hop: int = 20  # ms
    tenths: int = 25  # of a second, in a window

    @property
    def name(self) -> str:
        """Width, depth, and whatever else differs from the usual."""
        usual = asdict(Design())
        parts = [
            f"{_LETTERS[field]}{value}"
            for field, value in asdict(self).items()
            if field in ("width", "depth") or value != usual[field]
        ]
        return "-".join(["compact", *parts])


_LETTERS = {
    "width": "w", "depth": "d", "first": "f", "blocks": "b", "kind": "", "stride": "s",
    "rate": "r", "mels": "m", "hop": "h", "tenths": "t",
}  # fmt: skip
# What a search tries. Most widths keep channels in the multiples of 16 that ESP-NN is fast at.
CHOICES: dict[str, tuple] = {
    "width": (4, 8, 16, 24, 28, 32, 48, 64),
    "depth": (2, 3, 4, 5),
    "first": (8, 16, 24),
    "blocks": (0, 1, 2),
    "kind": ("sep", "inv", "conv"),
    "stride": ("22", "21", "12"),
    "rate": (8, 16, 32),
    "mels": (32, 48, 64, 96),
    "hop": (10, 20, 32),
    "tenths": (10, 15, 20, 25, 38),
}
# What a name may ask for.
_RANGES = {
    "width": (1, 9999), "depth": (1, MAX_DEPTH), "first": (1, 256), "blocks": (0, 8),
    "rate": (4, 96), "mels": (8, 256), "hop": (4, 100), "tenths": (5, 100),
}  # fmt: skip
# It trains at half the speed, and overtakes the usual design after about 200 passes over the clips.
# Its long window is worth another point, and its arena stays under 300 KiB.
THOROUGH = Design(width=28, stride="21", tenths=38)
THOROUGH_EPOCHS, THOROUGH_SECONDS_PER_CLIP, THOROUGH_SECONDS = 200, 0.2, 80
# Best first. "compact" means the first that fits, and a search starts from it.
KNOWN_GOOD = (
    Design(),
    Design(first=8, tenths=20),
    Design(width=16, first=8),
    Design(width=16, first=8, mels=48, hop=32),
    Design(width=8, first=8, mels=48, hop=32),
    Design(width=8, depth=2, first=8, mels=32, hop=32),
    Design(width=4, depth=2, first=8, mels=32, hop=32, tenths=10),
)


def list_known_designs(clips: int, seconds: float | None, epochs: int | None) -> tuple[Design, ...]:
    """For a model that will train for this long."""
    enough = max(THOROUGH_SECONDS, THOROUGH_SECONDS_PER_CLIP * clips)
    has_time = (epochs or 0) >= THOROUGH_EPOCHS or (seconds or 0) >= enough
    return (THOROUGH, *KNOWN_GOOD) if has_time else KNOWN_GOOD


def parse_design(name: str) -> Design:
    """The parts may come in any order."""
    fields = {letter: field for field, letter in _LETTERS.items()}
    found: dict = {}
    for part in name.split("-")[1:]:
        numbered = re.fullmatch(r"([a-z])([0-9]{1,4})", part)
        letter, value = numbered.groups() if numbered else ("", part)
        field = fields.get(letter)
        if field in _RANGES:
            low, high = _RANGES[field]
            if not low <= int(value) <= high:
                raise InputError(f"In {name}, {part} is outside {letter}{low} to {letter}{high}.")
            value = int(value)
        elif field is None or value not in CHOICES[field]:
            raise InputError(
                f"{name} has the unknown part {part!r}. A full name looks like "
                "compact-w16-d3-f8-b2-inv-s21-r32-m48-h10-t15."
            )
        if field in found:
            raise InputError(f"{name} gives its {field} twice.")
        found[field] = value
    return Design(**found)


def build_architecture(design: Design, classes: int) -> Architecture:
    over_time, over_frequency = map(int, design.stride)
    step = 2 * design.width
    layers: list[Layer] = [
        Conv(design.first, stride=(2, 2)),
        Conv(step, stride=(over_time, over_frequency)),
    ]
    for channels in range(step, step * design.depth + 1, step):
        if channels > step:
            layers += [_build_depthwise(channels - step, stride=2), Conv(channels, (1, 1))]
        layers += [Residual(_build_block(design.kind, channels))] * design.blocks
    layers += [MeanPlusMax(), Dropout(0.1), Dense(classes)]
    frame_samples = max(1.5 * design.hop, MIN_FRAME_MS) * design.rate
    front_end = LogMel(
        design.rate * 1000,
        fft_size=2 ** math.ceil(math.log2(frame_samples)),
        hop=design.hop * design.rate,
        mels=design.mels,
        frames=design.tenths * 100 // design.hop,
    )
    return Architecture(design.name, front_end, tuple(layers))


def _build_block(kind: str, channels: int) -> tuple[Layer, ...]:
    if kind == "conv":
        return (Conv(channels),)
    widened = [Conv(channels * EXPANSION, (1, 1))] if kind == "inv" else []
    return _build_depthwise(channels), *widened, Conv(channels, (1, 1), relu=kind == "sep")


def _build_depthwise(channels: int, stride: int = 1) -> Conv:
    return Conv(channels, stride=(stride, stride), depthwise=True, relu=False)
