"""What an architecture costs on a device, estimated before any training or conversion."""

from msgspec import Struct

from nas.engine.architectures.graph import Operator, Runnable, list_operators
from nas.engine.architectures.layers import Architecture
from sensors_agent.frontend import window_seconds

# Bytes of bookkeeping, fitted to exported files and to TFLite Micro's own accounts.
_FLASH_BASE, _FLASH_PER_OPERATOR, _FLASH_PER_WEIGHTED, _FLASH_PER_CHANNEL = 504, 195, 234, 28
_ARENA_BASE, _ARENA_PER_OPERATOR, _ARENA_PER_WEIGHTED, _ARENA_PER_CHANNEL = 940, 120, 131, 8


class Costs(Struct, frozen=True):
    parameters: int
    stored_values: int  # with batch-norm statistics
    macs_per_second: int  # of audio, in the network
    flash_bytes: int
    arena_bytes: int
    scratch_bytes: int  # what ESP-NN's kernels need on top of the arena; always an estimate
    flash_measured: bool = False
    arena_measured: bool = False

    @property
    def memory_bytes(self) -> int:
        return self.flash_bytes + self.arena_bytes


def estimate_costs(architecture: Runnable) -> Costs:
    graph = list_operators(architecture)
    weights = sum(operator.weights for operator in graph)
    channels = sum(operator.biases for operator in graph)
    normed = sum(operator.biases for operator in graph if operator.batch_norm)
    weighted = sum(1 for operator in graph if operator.weights)
    macs = sum(operator.macs for operator in graph)
    is_float = isinstance(architecture, Architecture) and architecture.number_type == "float32"
    value_bytes = 4 if is_float else 1
    return Costs(
        parameters=weights + channels + normed,
        stored_values=weights + channels + 3 * normed,
        macs_per_second=round(macs / window_seconds(architecture.front_end)),
        flash_bytes=value_bytes * weights
        + _FLASH_BASE
        + _FLASH_PER_OPERATOR * len(graph)
        + _FLASH_PER_WEIGHTED * weighted
        + (value_bytes if is_float else _FLASH_PER_CHANNEL) * channels,
        arena_bytes=value_bytes * _plan_arena_bytes(graph)
        + _ARENA_BASE
        + _ARENA_PER_OPERATOR * len(graph)
        + _ARENA_PER_WEIGHTED * weighted
        + _ARENA_PER_CHANNEL * channels,
        scratch_bytes=max(_estimate_scratch_bytes(graph, operator) for operator in graph),
    )


def _estimate_scratch_bytes(graph: list[Operator], operator: Operator) -> int:
    if operator.kind not in ("conv", "pointwise", "depthwise"):
        return 0
    height, width, channels = graph[operator.inputs[0]].shape
    if operator.kind == "pointwise":
        return operator.weights + 16 * channels
    if operator.shape[:2] == (height, width):  # the kernel pads it
        height, width = height + 2, width + 2
    padded = height * width * channels
    return padded if operator.kind == "depthwise" else 2 * (padded + operator.weights)


def _plan_arena_bytes(graph: list[Operator]) -> int:
    """Lay tensors out as TFLite Micro does: largest first, each in the lowest gap that is free."""
    last_use = list(range(len(graph)))
    for position, operator in enumerate(graph):
        for source in operator.inputs:
            last_use[source] = position
    sizes = [-(-operator.size // 16) * 16 for operator in graph]
    offsets: dict[int, int] = {}
    for tensor in sorted(range(len(graph)), key=lambda tensor: (-sizes[tensor], -tensor)):
        alive = [
            other for other in offsets if other <= last_use[tensor] and tensor <= last_use[other]
        ]
        offset = 0
        for other in sorted(alive, key=offsets.__getitem__):
            if offsets[other] - offset >= sizes[tensor]:
                break
            offset = max(offset, offsets[other] + sizes[other])
        offsets[tensor] = offset
    return max(offset + sizes[tensor] for tensor, offset in offsets.items())
