"""The torch module for an architecture. Module i of a Sequential is layer i."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from nas.engine.architectures import layers as spec
from sensors_agent.classifier import WindowScorer
from sensors_agent.frontend import Floats, features


class Skip(nn.Sequential):
    def forward(self, maps: Tensor) -> Tensor:
        return maps + super().forward(maps)


class _ChannelsToHeight(nn.Module):
    def forward(self, maps: Tensor) -> Tensor:
        if maps.requires_grad:
            # Left transposed, the gradient would send the largest layers down torch's slow paths.
            maps.register_hook(
                lambda gradient: gradient.contiguous(memory_format=torch.channels_last)
            )
        return maps.transpose(1, 2).contiguous(memory_format=torch.channels_last)


class _MeanPlusMax(nn.Module):
    def forward(self, maps: Tensor) -> Tensor:
        # A pool, because a mean's gradient is not channels last, which slows the layers before.
        over_time = nn.functional.avg_pool2d(maps, (1, maps.shape[3]))
        return over_time.mean(dim=2, keepdim=True) + over_time.amax(dim=2, keepdim=True)


class _SqueezeExcite(nn.Module):
    def __init__(self, layer: spec.SqueezeExcite, taps: list[Tensor]) -> None:
        super().__init__()
        self.squeeze = nn.Linear(layer.channels, layer.hidden_units)
        self.excite = nn.Linear(layer.hidden_units, layer.channels)
        self._taps = taps if layer.tapped else None

    def forward(self, maps: Tensor) -> Tensor:
        means = maps.mean(dim=(2, 3))
        if self._taps is not None:
            self._taps.append(means)
        return maps * self.excite(self.squeeze(means).relu()).sigmoid()[:, :, None, None]


class _PooledEmbedding(nn.Module):
    def __init__(self, layer: spec.PooledEmbedding, channels: int, taps: list[Tensor]) -> None:
        super().__init__()
        self.hidden = nn.Linear(channels, layer.hidden_units) if layer.hidden_units else None
        self._taps = taps

    def forward(self, maps: Tensor) -> Tensor:
        parts = [*self._taps, maps.mean(dim=(2, 3))]
        self._taps.clear()
        if self.hidden:
            parts.append(nn.functional.hardswish(self.hidden(parts[-1])))
        return torch.cat(parts, dim=1)[:, :, None, None]


class _Dense(nn.Linear):
    def forward(self, maps: Tensor) -> Tensor:
        # Flattened channels last, as TFLite will do it.
        return super().forward(maps.permute(0, 2, 3, 1).flatten(1))[:, :, None, None]


class Network(nn.Sequential):
    """Takes (batch, height, width, 1), as the TFLite file does, and returns logits."""

    def __init__(self, architecture: spec.Architecture) -> None:
        super().__init__(
            *_build_modules(architecture.layers, architecture.front_end.shape, taps=[])
        )
        self.to(memory_format=torch.channels_last)

    def forward(self, inputs: Tensor) -> Tensor:
        return super().forward(inputs.permute(0, 3, 1, 2)).flatten(1).float()


class FloatModelScorer(WindowScorer):
    """A trained network before it is quantised."""

    def __init__(self, architecture: spec.Architecture, network: Network) -> None:
        self.front_end, self._architecture = architecture.front_end, architecture
        self._network = network.cpu().eval()

    def score_window(self, window: Floats) -> Floats:
        return self.score_batch([window])[0]

    @torch.inference_mode()
    def score_batch(self, windows: Sequence[Floats]) -> Floats:
        """In one call, because torch's cost for a call outweighs a small network's for a window."""
        inputs = np.stack([features(self.front_end, window) for window in windows])
        logits = self._network(torch.from_numpy(inputs))
        return convert_to_scores(logits, self._architecture.multi_label)[
            :, : self._architecture.classes
        ]


def select_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def convert_to_scores(logits: Tensor, multi_label: bool) -> Floats:
    return (logits.sigmoid() if multi_label else logits.softmax(dim=-1)).numpy()


def _build_activation(layer: spec.Conv | spec.Dense) -> nn.Module:
    if layer.hard_swish:
        return nn.Hardswish()
    return nn.ReLU(inplace=isinstance(layer, spec.Conv)) if layer.relu else nn.Identity()


def _build_modules(
    layers: tuple[spec.Layer, ...], shape: spec.Shape, taps: list[Tensor]
) -> list[nn.Module]:
    return [
        _build_module(layer, before, taps) for layer, before, _ in spec.trace_shapes(layers, shape)
    ]


def _build_module(layer: spec.Layer, shape: spec.Shape, taps: list[Tensor]) -> nn.Module:
    height, width, channels = shape
    match layer:
        case spec.Conv():
            convolution = nn.Conv2d(
                channels,
                layer.filters,
                layer.kernel,
                layer.stride,
                layer.padding,
                groups=channels if layer.depthwise else 1,
                bias=not layer.batch_norm,
            )
            if not layer.batch_norm:  # torch's default scale fades the signal layer by layer
                nn.init.kaiming_normal_(convolution.weight, nonlinearity="relu")
            norm = nn.BatchNorm2d(layer.filters) if layer.batch_norm else nn.Identity()
            return nn.Sequential(convolution, norm, _build_activation(layer))
        case spec.MaxPool():
            return nn.MaxPool2d(layer.size, ceil_mode=layer.round_up)
        case spec.ChannelsToHeight():
            return _ChannelsToHeight()
        case spec.Residual():
            return Skip(*_build_modules(layer.layers, shape, taps))
        case spec.Dropout():
            return nn.Dropout(layer.rate)
        case spec.GlobalAverage():
            return nn.AdaptiveAvgPool2d(1)
        case spec.MeanPlusMax():
            return _MeanPlusMax()
        case spec.SqueezeExcite():
            return _SqueezeExcite(layer, taps)
        case spec.PooledEmbedding():
            return _PooledEmbedding(layer, channels, taps)
        case spec.Dense():
            dense = _Dense(height * width * channels, layer.units)
            return nn.Sequential(dense, _build_activation(layer))
