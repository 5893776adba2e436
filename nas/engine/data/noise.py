"""Synthetic noise, for training against it and for testing in it."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from nas.engine.data.cache import Ragged
from sensors_agent.frontend import Floats, FrontEnd

SECONDS = 4
KINDS_FOR_TRAINING = 32

Noise = Callable[[int, np.random.Generator], Floats]


def generate_street_noise(rate: int, random: np.random.Generator) -> Floats:
    """Distant traffic: a rumble that swells and fades, with tyre noise near 1 kHz."""
    hertz = list_frequencies(rate)
    rumble = (1 + (hertz / random.uniform(60, 400)) ** 2) ** -random.uniform(0.3, 0.7)
    tyres = np.exp(-(np.log2((hertz + 1) / random.uniform(700, 1400)) ** 2))
    noise = _shape_noise(rumble + random.uniform(0, 0.3) * tyres, random)
    # Whole cycles, so that it repeats without a click.
    cycle = np.linspace(0, 2 * np.pi, len(noise), endpoint=False) * random.integers(1, 3)
    swell = 1 + random.uniform(0, 0.6) * np.sin(cycle + random.uniform(0, 2 * np.pi))
    return (noise * swell).astype(np.float32)


def generate_hiss(rate: int, random: np.random.Generator) -> Floats:
    """A microphone's own noise: about white to pink, sometimes with mains hum."""
    hertz = list_frequencies(rate)
    spectrum = (1 + hertz / 20) ** -random.uniform(-0.1, 0.6)
    if random.random() < 0.3:
        spectrum[random.choice([50, 60]) * SECONDS * np.arange(1, 4)] *= random.uniform(5, 50)
    return _shape_noise(spectrum, random)


@lru_cache(maxsize=4)
def analyse_noise(noise: Noise, front_end: FrontEnd) -> Ragged:
    random = np.random.default_rng(0)
    kinds = [
        front_end.analyse(noise(front_end.sample_rate, random)) for _ in range(KINDS_FOR_TRAINING)
    ]
    return Ragged(np.concatenate(kinds), np.arange(len(kinds) + 1) * len(kinds[0]))


def list_frequencies(rate: int) -> np.ndarray:
    return np.fft.rfftfreq(SECONDS * rate, 1 / rate)


def _shape_noise(amplitudes: np.ndarray, random: np.random.Generator) -> Floats:
    white = random.standard_normal(2 * len(amplitudes), np.float32).view(np.complex64)
    noise = np.fft.irfft(white * amplitudes.astype(np.float32), norm="ortho")  # stays in float32
    return noise / noise.std()
