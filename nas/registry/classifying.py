from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from nas.engine.audio.decoding import iter_resampled_blocks
from nas.registry.models import ModelVersion
from sensors_agent.classifier import CLIP_OVERLAP, over_clip
from sensors_agent.frontend import Floats


class FileClassifier:
    """Labels audio files with the code, and by the rule, that a sensor would use."""

    def __init__(self, version: ModelVersion) -> None:
        self._manifest, self._classifier = version.manifest, version.classifier()

    def classify(self, name: str, file: IO[bytes]) -> dict[str, Any]:
        manifest, rate, samples = self._manifest, self._manifest.front_end.sample_rate, 0

        def counted() -> Iterator[Floats]:
            nonlocal samples
            for block in iter_resampled_blocks(file, rate):
                samples += len(block)
                yield block

        each, levels = self._classifier.score_windows(counted())
        found, level = over_clip(each, levels, manifest.multi_label)
        scores = found.tolist()
        shown = manifest.shown(scores, level)
        return {
            "file": name,
            "label": shown[0],
            "labels": manifest.classes_in(shown),
            "scores": dict(zip(manifest.labels, scores, strict=True)),
            "gated": manifest.list_gated_classes(found, level),
            "level_db": round(level, 1),
            "seconds": samples / rate,
            "events": self._events(each, levels, samples),
        }

    def _events(self, scores: Floats, levels: np.ndarray, samples: int) -> list[dict[str, Any]]:
        """Runs of windows that hear a class. Each window speaks for the time nearest its middle."""
        manifest, size = self._manifest, self._manifest.front_end.window_samples
        starts = np.minimum(np.arange(len(scores)) * (size // CLIP_OVERLAP), samples - size)
        edges = np.array([0, *(starts[1:] + starts[:-1] + size) / 2, samples])
        seconds = (edges / manifest.front_end.sample_rate).round(2).tolist()
        heard, events = manifest.answered(scores, levels), []
        for column, label in enumerate(manifest.labels):
            changes = np.flatnonzero(np.diff(heard[:, column], prepend=False, append=False))
            events += [
                {
                    "start": seconds[first],
                    "end": seconds[after],
                    "label": label,
                    "score": float(scores[first:after, column].max()),
                }
                for first, after in changes.reshape(-1, 2).tolist()
            ]
        return sorted(events, key=lambda event: event["start"])
