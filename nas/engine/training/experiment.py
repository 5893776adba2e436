"""Trains one architecture, exports it, calibrates the exported file and tests it."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from nas.engine.architectures.layers import Architecture
from nas.engine.data import folds
from nas.engine.data.corpus import Corpus
from nas.engine.data.embeddings import Embedder, OnProgress
from nas.engine.data.folds import Split
from nas.engine.data.generated import build_generated_corpus
from nas.engine.evaluation.detection import collect_windows
from nas.engine.evaluation.evaluator import ModelEvaluator
from nas.engine.evaluation.results import (
    DEFAULT_RECIPE,
    PAPER_RECIPE,
    CurvePoint,
    Recipe,
    TrainingResult,
    is_published_recipe,
)
from nas.engine.hardware import costs
from nas.engine.tflite import profiling
from nas.engine.tflite.head import append_head
from nas.engine.tflite.runner import ThreadSafeClassifier
from nas.engine.training.backbone_store import BackboneStore
from nas.engine.training.head_training import TrainedHead, train_head


@dataclass(frozen=True)
class Experiment:
    architecture: Architecture
    corpus: Corpus
    split: Split
    recipe: Recipe
    backbone: BackboneStore | None = None  # for a backbone architecture, or as the teacher
    pretrained_weights: bytes | None = None  # from `pretrain_network`
    fold_count: int = 1  # of the run that this is one fold of
    on_point: Callable[[CurvePoint], None] = lambda point: None
    on_progress: OnProgress = lambda share: None  # for a head, which has no training curve

    def run(self) -> TrainingResult:
        architecture, corpus, split = self.architecture, self.corpus, self.split
        is_published = is_published_recipe(self.recipe.name, architecture.name)
        if not architecture.trains_head_only and (corpus.multi_label or not is_published):
            split = folds.add_calibration_clips(corpus, split)
        trained_head, steps, float_model = None, 0, None
        if architecture.backbone:
            embedder = self._load_embedder()
            trained_head = self._train_head(embedder, split)
        if trained_head and architecture.trains_head_only:
            tflite = append_head(
                embedder.tflite, architecture, trained_head.head, trained_head.embeddings
            )
        else:
            from nas.engine.training import network_training  # loads torch and TensorFlow

            tflite, steps, float_model = network_training.train_and_export(
                architecture, corpus, split, self.recipe, self.on_point,
                self.backbone, trained_head.head if trained_head else None, self.pretrained_weights,
            )  # fmt: skip

        classifier = ThreadSafeClassifier(tflite, architecture.front_end)
        evaluator = ModelEvaluator(classifier, corpus, split, self.recipe.name == PAPER_RECIPE)
        if is_published and not corpus.background:
            thresholds = evaluator.choose_published_thresholds()
        elif trained_head and trained_head.out_of_fold_windows:
            targets = corpus.targets[trained_head.out_of_fold_clips]
            windows = collect_windows(trained_head.out_of_fold_windows, targets, evaluator.gate)
            thresholds = evaluator.calibrate_thresholds(windows, trained_head.generated_logits)
        else:
            logits = trained_head.generated_logits if trained_head else None
            thresholds = evaluator.calibrate_thresholds(generated_logits=logits)
        validation, validation_map = evaluator.validate(thresholds)
        test = None
        if len(split.test):
            test = evaluator.run_test(thresholds, float_model, self.fold_count)
        return TrainingResult(
            tflite=tflite,
            thresholds=thresholds,
            gate=evaluator.gate,
            costs=profiling.measure_costs(tflite, costs.estimate_costs(architecture)),
            steps=steps,
            latency_ms=profiling.measure_latency_ms(classifier.get_classifier()),
            validation=validation,
            validation_map=validation_map,
            test=test,
        )

    def _load_embedder(self) -> Embedder:
        """Decode the audio meanwhile, because the first export waits on a subprocess."""
        assert self.backbone is not None
        with ThreadPoolExecutor(1) as pool:
            embedder = pool.submit(self.backbone.load_embedder, self.architecture)
            for corpus in (
                self.corpus,
                self.corpus.background,
                build_generated_corpus(self.corpus),
            ):
                if corpus:
                    corpus.load_audio(self.architecture.front_end.sample_rate)
            return embedder.result()

    def _train_head(self, embedder: Embedder, split: Split) -> TrainedHead:
        augment = self.recipe.name == DEFAULT_RECIPE
        return train_head(
            self.architecture, embedder, self.corpus, split, augment, self.on_progress
        )
