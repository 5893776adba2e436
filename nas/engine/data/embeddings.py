"""Embeddings of a corpus's windows, computed once and cached."""

import hashlib
from collections.abc import Callable
from itertools import islice

import numpy as np

from nas.engine.data.cache import Ragged
from nas.engine.data.corpus import Corpus
from nas.engine.tflite.runner import ThreadSafeClassifier
from sensors_agent.classifier import CLIP_OVERLAP, clip_windows
from sensors_agent.frontend import Floats, FrontEnd
from sensors_agent.levels import level_db

OnProgress = Callable[[float], None]


class Embedder:
    """Runs an embedding model: a .tflite file whose output is a vector and not class scores."""

    def __init__(self, tflite: bytes, front_end: FrontEnd) -> None:
        self.tflite, self.front_end = tflite, front_end
        self.key = hashlib.sha256(tflite + repr(front_end).encode()).hexdigest()
        self._model = ThreadSafeClassifier(tflite, front_end)

    def embed_window(self, window: Floats) -> Floats:
        return self._model.score_window(window)

    def embed_clip(self, samples: Floats) -> Floats:
        """Return a row for each half-overlapping window: its level in dBFS, then its embedding."""
        windows = clip_windows([samples], self.front_end.window_samples)
        rows = [
            np.append(level_db(window, self.front_end.sample_rate), self.embed_window(window))
            for window in islice(windows, 0, None, CLIP_OVERLAP // 2)
        ]
        return np.array(rows, np.float32)

    def embed_corpus(self, corpus: Corpus, on_progress: OnProgress = lambda share: None) -> Ragged:
        audio = corpus.load_audio(self.front_end.sample_rate)
        return corpus.load_embeddings(
            self.key, lambda index: self.embed_clip(audio[index][:, 0]), on_progress
        )
