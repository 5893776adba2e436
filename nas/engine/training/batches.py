"""Augmented training batches, drawn from analysed clips a whole batch at a time."""

from typing import NamedTuple

import numpy as np

from nas.engine.data import noise
from nas.engine.data.corpus import Corpus, Indices
from nas.engine.data.generated import GENERATED_SPLIT, build_generated_corpus
from nas.engine.training import augmentation
from nas.engine.training.crops import BACKGROUND_DB, CropOrigins, Crops, compute_row_power
from sensors_agent.frontend import Floats, FrontEnd, MelFrontEnd, Waveform

MAX_STRETCH, HEAVY_STRETCH = 1.2, 1.3
MAX_MEL_SHIFT, HEAVY_MEL_SHIFT = 2, 3
LABEL_SMOOTHING = 0.1
MIXED_SHARE = 0.5
NOISY_SHARE = 0.3
SNR_RANGE_DB = (0, 30)
BACKGROUND_SHARE = 0.35
# Generated scenes take as much of a batch as this many classes do, within these shares.
GENERATED_CLASS_EQUIVALENT, GENERATED_SHARE_RANGE = 3, (0.06, 0.25)
BACKGROUND_STRETCH = 2  # it has no label to spoil, and stands in for sounds that it lacks
_TINY = np.float32(1e-20)


class BatchOrigins(NamedTuple):
    """A batch has labelled rows, of which the first are mixes, then background, then the rest."""

    labelled: CropOrigins  # one for each labelled row, then the second crop of each mix
    mix_shares: Floats  # of each mix's power, that its first crop has
    background: CropOrigins | None


class Batches:
    def __init__(
        self,
        corpus: Corpus,
        clips: Indices,
        front_end: FrontEnd,
        seed: int,
        heavy_augmentation: bool = False,
        background_clips: Indices | None = None,
        generated_negatives: bool = False,
        has_other: bool = False,
    ) -> None:
        """`heavy_augmentation` adds noise, echo and masks."""
        self._front_end, self._heavy_augmentation = front_end, heavy_augmentation
        self._stretch = HEAVY_STRETCH if heavy_augmentation else MAX_STRETCH
        self._random = random = np.random.default_rng(seed)
        self._crops = Crops(corpus.load_features(front_end), clips, front_end, random)
        self._targets = corpus.targets[clips]
        self._multi_label, self._has_other = corpus.multi_label, has_other
        self._cumulative = np.cumsum(corpus.compute_sampling_weights(clips))

        kinds = np.arange(noise.KINDS_FOR_TRAINING)
        self._noises = [
            Crops(noise.analyse_noise(kind, front_end), kinds, front_end, random)
            for kind in (
                (noise.generate_street_noise, noise.generate_hiss) if heavy_augmentation else ()
            )
        ]
        self._background = self._generated = None
        share = GENERATED_CLASS_EQUIVALENT / (corpus.targets.shape[1] + GENERATED_CLASS_EQUIVALENT)
        lowest, highest = GENERATED_SHARE_RANGE
        self._generated_share = lowest if corpus.background else min(max(share, lowest), highest)
        if generated_negatives:
            scenes = build_generated_corpus(corpus).load_features(front_end)
            self._generated = Crops(
                scenes, GENERATED_SPLIT.training, front_end, random, BACKGROUND_DB
            )
        if corpus.background and background_clips is not None:
            analysed = corpus.background.load_features(front_end)
            self._background = Crops(analysed, background_clips, front_end, random, BACKGROUND_DB)

    def set_crop_length(self, frames: int) -> None:
        for crops in filter(None, (self._crops, self._background, self._generated, *self._noises)):
            crops.steps = frames

    def draw_augmented(self, size: int) -> tuple[Floats, Floats]:
        """Return network inputs and their targets, and set `origins`."""
        unlabelled = self._draw_negatives(size)
        count = size - sum(map(len, unlabelled))
        crops, labelled, mix_shares = self._draw_mixes(count)
        self.origins = BatchOrigins(
            self._crops.get_latest_origins(),
            mix_shares,
            self._background.get_latest_origins() if self._background else None,
        )
        crops = np.concatenate([crops, *unlabelled])
        classes = labelled.shape[1]
        targets = np.zeros((size, classes + self._has_other), np.float32)
        targets[:count, :classes] = labelled
        if self._has_other:
            targets[count:, classes] = 1
        elif not self._multi_label:  # its only way to say "none of these"
            targets[count:] = 1 / classes
        if self._heavy_augmentation:
            self._add_noise(crops)
            if not self._multi_label:
                targets += LABEL_SMOOTHING * (1 / targets.shape[1] - targets)
        if isinstance(self._front_end, Waveform):
            return self._normalise_crops(crops), targets
        shift = HEAVY_MEL_SHIFT if self._heavy_augmentation else MAX_MEL_SHIFT
        crops = augmentation.apply_random_eq(crops, shift, self._random)
        if self._heavy_augmentation:
            augmentation.add_echo(crops, self._front_end, self._random)
        inputs = self._normalise_crops(crops)
        if self._heavy_augmentation:
            augmentation.apply_spec_augment(inputs[..., 0], self._random)
        return inputs, targets

    def draw_plain(self, size: int) -> tuple[Floats, Floats]:
        """Inputs as a sensor would see them, spread over the clips, and their targets."""
        drawn = np.resize(self._random.permutation(len(self._targets)), size)
        return self._normalise_crops(self._crops.sample(drawn)), self._targets[drawn]

    def draw_plain_with_negatives(self, size: int) -> Floats:
        """Return unaugmented inputs with as many negatives as a training batch has."""
        negatives = np.concatenate(self._draw_negatives(size))
        labelled, _ = self.draw_plain(size - len(negatives))
        return np.concatenate([labelled, self._normalise_crops(negatives)])

    def _normalise_crops(self, crops: Floats) -> Floats:
        normal = self._front_end.normalise(crops)
        return normal[..., None] if isinstance(self._front_end, MelFrontEnd) else normal[:, None]

    def _draw_mixes(self, size: int) -> tuple[Floats, Floats, Floats]:
        """Return labelled crops, their targets, and the power shares of those that are mixes."""
        mixed = int(size * MIXED_SHARE)
        drawn = np.searchsorted(self._cumulative[:-1], self._random.random(size + mixed))
        crops, targets = self._crops.sample(drawn, self._stretch), self._targets[drawn]
        share = self._random.random((mixed, 1), np.float32)
        first, second = targets[:mixed], targets[size:]
        if self._multi_label:
            share[:] = 0.25 + share / 2  # both stay audible, so both keep their labels
            either = np.fmax(first, second)  # present in one outweighs unknown in the other
            targets[:mixed] = np.where(either > 0.5, either, np.maximum(first, second))
        else:
            # By power, a mix is labelled more by its louder sound than by amplitude.
            power_share = (
                share**2 / (share**2 + (1 - share) ** 2) if self._heavy_augmentation else share
            )
            targets[:mixed] = power_share * first + (1 - power_share) * second
        crops[:mixed] = self._scale_to_share(crops[:mixed], share) + self._scale_to_share(
            crops[size:], 1 - share
        )
        return crops[:size], targets[:size], share**2 / (share**2 + (1 - share) ** 2)

    def _draw_negatives(self, size: int) -> list[Floats]:
        """Return crops of no class. Synthetic ones are too few to outvote a similar class."""
        parts = [noises.sample_any(1) for noises in self._noises]
        if self._generated:
            parts.append(
                self._generated.sample_any(int(size * self._generated_share), BACKGROUND_STRETCH)
            )
        if self._background:
            count = int(size * BACKGROUND_SHARE)
            parts.insert(0, self._background.sample_any(count, BACKGROUND_STRETCH))
        return parts

    def _add_noise(self, crops: Floats) -> None:
        chosen = self._random.permutation(len(crops))[: int(len(crops) * NOISY_SHARE)]
        street, hiss = self._noises
        sources = [street, self._background or street, hiss]
        added = sources[self._random.integers(len(sources))].sample_any(len(chosen))
        signal, loudness = (
            compute_row_power(part, self._front_end).mean(axis=1, keepdims=True)
            for part in (crops[chosen], added)
        )
        low, high = SNR_RANGE_DB
        ratio = 10 ** (self._random.uniform(low, high, signal.shape).astype(np.float32) / 10)
        gain = np.divide(signal, ratio * loudness + _TINY, dtype=np.float32)
        crops[chosen] += self._apply_gain(added, gain)

    def _scale_to_share(self, crops: Floats, share: Floats) -> Floats:
        """Scale each crop to its share of a mix's amplitude."""
        peak = compute_row_power(crops, self._front_end).max(axis=1, keepdims=True)
        return self._apply_gain(crops, share**2 / (peak + _TINY))

    def _apply_gain(self, crops: Floats, power_gain: Floats) -> Floats:
        gain = power_gain if isinstance(self._front_end, MelFrontEnd) else np.sqrt(power_gain)
        return crops * gain[..., None]
