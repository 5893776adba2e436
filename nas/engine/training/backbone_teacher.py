"""The pretrained backbone as a teacher."""

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor, nn

from nas.engine.architectures.backbone import (
    BackboneDesign,
    build_architecture,
    build_audioset_architecture,
)
from nas.engine.architectures.layers import Dense
from nas.engine.training.backbone_store import BackboneStore
from nas.engine.training.checkpoints import load_backbone_network
from nas.engine.training.network import select_device
from sensors_agent.frontend import TINY, Floats, KaldiMel

MAP_BLOCK_COUNT, MAP_STRIDE = 12, 16  # that block's output has a step for 16 frames and 16 mels
# Embeddings are of short windows, so that each describes about as much audio as a student's crop.
EMBEDDING_FRAMES, EMBEDDING_HOP_FRAMES = 100, 50
MAX_BATCH_WINDOWS = 16


class BackboneTeacherModel:
    def __init__(self, store: BackboneStore) -> None:
        architecture = build_audioset_architecture(BackboneDesign(store.name), Dense(1))
        assert isinstance(architecture.front_end, KaldiMel)
        self._front_end = front_end = architecture.front_end
        self._device = select_device()
        modules = list(load_backbone_network(architecture, store.weights_path).to(self._device))
        truncated = build_architecture(BackboneDesign(store.name, MAP_BLOCK_COUNT), 1)
        # Without the hidden layer and the head, and without the pooling and the head.
        self._embedding_network = nn.Sequential(*modules[:-2])
        self._map_network = nn.Sequential(*modules[: len(truncated.layers) - 2])
        self.cache_key = f"teacher {store.weights_digest} {front_end!r}"
        self.sample_rate = front_end.sample_rate
        mel_step = np.log1p(front_end.high_hz / 700) / (front_end.mels + 1)
        self.band_centres_hz = 700 * np.expm1(np.arange(1, front_end.mels, MAP_STRIDE) * mel_step)

    def compute_embeddings(self, samples: Floats) -> Floats:
        power = self._front_end.analyse(samples)
        # Windows wrap around the clip's ends, as a student's crops do.
        margin = EMBEDDING_FRAMES // 2
        padded = np.pad(power, [(margin - EMBEDDING_HOP_FRAMES // 2, margin), (0, 0)], "wrap")
        windows = sliding_window_view(padded, EMBEDDING_FRAMES, axis=0).swapaxes(1, 2)
        windows = windows[::EMBEDDING_HOP_FRAMES]
        batches = np.array_split(windows, -(-len(windows) // MAX_BATCH_WINDOWS))
        embeddings = torch.cat([self._run(self._embedding_network, batch) for batch in batches])
        levels = np.sqrt(windows.mean(axis=(1, 2))) + TINY
        return np.column_stack([levels, embeddings.flatten(1).numpy()])

    def compute_maps(self, samples: Floats) -> Floats:
        power = self._front_end.analyse(samples)
        pieces = np.array_split(power, max(1, round(len(power) / self._front_end.frames)))
        maps = [self._run(self._map_network, piece[None])[0].permute(1, 2, 0) for piece in pieces]
        return torch.cat(maps).flatten(1).numpy()

    @torch.no_grad()
    def _run(self, network: nn.Module, power: Floats) -> Tensor:
        inputs = torch.from_numpy(np.ascontiguousarray(self._front_end.normalise(power)))
        outputs: Tensor = network(inputs.to(self._device)[..., None].permute(0, 3, 1, 2))
        return outputs.cpu()
