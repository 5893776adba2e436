"""Synthetic street sounds. Every clip differs in pitch, rhythm, level and background."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import soundfile
from numpy.random import Generator

RATE = 16_000
CLIP_SECONDS = 4
_TIME = np.arange(RATE * CLIP_SECONDS) / RATE
_HERTZ = np.fft.rfftfreq(len(_TIME), 1 / RATE)


def _tone(hertz: np.ndarray | float, harmonics: int = 1, roll_off: float = 1) -> np.ndarray:
    phase = 2 * np.pi * np.cumsum(np.broadcast_to(hertz, _TIME.shape)) / RATE
    return np.sum([np.sin(n * phase) / n**roll_off for n in range(1, harmonics + 1)], axis=0)


def _noise(random: Generator, low: float, high: float) -> np.ndarray:
    shape = _HERTZ / np.hypot(_HERTZ, low) / (1 + (_HERTZ / high) ** 2)
    noise = np.fft.irfft(np.fft.rfft(random.normal(size=len(_TIME))) * shape)
    return noise / noise.std()


def _cycle(random: Generator, shortest: float, longest: float) -> np.ndarray:
    """Rises from 0 to 1 again and again, with a period in that range of seconds."""
    return (_TIME / random.uniform(shortest, longest) + random.random()) % 1


def _siren(random: Generator) -> np.ndarray:
    sweep = np.sin(2 * np.pi * _cycle(random, 0.4, 2.5))
    return _tone(random.uniform(750, 1050) * (1 + 0.3 * sweep), harmonics=3, roll_off=1.5)


def _horn(random: Generator) -> np.ndarray:
    pitch = random.uniform(330, 480)
    chord = _tone(pitch, 10, 0.6) + _tone(pitch * 1.26, 10, 0.6)
    return chord * (_cycle(random, 0.5, 1.3) < random.uniform(0.4, 0.8))


def _engine(random: Generator) -> np.ndarray:
    firing = random.uniform(28, 65) * (1 + 0.15 * np.sin(2 * np.pi * _cycle(random, 2, 6)))
    return _tone(firing, 16, 0.8) + 0.4 * _noise(random, 40, 400) * (1 + _tone(firing))


def _birds(random: Generator) -> np.ndarray:
    def bird() -> np.ndarray:
        chirp = _cycle(random, 0.09, 0.3)
        pitch = random.uniform(2800, 5000) + random.uniform(-1400, 1400) * chirp
        return _tone(pitch) * np.sin(np.pi * chirp) ** 6 * (_cycle(random, 0.8, 1.6) < 0.7)

    return bird() + 0.5 * bird()


def _bells(random: Generator) -> np.ndarray:
    pitch, strike = random.uniform(260, 620), _cycle(random, 0.8, 1.6)
    partials = (0.5, 1, 1.19, 1.5, 2, 2.66, 3.01, 4.1)
    return np.sum([_tone(pitch * n) * np.exp(-strike * (1.5 + n)) for n in partials], axis=0)


def _rain(random: Generator) -> np.ndarray:
    drops = random.normal(size=len(_TIME)) * (random.random(len(_TIME)) < 0.003)
    splashes = np.convolve(drops, random.normal(size=60) * np.exp(-np.arange(60) / 15), "same")
    return _noise(random, random.uniform(500, 1500), 7000) + 4 * splashes


def _jackhammer(random: Generator) -> np.ndarray:
    blows = np.exp(-8 * _cycle(random, 0.05, 0.1))
    return _noise(random, 200, random.uniform(2000, 5000)) * blows * (_cycle(random, 1.5, 3) < 0.85)


def _dog(random: Generator) -> np.ndarray:
    bark = np.minimum(_cycle(random, 0.45, 1.1) * 3.5, 1)
    voice = _tone(random.uniform(280, 560) * (1.25 - 0.5 * bark), 7, 0.7)
    return (voice + 0.7 * _noise(random, 500, 1800)) * np.sin(np.pi * bark) ** 2


SOUNDS: dict[str, Callable[[Generator], np.ndarray]] = {
    "bells": _bells,
    "birds": _birds,
    "dog": _dog,
    "engine": _engine,
    "horn": _horn,
    "jackhammer": _jackhammer,
    "rain": _rain,
    "siren": _siren,
}


def clip(name: str, random: Generator) -> np.ndarray:
    sound = SOUNDS[name](random)
    street = _noise(random, 30, random.uniform(300, 3000)) * 10 ** (random.uniform(-30, -12) / 20)
    mix = sound / sound.std() + street
    return (mix / np.abs(mix).max() * 10 ** (random.uniform(-24, -3) / 20)).astype(np.float32)


def write_dataset(folder: Path, clips_per_class: int, classes: Sequence[str] = (*SOUNDS,)) -> None:
    random = np.random.default_rng(0)
    for name in classes:
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number in range(clips_per_class):
            soundfile.write(folder / name / f"{name}-{number}.wav", clip(name, random), RATE)


def write_street(path: Path, usual: Sequence[str], seed: int, clips: int = 15) -> None:
    """New clips that no model has heard: mostly the usual sounds of a place, sometimes others."""
    random = np.random.default_rng([1, seed])
    names = [random.choice(usual if random.random() < 0.75 else [*SOUNDS]) for _ in range(clips)]
    soundfile.write(path, np.concatenate([clip(name, random) for name in names]), RATE)
