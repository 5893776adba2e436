"""Trains the head of a frozen backbone, from cached embeddings. It needs no torch."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from nas.engine.architectures.layers import Architecture
from nas.engine.data import noise
from nas.engine.data.cache import Ragged, compute_key
from nas.engine.data.corpus import Corpus, Indices
from nas.engine.data.embeddings import Embedder, OnProgress
from nas.engine.data.folds import Split, assign_clip_folds
from nas.engine.data.generated import GENERATED_SPLIT, build_generated_corpus
from nas.engine.data.scenes import apply_random_filter
from nas.engine.evaluation.scoring import build_gain_condition
from nas.engine.parallel import ordered_map
from nas.engine.tflite.head import Head
from nas.engine.training.head_fitting import Examples, fit_head, join_examples
from sensors_agent.classifier import audible
from sensors_agent.frontend import TINY, Floats

# A small dataset gets several windows of each clip, up to about this many for each augmentation.
AUGMENTED_WINDOW_COUNT, MAX_VIEWS_PER_CLIP = 700, 8
# The number of windows and the loss weight of each kind of mix, relative to the other views.
NOISE_MIX_FACTOR, BACKGROUND_MIX_FACTOR = 0.5, 3
GAIN_PEAKS_DBFS = ((4, 14), (-60, -38))
EQUALISER_DB = 3
NOISE_COUNT = 16
GENERATED_SNR_DB, BACKGROUND_SNR_DB = (10, 40), (-3, 15)
# The loss weight of each kind of negative, relative to all the labelled clips.
GENERATED_WEIGHT, BACKGROUND_WEIGHT = 0.3, 2
# Cross-fitting stops once it has scored this many clips.
MAX_OUT_OF_FOLD_CLIPS = 600

Transform = Callable[[Floats, np.random.Generator], Floats]
ClipWindows = tuple[Floats, np.ndarray]  # the scores and the levels of one clip's windows


@dataclass(frozen=True)
class TrainedHead:
    head: Head
    embeddings: Floats  # of its training windows
    # Training clips, each scored by a head that was fitted without its recording or group.
    out_of_fold_clips: Indices
    out_of_fold_windows: list[ClipWindows]
    generated_logits: Floats  # of the generated validation scenes


def train_head(
    architecture: Architecture,
    embedder: Embedder,
    corpus: Corpus,
    split: Split,
    augment: bool,
    on_progress: OnProgress = lambda share: None,
) -> TrainedHead:
    """Fit the head to every training clip. With no validation clips, cross-fit it as well."""
    recorded = embedder.embed_corpus(corpus, lambda share: on_progress(0.4 * share))
    views = [_build_view(corpus, split.training, _select_audible(recorded, split.training))]
    if augment:
        views += _build_augmented_views(
            embedder, corpus, split, lambda share: on_progress(0.4 + 0.4 * share)
        )
    row_clips = np.concatenate([clips for clips, _ in views])
    positives = join_examples([examples for _, examples in views])
    negatives = _build_negatives(embedder, corpus, split)
    on_progress(0.85)

    def fit_without(clips: Indices) -> Head:
        rest = positives.select_rows(~np.isin(row_clips, clips)).scale_weights(1)
        return fit_head(join_examples([rest, *negatives]), corpus.multi_label)

    parts = [] if len(split.validation) else _list_held_out_parts(corpus, split.training)
    head, *fold_heads = ordered_map(fit_without, [split.training[:0], *parts])
    factor = head.find_logit_factor(views[0][1].embeddings)
    windows = []
    for clips, fold_head in zip(parts, fold_heads, strict=True):
        compute_scores = fold_head.scale_logits(factor).compute_scores
        for rows in map(recorded.__getitem__, clips):
            windows.append((compute_scores(rows[:, 1:])[:, : architecture.classes], rows[:, 0]))
    embeddings = np.concatenate([part.embeddings for part in (positives, *negatives)])
    scored_clips = np.concatenate([split.training[:0], *parts])
    head, scenes = head.scale_logits(factor), embedder.embed_corpus(build_generated_corpus(corpus))
    scene_rows = np.concatenate([scenes[clip] for clip in GENERATED_SPLIT.validation])
    logits = head.compute_logits(scene_rows[:, 1:])[:, : architecture.classes]
    return TrainedHead(head, embeddings, scored_clips, windows, logits)


def _list_held_out_parts(corpus: Corpus, clips: Indices) -> list[Indices]:
    numbers = assign_clip_folds(corpus, clips)
    parts = [clips[numbers == number] for number in np.unique(numbers)]
    earlier_counts = np.cumsum([0, *map(len, parts)])
    part_count = np.searchsorted(earlier_counts, MAX_OUT_OF_FOLD_CLIPS)
    return parts[:part_count] if len(parts) > 1 else []


def _select_audible(recorded: Ragged, clips: Indices) -> list[Floats]:
    return [rows[audible(rows[:, 0]), 1:] for rows in map(recorded.__getitem__, clips)]


def _build_view(
    corpus: Corpus, clips: Indices, embeddings: list[Floats]
) -> tuple[Indices, Examples]:
    """Return each row's clip and the examples. A clip's windows share its weight."""
    counts = np.array([len(rows) for rows in embeddings])
    weights = np.float32(corpus.compute_sampling_weights(clips) / counts).repeat(counts)
    row_clips = clips.repeat(counts)
    return row_clips, Examples(np.concatenate(embeddings), corpus.targets[row_clips], weights)


def _build_negatives(embedder: Embedder, corpus: Corpus, split: Split) -> list[Examples]:
    sources: list[tuple[Corpus, Indices, float]] = [
        (build_generated_corpus(corpus), GENERATED_SPLIT.training, GENERATED_WEIGHT)
    ]
    if corpus.background and split.background:
        sources.append((corpus.background, split.background.training, BACKGROUND_WEIGHT))
    negatives = []
    for source, clips, weight in sources:
        recorded = embedder.embed_corpus(source)
        embeddings = np.concatenate([recorded[clip][:, 1:] for clip in clips])
        targets = np.zeros((len(embeddings), corpus.targets.shape[1]), np.float32)
        examples = Examples(embeddings, targets, np.ones(len(embeddings), np.float32))
        negatives.append(examples.scale_weights(weight))
    return negatives


def _build_augmented_views(
    embedder: Embedder, corpus: Corpus, split: Split, on_progress: OnProgress
) -> list[tuple[Indices, Examples]]:
    """Return the training clips at other gains, in generated noise, and in any background."""
    rate, random = embedder.front_end.sample_rate, np.random.default_rng(0)
    generators = (noise.generate_street_noise, noise.generate_hiss) * (NOISE_COUNT // 2)
    noises = [generate(rate, random) for generate in generators]
    augmentations: list[tuple[str, Transform, float]] = [
        ("gain", _apply_extreme_gain, 1),
        ("noise", partial(_mix_with_noise, noises, GENERATED_SNR_DB, rate), NOISE_MIX_FACTOR),
    ]
    if (background := corpus.background) and split.background:
        audio, clips = background.load_audio(rate), split.background.training
        key = compute_key("background", (background.clips[clip].digest for clip in clips))
        mix = partial(
            _mix_with_noise, [audio[clip][:, 0] for clip in clips], BACKGROUND_SNR_DB, rate
        )
        augmentations.append((key, mix, BACKGROUND_MIX_FACTOR))
    audio, size = corpus.load_audio(rate), embedder.front_end.window_samples

    def build_view(number: int) -> tuple[Indices, Examples]:
        name, transform, factor = augmentations[number]
        count = min(
            MAX_VIEWS_PER_CLIP, math.ceil(factor * AUGMENTED_WINDOW_COUNT / len(corpus.clips))
        )

        def embed_clip(index: int) -> Floats:
            random = np.random.default_rng([number, index])
            sounds = (_crop_sound(audio[index][:, 0], size, random) for _ in range(count))
            return np.array([embedder.embed_window(transform(sound, random)) for sound in sounds])

        rows = corpus.load_embeddings(
            f"{embedder.key} {name} {count}",
            embed_clip,
            lambda share: on_progress((number + share) / len(augmentations)),
        )
        row_clips, examples = _build_view(corpus, split.training, [rows[c] for c in split.training])
        return row_clips, examples.scale_weights(factor)

    return [build_view(number) for number in range(len(augmentations))]


def _apply_extreme_gain(sound: Floats, random: np.random.Generator) -> Floats:
    """Return `sound` as a 16-bit recorder stores it when it is clipped, or very faint."""
    peak_db = random.uniform(*GAIN_PEAKS_DBFS[random.integers(len(GAIN_PEAKS_DBFS))])
    return build_gain_condition(peak_db)(sound / (np.abs(sound).max() + TINY), 0)


def _mix_with_noise(
    noises: list[Floats],
    snr_range_db: tuple[int, int],
    rate: int,
    sound: Floats,
    random: np.random.Generator,
) -> Floats:
    sound = apply_random_filter(sound, rate, random, EQUALISER_DB)
    source = noises[random.integers(len(noises))]
    start = random.integers(max(1, len(source) - len(sound)))
    added = np.resize(source[start : start + len(sound)], len(sound))
    sound_level, noise_level = (_measure_loudest_second(part, rate) for part in (sound, added))
    gain = sound_level / (noise_level + 1e-12) / 10 ** (random.uniform(*snr_range_db) / 20)
    return sound + np.float32(gain) * added


def _crop_sound(samples: Floats, size: int, random: np.random.Generator) -> Floats:
    """Return a window around a loud sample. A short clip sounds once, as it does at a sensor."""
    if len(samples) <= size:
        return np.roll(np.pad(samples, (0, size - len(samples))), random.integers(size))
    candidates = random.integers(len(samples), size=256)
    centre = candidates[np.abs(samples[candidates]).argmax()]
    start = np.clip(centre - random.integers(size // 10, size * 9 // 10), 0, len(samples) - size)
    return samples[start : start + size]


def _measure_loudest_second(samples: Floats, rate: int) -> float:
    """Return an RMS level after differencing, which discounts rumble as A-weighting does."""
    seconds = np.array_split(np.diff(samples), max(1, len(samples) // rate))
    return max(float(np.sqrt(second @ second / len(second))) for second in seconds)
