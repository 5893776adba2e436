"""The corpus of synthetic scenes, and its fixed split."""

from pathlib import Path
from typing import IO

import numpy as np

from nas.engine.data.corpus import Corpus, CorpusClip
from nas.engine.data.folds import Split
from nas.engine.data.scenes import generate_scene
from sensors_agent.frontend import Floats

SCENE_COUNT = 400
SCENE_VERSION = 1  # part of the cache key: increment it when `generate_scene` changes
GENERATED_SPLIT = Split(np.arange(280), np.arange(280, 340), np.arange(340, SCENE_COUNT))


class GeneratedCorpus(Corpus):
    """Scenes that contain none of `class_count` classes. Each is seeded by its index."""

    def __init__(self, class_count: int, cache_directory: Path) -> None:
        names = [f"scene {SCENE_VERSION} {index}" for index in range(SCENE_COUNT)]
        clips = [CorpusClip(name, 1, name, _refuse_to_open) for name in names]
        targets = np.zeros((SCENE_COUNT, class_count), np.float32)
        super().__init__(clips, targets, True, cache_directory)

    def decode(self, index: int, sample_rate: int) -> Floats:
        return generate_scene(sample_rate, np.random.default_rng([SCENE_VERSION, index]))


def build_generated_corpus(corpus: Corpus) -> GeneratedCorpus:
    """Return the scenes as negatives for the classes of `corpus`."""
    generated = GeneratedCorpus(corpus.targets.shape[1], corpus.shared_cache_directory)
    generated.checkpoint = corpus.checkpoint
    return generated


def _refuse_to_open() -> IO[bytes]:
    raise TypeError("A generated scene has no file.")
