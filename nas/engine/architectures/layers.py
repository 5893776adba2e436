"""An architecture is data: a front end and a list of layers.

training/network.py derives the torch module from it, training/export.py the TFLite graph, and
graph.py the costs.
Shapes are (height, width, channels). Log-mel input is (time, frequency, 1).
"""

from typing import Literal

from msgspec import Struct

from sensors_agent.errors import InputError
from sensors_agent.frontend import FrontEnd

Shape = tuple[int, int, int]
Pair = tuple[int, int]


class _Layer(Struct, frozen=True, tag=True):
    pass


class Conv(_Layer, frozen=True):
    """Followed by batch norm, or given a bias, and then usually by ReLU."""

    filters: int
    kernel: Pair = (3, 3)
    stride: Pair = (1, 1)
    padded: bool = True
    depthwise: bool = False
    batch_norm: bool = True
    relu: bool = True
    hard_swish: bool = False

    @property
    def padding(self) -> Pair:
        return (self.kernel[0] // 2, self.kernel[1] // 2) if self.padded else (0, 0)

    def pads_separately(self, size: Pair) -> bool:
        """Where SAME padding would be uneven, which ESP-NN computes wrongly."""
        return self.padding != (0, 0) and any(
            (side - 1) % stride for side, stride in zip(size, self.stride, strict=True)
        )


class MaxPool(_Layer, frozen=True):
    size: Pair = (2, 2)
    round_up: bool = False


class ChannelsToHeight(_Layer, frozen=True):
    """(1, time, channels) becomes a one-channel image."""


class Residual(_Layer, frozen=True):
    layers: tuple[Layer, ...]


class Dropout(_Layer, frozen=True):
    rate: float


class GlobalAverage(_Layer, frozen=True):
    pass


class MeanPlusMax(_Layer, frozen=True):
    """Average over frequency, then mean plus max over time: steady and brief sounds both count."""


class SqueezeExcite(_Layer, frozen=True):
    """Scales each channel by a gate that two dense layers compute from the channel means."""

    channels: int
    hidden_units: int
    tapped: bool = False  # its channel means also go to the PooledEmbedding


class PooledEmbedding(_Layer, frozen=True):
    """The channel means of each tapped layer and of its input, then any hidden units."""

    tapped_channels: int = 0
    hidden_units: int = 0  # a hard-swish dense layer on the means of its input


class Dense(_Layer, frozen=True):
    """Flattens its input."""

    units: int
    relu: bool = False
    hard_swish: bool = False
    pieces: int = 1  # in a head, each unit is the maximum of this many linear functions


Layer = (
    Conv
    | MaxPool
    | ChannelsToHeight
    | Residual
    | Dropout
    | GlobalAverage
    | MeanPlusMax
    | SqueezeExcite
    | PooledEmbedding
    | Dense
)


class Architecture(Struct, frozen=True):
    name: str
    front_end: FrontEnd
    layers: tuple[Layer, ...]
    multi_label: bool = False  # a sigmoid for each class, in place of a softmax
    # The softmax has a last unit for background sound, which the exported file leaves out.
    has_other: bool = False
    number_type: Literal["int8", "float32"] = "int8"
    backbone: str = ""  # the pretrained weights that it starts from
    frozen_layer_count: int = 0  # training leaves this many leading layers unchanged

    @property
    def head(self) -> Dense:
        head = self.layers[-1]
        assert isinstance(head, Dense)
        return head

    @property
    def classes(self) -> int:
        return self.head.units - self.has_other

    @property
    def trains_head_only(self) -> bool:
        return self.frozen_layer_count == len(self.layers) - 1


class InfeasibleError(InputError):
    """The layers shrink their input to nothing."""


def compute_output_shape(layer: Layer, shape: Shape) -> Shape:
    height, width, channels = shape
    match layer:
        case Conv():
            height, width = (
                (side + 2 * padding - kernel) // stride + 1
                for side, padding, kernel, stride in zip(
                    shape[:2], layer.padding, layer.kernel, layer.stride, strict=True
                )
            )
            channels = layer.filters
        case MaxPool():
            height, width = (
                -(-side // size) if layer.round_up else side // size
                for side, size in zip(shape[:2], layer.size, strict=True)
            )
        case ChannelsToHeight():
            height, channels = channels, height
        case GlobalAverage() | MeanPlusMax():
            height = width = 1
        case PooledEmbedding():
            height, width, channels = 1, 1, channels + layer.tapped_channels + layer.hidden_units
        case Dense():
            height, width, channels = 1, 1, layer.units
    if min(height, width) < 1:
        raise InfeasibleError(
            f"The network is too deep: a {shape[0]}×{shape[1]} map cannot shrink further."
        )
    return height, width, channels


def trace_shapes(layers: tuple[Layer, ...], shape: Shape) -> list[tuple[Layer, Shape, Shape]]:
    """Each layer with the shapes that go in and come out."""
    traced = []
    for layer in layers:
        traced.append((layer, shape, shape := compute_output_shape(layer, shape)))
    return traced
