"""The loss that makes a student's features predict its teacher's."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from nas.engine.architectures.layers import Architecture, trace_shapes
from nas.engine.data.cache import Ragged
from nas.engine.data.corpus import Indices
from nas.engine.training.batches import BatchOrigins
from nas.engine.training.crops import CropOrigins
from nas.engine.training.network import Network
from nas.engine.training.teacher import Teacher
from sensors_agent.frontend import Floats, LogMel

EMBEDDING_WEIGHT = MAP_WEIGHT = 4
MAP_STEP_SECONDS = 0.16  # the student's deepest layer that is at least this fine predicts the maps
EMBEDDING_SAMPLES_PER_CROP = 4
STATISTICS_ROW_COUNT = 4000


class Distiller(nn.Module):
    """Holds the linear projections from the student's features. They are not exported."""

    def __init__(
        self, teacher: Teacher, architecture: Architecture, network: Network, clips: Indices
    ) -> None:
        """`clips` are the training clips, from which the teacher's features are standardised."""
        super().__init__()
        self._teacher, self._activations = teacher, dict[str, Tensor]()
        shapes = [
            shape for *_, shape in trace_shapes(architecture.layers, architecture.front_end.shape)
        ]
        embeddings = _sample_rows(teacher.embeddings[0], clips)[:, 1:]
        self._embedding_mean, self._whitening = _fit_whitening(embeddings)
        self.embedding_projection = nn.Linear(int(np.prod(shapes[-2])), embeddings.shape[1])
        self._hooks = [network[-2].register_forward_hook(self._build_hook("embedding"))]
        self.map_projection: nn.Linear | None = None
        front_end = architecture.front_end
        if not (teacher.maps and isinstance(front_end, LogMel)):
            return
        min_steps = front_end.frames * front_end.hop / front_end.sample_rate / MAP_STEP_SECONDS
        index = max(
            (i for i, shape in enumerate(shapes) if shape[0] >= max(2, min_steps)), default=0
        )
        self._hooks.append(network[index].register_forward_hook(self._build_hook("map")))
        self._band_weights = _build_band_weights(
            front_end, shapes[index][1], teacher.band_centres_hz
        )
        maps = self._resample_bands(_sample_rows(teacher.maps[0], clips))
        self._map_mean = maps.mean(axis=0)
        self._map_deviation = (maps - self._map_mean).std(axis=(0, 1)) + np.float32(1e-6)
        self.map_projection = nn.Linear(shapes[index][2], maps.shape[2])

    def compute_loss(self, origins: BatchOrigins) -> Tensor:
        """Return the loss for the batch that the network has just run."""
        embeddings = _gather_targets(self._teacher.embeddings, origins, _average_embeddings)
        targets = (embeddings - self._embedding_mean) @ self._whitening
        features = self._activations["embedding"][: len(targets)].flatten(1).float()
        loss = EMBEDDING_WEIGHT * _compute_distance(self.embedding_projection(features), targets)
        if self.map_projection is None:
            return loss
        # Sliced after permuting, so that the gradient is channels last like the network's own.
        student_maps = self._activations["map"].permute(0, 2, 3, 1)[: len(targets)].float()

        def take_maps(table: Ragged, crops: CropOrigins) -> Floats:
            step_count, frame_count = student_maps.shape[1], crops.positions.shape[1]
            stride = 2 ** round(np.log2(frame_count / step_count))
            frames = np.minimum(np.arange(step_count) * stride + stride // 2, frame_count - 1)
            return _take_rows(table, crops.clips, crops.positions[:, frames])

        maps = self._resample_bands(_gather_targets(self._teacher.maps, origins, take_maps))
        targets = (maps - self._map_mean) / self._map_deviation
        return loss + MAP_WEIGHT * _compute_distance(self.map_projection(student_maps), targets)

    def remove_hooks(self) -> None:
        for hook in self._hooks:
            hook.remove()

    def _build_hook(self, name: str) -> Callable[[nn.Module, object, Tensor], None]:
        return lambda module, inputs, output: self._activations.update({name: output})

    def _resample_bands(self, rows: Floats) -> Floats:
        """Return (..., student bands, channels) from flattened maps."""
        maps = rows.reshape(*rows.shape[:-1], self._band_weights.shape[1], -1)
        return (torch.from_numpy(self._band_weights) @ torch.from_numpy(maps)).numpy()


def _gather_targets(
    tables: list[Ragged], origins: BatchOrigins, take: Callable[[Ragged, CropOrigins], Floats]
) -> Floats:
    """Return the teacher's rows for the labelled crops, mixed as they were, then the background."""
    values, mix_count = take(tables[0], origins.labelled), len(origins.mix_shares)
    labelled, partners = np.split(values, [len(values) - mix_count])
    shares = origins.mix_shares.reshape(-1, *[1] * (values.ndim - 1))
    labelled[:mix_count] = shares * labelled[:mix_count] + (1 - shares) * partners
    if origins.background is None:
        return labelled
    return np.concatenate([labelled, take(tables[1], origins.background)])


def _average_embeddings(table: Ragged, crops: CropOrigins) -> Floats:
    """Return each crop's embedding, as the level-weighted mean of those that it overlaps."""
    fractions = (np.arange(EMBEDDING_SAMPLES_PER_CROP) + 0.5) / EMBEDDING_SAMPLES_PER_CROP
    frames = (fractions * crops.positions.shape[1]).astype(int)
    rows = _take_rows(table, crops.clips, crops.positions[:, frames])
    weights = rows[..., :1] / rows[..., :1].sum(axis=1, keepdims=True)
    return np.asarray((weights * rows[..., 1:]).sum(axis=1))


def _take_rows(table: Ragged, clips: Indices, positions: np.ndarray) -> Floats:
    starts = table.offsets[clips, None]
    row_counts = table.offsets[clips + 1, None] - starts
    return table.rows.take(starts + (positions * row_counts).astype(int), axis=0)


def _sample_rows(table: Ragged, clips: Indices) -> Floats:
    random = np.random.default_rng(0)
    positions = random.random((STATISTICS_ROW_COUNT, 1))
    return _take_rows(table, random.choice(clips, STATISTICS_ROW_COUNT), positions)[:, 0]


def _fit_whitening(embeddings: Floats) -> tuple[Floats, Floats]:
    """Return the mean, and a matrix that halves the spread of the log eigenvalues."""
    mean, deviation = embeddings.mean(axis=0), embeddings.std(axis=0) + np.float32(1e-4)
    standardised = (embeddings - mean) / deviation
    variances, directions = np.linalg.eigh(standardised.T @ standardised / len(embeddings))
    return mean, directions * variances.clip(min=1e-2) ** -0.25 / deviation[:, None]


def _build_band_weights(front_end: LogMel, band_count: int, teacher_hz: np.ndarray) -> Floats:
    """Return (student bands, teacher bands) weights that interpolate on the mel scale."""
    low, high = np.log1p(np.array([front_end.low_hz, front_end.sample_rate / 2]) / 700)
    edges = np.linspace(low, high, front_end.mels + 2)
    centres = edges[1 + np.arange(band_count) * front_end.mels // band_count]
    indices = np.arange(len(teacher_hz))
    positions = np.interp(centres, np.log1p(teacher_hz / 700), indices)
    return np.asarray((1 - np.abs(positions[:, None] - indices)).clip(min=0), np.float32)


def _compute_distance(predicted: Tensor, targets: Floats) -> Tensor:
    """Return the mean cosine distance."""
    expected = nn.functional.normalize(torch.from_numpy(targets).to(predicted), dim=-1)
    lengths = torch.linalg.vector_norm(predicted, dim=-1).clamp(min=1e-8)
    return 1 - (torch.linalg.vecdot(predicted, expected) / lengths).mean()
