"""A frozen audio model whose features a student learns to reproduce."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

import numpy as np
import torch

from nas.engine.data.cache import Ragged
from nas.engine.data.corpus import Corpus, Indices
from nas.engine.data.embeddings import OnProgress
from nas.engine.data.folds import Split, add_calibration_clips
from nas.engine.evaluation import metrics
from nas.engine.evaluation.metrics import Evaluation
from nas.engine.training.backbone_store import BackboneStore
from nas.engine.training.backbone_teacher import BackboneTeacherModel
from nas.engine.training.head_fitting import Examples, fit_head
from nas.engine.training.hub_teacher import HubTeacherModel
from sensors_agent.frontend import Floats


class TeacherModel(Protocol):
    """Each method returns rows that are evenly spaced over the clip."""

    @property
    def cache_key(self) -> str: ...

    @property
    def sample_rate(self) -> int: ...

    @property
    def band_centres_hz(self) -> np.ndarray:
        """Of the feature maps. It is empty for a model that has none."""

    def compute_embeddings(self, samples: Floats) -> Floats:
        """Return rows of an RMS level and then an embedding."""

    def compute_maps(self, samples: Floats) -> Floats:
        """Return rows of (bands × channels) values."""


class Teacher:
    """Runs the model once on each clip and each background clip. The corpus caches the results."""

    def __init__(self, model: TeacherModel, corpus: Corpus, on_progress: OnProgress) -> None:
        self._corpus, self.band_centres_hz = corpus, model.band_centres_hz

        def load_rows(name: str, compute: Callable[[Floats], Floats]) -> list[Ragged]:
            def load_corpus_rows(source: Corpus) -> Ragged:
                def compute_clip(index: int) -> Floats:
                    samples = source.decode(index, model.sample_rate)
                    return compute(np.resize(samples, max(len(samples), model.sample_rate)))

                return source.load_embeddings(
                    f"{model.cache_key} {name}", compute_clip, on_progress
                )

            return [load_corpus_rows(source) for source in (corpus, corpus.background) if source]

        with _use_one_torch_thread():  # the clips already run in parallel
            # Each list holds the rows of the corpus, and then those of its background.
            self.embeddings = load_rows("embeddings", model.compute_embeddings)
            self.maps = load_rows("maps", model.compute_maps) if len(self.band_centres_hz) else []

    def evaluate(self, split: Split) -> Evaluation:
        """Score a linear head on the student's test clips or, with none, its validation clips."""
        multi_label, thresholds = self._corpus.multi_label, None
        if multi_label:
            split = add_calibration_clips(self._corpus, split)
        background = split.background or split
        embeddings, targets = self._select_clips(split.training, background.training)
        head = fit_head(
            Examples(embeddings, targets, np.ones(len(targets), np.float32)), multi_label
        )
        embeddings, targets = self._select_clips(split.validation, background.validation)
        if multi_label:
            thresholds = metrics.choose_f1_thresholds(head.compute_scores(embeddings), targets)
        if len(split.test):
            embeddings, targets = self._select_clips(split.test, background.test)
        scores = head.compute_scores(embeddings)[:, : targets.shape[1]]
        return metrics.evaluate_scores(scores, targets, thresholds)

    def _select_clips(self, clips: Indices, background_clips: Indices) -> tuple[Floats, Floats]:
        """Return clip embeddings and targets. If multi-label, background clips are negatives."""
        rows, targets = [self.embeddings[0][clip] for clip in clips], self._corpus.targets[clips]
        if (background := self._corpus.background) and self._corpus.multi_label:
            rows += [self.embeddings[1][clip] for clip in background_clips]
            targets = np.vstack([targets, background.targets[background_clips]])
        means = np.array([np.average(clip[:, 1:], 0, clip[:, 0]) for clip in rows], np.float32)
        return means.reshape(len(rows), self.embeddings[0].rows.shape[1] - 1), targets


def load_teacher(
    name: str,
    backbone: BackboneStore | None,
    corpus: Corpus,
    on_progress: OnProgress = lambda share: None,
) -> Teacher:
    """`name` is that of `backbone`, or a Hugging Face model's name or directory."""
    if backbone and name == backbone.name:
        return Teacher(BackboneTeacherModel(backbone), corpus, on_progress)
    return Teacher(HubTeacherModel(name), corpus, on_progress)


@contextmanager
def _use_one_torch_thread() -> Iterator[None]:
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)
