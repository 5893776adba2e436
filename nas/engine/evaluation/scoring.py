"""Runs an exported file over a corpus's clips: as recorded, at other gains, and in noise."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

import numpy as np

from nas.engine.data import noise
from nas.engine.data.corpus import Corpus, Indices
from nas.engine.evaluation import metrics
from nas.engine.evaluation.detection import ScoredWindows, collect_windows
from nas.engine.evaluation.metrics import Evaluation
from nas.engine.evaluation.paper_crops import cut_test_crops
from nas.engine.evaluation.results import (
    AS_RECORDED,
    GAINS_DB,
    SNRS_DB,
    format_gain_name,
    format_snr_name,
)
from nas.engine.parallel import ordered_map
from sensors_agent.classifier import WindowScorer, over_clip
from sensors_agent.frontend import Floats
from sensors_agent.levels import level_db
from sensors_agent.manifest import SCORE_STEPS, NoiseGate

# Each condition scores the clips again, so a large test set is sampled.
MAX_CONDITION_SECONDS = 2000
STREET_NOISE_COUNT = 8
MAX_BACKGROUND_NOISE_COUNT, MAX_BACKGROUND_NOISE_SECONDS = 64, 30
HISS_COUNT, HISS_MARGIN = 64, 0.25

Condition = Callable[[Floats, int], Floats]  # from a clip's samples and its index


def build_gain_condition(decibels: float) -> Condition:
    """Return the effect of a 16-bit recorder at that gain: clipping and rounding."""
    steps = np.float32(2**15 * 10 ** (decibels / 20))
    return lambda samples, _: np.rint(samples * steps).clip(-(2**15), 2**15 - 1) / 2**15


def build_noise_condition(snr_db: float, noises: Sequence[Floats], rate: int) -> Condition:
    """Return a mix with one of `noises`. The SNR is A-weighted, at the clip's loudest second."""
    levels = [level_db(sound, rate) for sound in noises]

    def add_noise(samples: Floats, clip: int) -> Floats:
        seconds = np.array_split(samples, max(1, len(samples) // rate))
        signal = max(level_db(second, rate) for second in seconds)
        index = clip % len(noises)
        gain = 10 ** ((signal - snr_db - levels[index]) / 20)
        return samples + np.float32(gain) * np.resize(noises[index], len(samples))

    return add_noise


def build_noise_gate(classifier: WindowScorer) -> NoiseGate:
    """Return a gate from the scores of synthetic microphone noise that training did not use."""
    front_end = classifier.front_end
    hisses = _generate_gate_hisses(front_end.sample_rate)
    windows = (np.resize(hiss, front_end.window_samples) for hiss in hisses)
    highest = np.max(list(ordered_map(classifier.score_window, windows)), axis=0)
    margin = HISS_MARGIN * np.minimum(highest, 1 - highest)  # leaves room for the real sound
    return NoiseGate((highest + margin + 1 / SCORE_STEPS).tolist())


@lru_cache(maxsize=1)
def _generate_gate_hisses(rate: int) -> list[Floats]:
    random = np.random.default_rng(2)
    return [noise.generate_hiss(rate, random) for _ in range(HISS_COUNT)]


class Scorer:
    """`classifier` is called from several threads."""

    def __init__(
        self, classifier: WindowScorer, gate: NoiseGate, corpus: Corpus, as_paper: bool = False
    ) -> None:
        self._classifier, self._gate = classifier, gate
        self._corpus, self._as_paper = corpus, as_paper
        self._rate = classifier.front_end.sample_rate
        self._audio = corpus.load_audio(self._rate)
        self._recorded: dict[int, tuple[Floats, np.ndarray]] = {}

    def copy_with_model(self, classifier: WindowScorer) -> Scorer:
        return Scorer(classifier, self._gate, self._corpus, self._as_paper)

    def score_clips(
        self, clips: Indices, condition: Condition | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each clip's scores and its level."""
        if self._as_paper:
            rows = list(self._map_clips(self._score_paper_crops, clips, condition))
        else:
            multi_label = self._corpus.multi_label
            rows = [over_clip(*pair, multi_label) for pair in self._score(clips, condition)]
        class_count = self._corpus.targets.shape[1]
        scores = np.array([scores for scores, _ in rows]).reshape(-1, class_count)
        return scores, np.array([level for _, level in rows])

    def score_windows(self, clips: Indices, condition: Condition | None = None) -> ScoredWindows:
        """Return the clips' windows. The recorded levels decide which hold the labelled sound."""
        pairs = self._score(clips, None)
        if condition:
            changed = self._score(clips, condition)
            pairs = [(new[0], old[1]) for new, old in zip(changed, pairs, strict=True)]
        return collect_windows(pairs, self._corpus.targets[clips], self._gate)

    def build_background_condition(self, clips: Indices, snr_db: float) -> Condition | None:
        """Return a mix with these clips as the noise, or None if they are all silent."""
        sample = np.random.default_rng(0).permutation(clips)[:MAX_BACKGROUND_NOISE_COUNT]
        sounds = [self._audio[c][: MAX_BACKGROUND_NOISE_SECONDS * self._rate, 0] for c in sample]
        sounds = [sound for sound in sounds if level_db(sound, self._rate) >= self._gate.quiet_db]
        return build_noise_condition(snr_db, sounds, self._rate) if sounds else None

    def evaluate_condition(
        self, clips: Indices, thresholds: list[float] | None, condition: Condition | None
    ) -> Evaluation:
        """A clip that the noise gate stops counts as a false negative."""
        scores, levels = self.score_clips(clips, condition)
        targets = self._corpus.targets[clips]
        gated_mask = ~self._gate.passes(scores, levels)
        return metrics.evaluate_scores(scores, targets, thresholds, gated_mask).drop_confusion()

    def evaluate_robustness(
        self, clips: Indices, thresholds: list[float] | None, fold_count: int = 1
    ) -> dict[str, Evaluation]:
        """Evaluate each condition. A run's `fold_count` folds share MAX_CONDITION_SECONDS."""
        sample = self.sample_clips(clips, MAX_CONDITION_SECONDS / fold_count)
        random = np.random.default_rng(1)  # not the seed of the noise in training
        streets = [
            noise.generate_street_noise(self._rate, random) for _ in range(STREET_NOISE_COUNT)
        ]
        conditions: dict[str, Condition | None] = {
            AS_RECORDED: None,
            **{format_gain_name(gain): build_gain_condition(gain) for gain in GAINS_DB},
            **{
                format_snr_name(snr): build_noise_condition(snr, streets, self._rate)
                for snr in SNRS_DB
            },
        }
        return {
            name: self.evaluate_condition(sample, thresholds, condition)
            for name, condition in conditions.items()
        }

    def sample_clips(self, clips: Indices, max_seconds: float) -> Indices:
        seconds = np.diff(self._audio.offsets)[clips].sum() / self._rate
        count = int(np.ceil(len(clips) * min(1, max_seconds / seconds)))
        return np.random.default_rng(0).permutation(clips)[:count]

    def _score(
        self, clips: Indices, condition: Condition | None
    ) -> list[tuple[Floats, np.ndarray]]:
        """Return each clip's window scores and levels. Those of recorded audio are cached."""
        results = {} if condition else self._recorded
        missing = np.array([clip for clip in clips if clip not in results], int)
        scored = self._map_clips(lambda s: self._classifier.score_windows([s]), missing, condition)
        results.update(zip(missing.tolist(), scored, strict=True))
        return [results[clip] for clip in clips]

    def _map_clips[Result](
        self, score: Callable[[Floats], Result], clips: Indices, condition: Condition | None
    ) -> Iterator[Result]:
        def score_clip(clip: int) -> Result:
            samples = self._audio[clip][:, 0]
            return score(condition(samples, clip) if condition else samples)

        for result in ordered_map(score_clip, clips):
            self._corpus.checkpoint()
            yield result

    def _score_paper_crops(self, samples: Floats) -> tuple[Floats, float]:
        crops = cut_test_crops(samples, self._classifier.front_end)
        scores = self._classifier.score_batch(crops).mean(axis=0)
        return scores, max(level_db(crop, self._rate) for crop in crops)
