"""Random changes to a batch of mel spectra, as other places and microphones would make them.

Each takes (examples, frames, mels).
"""

import numpy as np
import torch

from sensors_agent.frontend import Floats, MelFrontEnd

EQUALISER_DB = 3.0
ECHO_SHARE = 0.5
ECHO_DB = (-20, -3)
ECHO_FADE_DB_PER_SECOND = (60, 500)
MAX_MASKED_SHARE = 0.15
MAX_CONTRAST = 0.25


def apply_random_eq(power: Floats, max_shift: int, random: np.random.Generator) -> Floats:
    """Shift the pitch a little, and apply a smooth equaliser as another microphone would."""
    count, _, mels = power.shape
    bands = np.arange(mels)
    curves = np.cos(np.pi * np.arange(1, 5)[:, None] * bands / mels)
    gains = 10 ** (random.normal(0, EQUALISER_DB / 10, (count, len(curves))) @ curves)
    shifts = random.integers(-max_shift, max_shift + 1, (count, 1))
    # Both as one small matrix per example: far quicker than indexing every frame.
    mapping = np.zeros((count, mels, mels), np.float32)
    mapping[np.arange(count)[:, None], (bands + shifts).clip(0, mels - 1), bands] = gains
    return _multiply_matrices(power, mapping)


def add_echo(power: Floats, front_end: MelFrontEnd, random: np.random.Generator) -> None:
    """A tail that fades after each sound, as between buildings."""
    chosen = random.permutation(len(power))[: int(len(power) * ECHO_SHARE)]
    frames = np.arange(power.shape[1])
    slowest, quickest = ECHO_FADE_DB_PER_SECOND
    fade = slowest * (quickest / slowest) ** random.random((len(chosen), 1))
    later = frames * front_end.hop / front_end.sample_rate
    tail_db = random.uniform(*ECHO_DB, fade.shape) - fade * later
    # Cut off far below hearing: numbers near the end of float32's range are very slow.
    tails = np.where(tail_db > -80, 10 ** (tail_db / 10), 0).astype(np.float32)
    tails[:, 0] = 0
    power[chosen] += _multiply_matrices(
        tails[:, (frames[:, None] - frames).clip(min=0)], power[chosen]
    )


def apply_spec_augment(levels: Floats, random: np.random.Generator) -> None:
    """On a front end's output: vary the contrast, and blank one stretch of time and one band."""
    count = len(levels)
    centre = levels.mean(axis=(1, 2), keepdims=True)
    kept = []
    for size in levels.shape[1:]:
        width = random.uniform(0, MAX_MASKED_SHARE * size, (count, 1))
        offset = np.arange(size) - random.uniform(0, size - width)
        kept.append(((offset < 0) | (offset >= width)).astype(np.float32))
    levels -= centre
    levels *= kept[0][:, :, None]
    levels *= kept[1][:, None, :]
    levels += centre
    levels *= 1 + random.uniform(-MAX_CONTRAST, MAX_CONTRAST, centre.shape).astype(np.float32)


def _multiply_matrices(first: Floats, second: Floats) -> Floats:
    return (torch.from_numpy(first) @ torch.from_numpy(second)).numpy()
