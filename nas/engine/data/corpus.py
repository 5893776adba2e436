"""A dataset as training sees it. Audio and features live in memory-mapped cache files."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
from msgspec import structs

from nas.engine.audio.decoding import iter_resampled_blocks
from nas.engine.data import cache
from nas.engine.data.cache import Ragged
from nas.engine.parallel import ordered_map
from sensors_agent.frontend import Floats, FrontEnd, LogMel, MelFrontEnd, Waveform

FRAMES_AT_ONCE = 4096  # an hour's would take gigabytes, in each thread

Indices = np.ndarray  # positions in Corpus.clips


@dataclass(frozen=True)
class CorpusClip:
    digest: str  # the same for its copies
    fold: int
    source: str
    open: Callable[[], IO[bytes]]


class Corpus:
    # Scoring reads the audio again. Pretraining does not, so it need not keep gigabytes of it.
    is_scored = True
    is_synthetic = False
    background: Corpus | None = None  # clips that hold none of the classes

    def __init__(
        self,
        clips: Sequence[CorpusClip],
        targets: Floats,
        multi_label: bool,
        cache_directory: Path,
        checkpoint: Callable[[], None] = lambda: None,
    ) -> None:
        """`targets` is as in metrics.py. `checkpoint` is called often, and may raise to stop."""
        self.clips = clips
        self.targets = targets
        self.multi_label = multi_label
        self.folds = np.array([clip.fold for clip in clips])
        self._cache = cache_directory
        self.shared_cache_directory = cache_directory  # for what does not depend on these clips
        self.checkpoint = checkpoint

    def load_audio(self, sample_rate: int) -> Ragged:
        if not self.clips:
            return Ragged(np.empty((0, 1), np.float32), np.zeros(1, int))
        return self._load_cached(
            f"audio {sample_rate}", lambda i: self.decode(i, sample_rate)[:, None]
        )

    def load_features(self, front_end: FrontEnd) -> Ragged:
        """What the front end computes before it normalises: samples, or frames of mel power."""
        rate = front_end.sample_rate
        if isinstance(front_end, Waveform):
            return self.load_audio(rate)
        audio = self.load_audio(rate) if self.is_scored else None

        def analyse(index: int) -> Floats:
            samples = audio[index][:, 0] if audio else self.decode(index, rate)
            return _compute_mel_power(front_end, _repeat_to_length(rate, samples))

        # Windows of any length share the frames.
        return self._load_cached(repr(_resize_window(front_end, 0)), analyse)

    def load_embeddings(
        self, name: str, embed: Callable[[int], Floats], on_progress: Callable[[float], None]
    ) -> Ragged:
        """Return each clip's rows. They are small and slow to compute, so more files are kept."""

        def iter_rows() -> Iterator[Floats]:
            for index, rows in enumerate(ordered_map(embed, range(len(self.clips)))):
                on_progress(index / len(self.clips))
                yield rows

        directory = self._cache / "embeddings"
        rows = self._iter_with_checkpoints(iter_rows())
        embeddings = cache.read_or_write(directory, self._compute_key(name), rows)
        cache.evict_old_files(directory, cache.KEPT_EMBEDDING_FILES)
        return embeddings

    def compute_sampling_weights(self, clips: Indices) -> np.ndarray:
        """Return weights that sum to 1. Rare classes get more, though less than common ones."""
        present = self.targets[clips] == 1
        present = np.column_stack([present, ~present.any(axis=1)])
        weights = (present / np.sqrt(present.sum(axis=0).clip(min=1))).max(axis=1)
        return np.asarray(weights / weights.sum())

    def decode(self, index: int, sample_rate: int) -> Floats:
        with self.clips[index].open() as file:
            samples = np.concatenate(list(iter_resampled_blocks(file, sample_rate)))
        return _repeat_to_length(1, samples)

    def _load_cached(self, what: str, compute: Callable[[int], Floats]) -> Ragged:
        computed = self._iter_with_checkpoints(ordered_map(compute, range(len(self.clips))))
        found = cache.read_or_write(self._cache, self._compute_key(what), computed)
        cache.evict_old_files(self._cache)
        return found

    def _compute_key(self, what: str) -> str:
        return cache.compute_key(what, (clip.digest for clip in self.clips))

    def _iter_with_checkpoints(self, clips: Iterator[Floats]) -> Iterator[Floats]:
        for rows in clips:
            self.checkpoint()
            yield rows


def _repeat_to_length(length: int, samples: Floats) -> Floats:
    return samples if len(samples) >= length else np.resize(samples, length)


def _resize_window(front_end: MelFrontEnd, frames: int) -> MelFrontEnd:
    if isinstance(front_end, LogMel):
        return structs.replace(front_end, frames=frames)
    samples = (frames - 1) * front_end.hop + front_end.frame_samples + 1
    return structs.replace(front_end, window_samples=samples)


def _compute_mel_power(front_end: MelFrontEnd, samples: Floats) -> Floats:
    size, frame_size = (_resize_window(front_end, n).window_samples for n in (FRAMES_AT_ONCE, 1))
    starts = range(0, len(samples) - frame_size + 1, FRAMES_AT_ONCE * front_end.hop)
    return np.concatenate([front_end.analyse(samples[start : start + size]) for start in starts])
