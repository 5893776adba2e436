"""Sets an exported file's thresholds on validation clips, and only then tests it."""

import numpy as np

from nas.engine.data.corpus import Corpus, Indices
from nas.engine.data.folds import Split
from nas.engine.data.generated import GENERATED_SPLIT, build_generated_corpus
from nas.engine.evaluation import calibration, detection, metrics
from nas.engine.evaluation.detection import DetectionResult, ScoredWindows
from nas.engine.evaluation.results import FoldTestResult
from nas.engine.evaluation.scoring import MAX_CONDITION_SECONDS, Scorer, build_noise_gate
from nas.engine.tflite.parser import TFLiteGraph
from nas.engine.tflite.runner import ThreadSafeClassifier
from sensors_agent.classifier import WindowScorer
from sensors_agent.errors import InputError
from sensors_agent.frontend import window_seconds


class ModelEvaluator:
    def __init__(
        self, classifier: ThreadSafeClassifier, corpus: Corpus, split: Split, as_paper: bool = False
    ) -> None:
        """With `as_paper`, a clip is scored on the ESC-NAS paper's ten crops."""
        self._classifier, self._corpus, self._split = classifier, corpus, split
        self.gate = gate = build_noise_gate(classifier)
        self._labelled = Scorer(classifier, gate, corpus, as_paper)
        self._generated = Scorer(classifier, gate, build_generated_corpus(corpus))
        self._background = (
            Scorer(classifier, gate, corpus.background) if corpus.background else None
        )
        self._background_split = split.background or split

    def calibrate_thresholds(
        self, out_of_fold: ScoredWindows | None = None, generated_logits: np.ndarray | None = None
    ) -> list[float]:
        """`out_of_fold` replaces the validation clips of a head that was cross-fitted."""
        background = self._background
        thresholds = calibration.choose_default_thresholds(
            out_of_fold or self._labelled.score_windows(self._split.validation),
            self._generated.score_windows(GENERATED_SPLIT.validation),
            background.score_windows(self._background_split.validation) if background else None,
            self._corpus.multi_label,
            window_seconds(self._classifier.front_end),
            generated_logits,
        )
        return self._clamp_thresholds(thresholds)

    def calibrate_to_budget(
        self, false_alarms_per_hour: float, current: list[float]
    ) -> list[float]:
        """Return thresholds in place of `current` that keep the background within the budget."""
        assert self._background is not None
        windows = self._background.score_windows(self._background_split.validation)
        if not len(windows.scores):
            raise InputError(
                f"The background is silent: every window is below {self.gate.quiet_db:g} dBFS."
            )
        seconds = window_seconds(self._classifier.front_end)
        thresholds = calibration.choose_budget_thresholds(
            windows, self._corpus.multi_label, false_alarms_per_hour, seconds
        )
        window_count = len(windows.scores)
        if not calibration.count_allowed_false_alarms(false_alarms_per_hour, window_count, seconds):
            # The background is too short to contain one false alarm, so it justifies no low value.
            lowest = np.minimum(current, calibration.DEFAULT_THRESHOLD_RANGE[0])
            thresholds = np.maximum(thresholds, lowest)
        return self._clamp_thresholds(thresholds)

    def choose_published_thresholds(self) -> list[float]:
        """Return thresholds for the papers' own recipes, which use no negatives."""
        class_count = self._corpus.targets.shape[1]
        thresholds = [calibration.get_minimum_threshold(class_count, False)] * class_count
        if self._corpus.multi_label:
            thresholds = metrics.choose_f1_thresholds(*self._score_validation_clips())
        return self._clamp_thresholds(np.array(thresholds))

    def validate(self, thresholds: list[float]) -> tuple[metrics.Evaluation | None, float | None]:
        """Return the evaluation and the mean average precision on the validation clips."""
        if not len(self._split.validation):
            return None, None
        scores, targets = self._score_validation_clips()
        evaluation = metrics.evaluate_scores(scores, targets, self._get_clip_thresholds(thresholds))
        return evaluation, metrics.compute_average_precision(scores, targets)

    def run_test(
        self, thresholds: list[float], float_model: WindowScorer | None, fold_count: int = 1
    ) -> FoldTestResult:
        """Test the file and, if given, the network from before quantisation."""
        clips, background_clips = self._split.test, self._background_split.test
        clip_thresholds = self._get_clip_thresholds(thresholds)
        scores, targets = self._score_clips(clips, background_clips)
        float_evaluation = None
        if float_model:
            float_evaluation = metrics.evaluate_scores(
                *self._score_clips(clips, background_clips, float_model), clip_thresholds
            ).drop_confusion()
        return FoldTestResult(
            evaluation=metrics.evaluate_scores(scores, targets, clip_thresholds),
            conditions=self._labelled.evaluate_robustness(clips, clip_thresholds, fold_count),
            detection=self.measure_detection(thresholds, fold_count),
            mistakes=metrics.find_misclassifications(
                clips, scores[: len(clips)], targets[: len(clips)], clip_thresholds
            ),
            float_evaluation=float_evaluation,
        )

    def measure_detection(self, thresholds: list[float], fold_count: int = 1) -> DetectionResult:
        """Count false alarms in the background, else in labelled clips, else in generated ones."""
        clips, multi_label, noisy = self._split.test, self._corpus.multi_label, None
        labelled = self._labelled.score_windows(clips)
        source: detection.NegativeSource
        if self._background:
            background_clips = self._background_split.test
            source, negatives = "background", self._background.score_windows(background_clips)
            mix = self._background.build_background_condition(
                background_clips, detection.NOISY_RECALL_SNR_DB
            )
            if mix and len(clips):
                sample = self._labelled.sample_clips(clips, MAX_CONDITION_SECONDS / fold_count)
                noisy = self._labelled.score_windows(sample, mix)
        elif multi_label and (labelled.targets == 0).any():
            source, negatives = "dataset", labelled
        else:
            source, negatives = "generated", self._generated.score_windows(GENERATED_SPLIT.test)
        if (self._corpus.background or self._corpus).is_synthetic:
            source = "generated"
        return detection.count_detections(
            labelled, negatives, source, thresholds, multi_label, noisy
        )

    def _clamp_thresholds(self, thresholds: np.ndarray) -> list[float]:
        score_range = TFLiteGraph(self._classifier.tflite).score_range
        return calibration.clamp_thresholds(thresholds, score_range)

    def _get_clip_thresholds(self, thresholds: list[float]) -> list[float] | None:
        """With one label per clip, accuracy counts the top class alone."""
        return thresholds if self._corpus.multi_label else None

    def _score_validation_clips(self) -> tuple[np.ndarray, np.ndarray]:
        return self._score_clips(self._split.validation, self._background_split.validation)

    def _score_clips(
        self, clips: Indices, background_clips: Indices, model: WindowScorer | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return scores and targets. For a multi-label model, background clips are negatives."""

        def score_with(scorer: Scorer, indices: Indices) -> np.ndarray:
            return (scorer.copy_with_model(model) if model else scorer).score_clips(indices)[0]

        scores, targets = score_with(self._labelled, clips), self._corpus.targets[clips]
        if not (self._background and self._corpus.multi_label):
            return scores, targets
        negatives = score_with(self._background, background_clips)
        return np.vstack([scores, negatives]), np.vstack([targets, np.zeros_like(negatives)])
