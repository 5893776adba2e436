"""The TFLite operators that export.py will produce, worked out without converting anything."""

import math
from dataclasses import dataclass
from typing import Literal

from msgspec import Struct

from nas.engine.architectures.layers import (
    Architecture,
    ChannelsToHeight,
    Conv,
    Dense,
    GlobalAverage,
    Layer,
    MaxPool,
    MeanPlusMax,
    PooledEmbedding,
    Residual,
    Shape,
    SqueezeExcite,
    trace_shapes,
)
from sensors_agent.frontend import AnyFrontEnd

Kind = Literal[
    "input",
    "pad",
    "conv",
    "pointwise",
    "depthwise",
    "pool",
    "transpose",
    "add",
    "dense",
    "output",
    "mean",
    "activation",
]


@dataclass(frozen=True)
class Operator:
    kind: Kind
    inputs: tuple[int, ...]  # positions of earlier operators
    shape: Shape  # of its output
    fan_in: int = 0  # weights per output channel
    batch_norm: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def biases(self) -> int:
        return self.shape[2] if self.fan_in else 0

    @property
    def weights(self) -> int:
        return self.fan_in * self.shape[2]

    @property
    def macs(self) -> int:
        return self.fan_in * self.size


class ImportedNetwork(Struct, frozen=True):
    """Someone else's file: it has operators, but no layers that we could train."""

    name: str
    front_end: AnyFrontEnd
    classes: int
    operators: tuple[Operator, ...]


Runnable = Architecture | ImportedNetwork


def list_operators(architecture: Runnable) -> list[Operator]:
    if isinstance(architecture, ImportedNetwork):
        return list(architecture.operators)
    graph = [Operator("input", (), architecture.front_end.shape)]
    _append_operators(graph, architecture.layers)
    graph.append(Operator("output", (len(graph) - 1,), graph[-1].shape))
    if architecture.has_other:
        graph.append(Operator("output", (len(graph) - 1,), (1, 1, architecture.classes)))
    return graph


def _append_operators(graph: list[Operator], layers: tuple[Layer, ...]) -> None:
    def add(kind: Kind, shape: Shape, fan_in: int = 0, batch_norm: bool = False) -> None:
        graph.append(Operator(kind, (len(graph) - 1,), shape, fan_in, batch_norm))

    for layer, (height, width, channels), result in trace_shapes(layers, graph[-1].shape):
        start = len(graph) - 1
        match layer:
            case Conv():
                if layer.pads_separately((height, width)):
                    rows, columns = layer.padding
                    add("pad", (height + 2 * rows, width + 2 * columns, channels))
                area = math.prod(layer.kernel)
                if layer.depthwise:
                    add("depthwise", result, area, layer.batch_norm)
                else:
                    kind: Kind = "pointwise" if area == 1 else "conv"
                    add(kind, result, area * channels, layer.batch_norm)
                if layer.hard_swish:
                    add("activation", result)
            case SqueezeExcite():
                add("mean", (1, 1, channels))
                add("dense", (1, 1, layer.hidden_units), channels)
                add("dense", (1, 1, channels), layer.hidden_units)
                add("activation", (1, 1, channels))
                graph.append(Operator("add", (start, len(graph) - 1), result))  # a multiplication
            case PooledEmbedding():
                add("mean", (1, 1, channels))
                if layer.hidden_units:
                    add("dense", (1, 1, layer.hidden_units), channels)
                add("activation", result)  # with the concatenation
            case MaxPool() | GlobalAverage():
                add("pool", result)
            case ChannelsToHeight():
                add("transpose", result)
            case Residual():
                _append_operators(graph, layer.layers)
                graph.append(Operator("add", (start, len(graph) - 1), result))
            case MeanPlusMax():
                add("pool", (height, 1, channels))
                graph += [Operator("pool", (start + 1,), result)] * 2
                graph.append(Operator("add", (start + 2, start + 3), result))
            case Dense():
                add("dense", (1, 1, layer.units * layer.pieces), height * width * channels)
                if layer.hard_swish or layer.pieces > 1:
                    add("activation", result)
