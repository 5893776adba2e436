"""Synthetic background scenes: negatives that every model trains against."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy import fft

from nas.engine.data import noise
from sensors_agent.frontend import Floats, FrontEnd

HISS_SHARE = 0.15
BAND_LIMITED_SHARE = 0.4
EQUALISER_DB = 5
SOURCE_LEVEL_DB = (-14, 6)  # of each source, relative to the traffic noise
SCENE_LEVEL_DBFS = (-55, -25)

Source = Callable[[int, np.random.Generator], Floats]


def generate_scene(rate: int, random: np.random.Generator) -> Floats:
    """Return `noise.SECONDS` of microphone hiss, or of traffic noise with up to three sources."""
    if random.random() < HISS_SHARE:
        scene = noise.generate_hiss(rate, random)
    else:
        scene = noise.generate_street_noise(rate, random)
        for index in random.integers(len(_SOURCES), size=random.integers(4)):
            source = _add_reverberation(_SOURCES[index](rate, random), rate, random)
            scene += _scale_to_level(source, random.uniform(*SOURCE_LEVEL_DB))
        scene = apply_random_filter(scene, rate, random, EQUALISER_DB)
    if random.random() < BAND_LIMITED_SHARE:
        # Otherwise, a model of band-limited clips would learn that any high band is background.
        cutoff_hz = random.choice([4000, 7600, 7600, 11_000])
        scene = _apply_response(scene, noise.list_frequencies(rate) < cutoff_hz)
    return _scale_to_level(scene, random.uniform(*SCENE_LEVEL_DBFS))


def generate_calibration_windows(front_end: FrontEnd, count: int) -> Iterator[Floats]:
    """Yield scenes and isolated sources, so that int8 ranges need depend on no dataset."""
    random, rate = np.random.default_rng(0), front_end.sample_rate
    for index in range(count):
        if index % 2:
            source = _SOURCES[random.integers(len(_SOURCES))](rate, random)
            samples = apply_random_filter(source, rate, random, EQUALISER_DB)
        else:
            samples = generate_scene(rate, random)
        yield np.resize(samples, front_end.window_samples)


def apply_random_filter(
    samples: Floats, rate: int, random: np.random.Generator, deviation_db: float
) -> Floats:
    """Return `samples` through a smooth random equaliser, with a control point per octave."""
    octaves = 30 * 2.0 ** np.arange(10)
    gains = 10 ** (random.normal(0, deviation_db, len(octaves)) / 20)
    return _apply_response(samples, np.interp(fft.rfftfreq(len(samples), 1 / rate), octaves, gains))


def _generate_engine(rate: int, random: np.random.Generator) -> Floats:
    pitch = random.uniform(20, 110) * _draw_contour(rate, random, 3, random.uniform(0, 0.15))
    pulses = _generate_pulse_train(pitch, rate)
    rattle = noise.generate_hiss(rate, random) * random.uniform(0, 0.03)
    rolloff = (1 + (noise.list_frequencies(rate) / random.uniform(100, 1200)) ** 2) ** -0.7
    return _apply_response(pulses + rattle, rolloff) * _draw_contour(rate, random, 3, 0.4)


def _generate_voices(rate: int, random: np.random.Generator) -> Floats:
    """Syllables: glottal pulses through three formants, which change every 150 to 300 ms."""
    pitch = random.uniform(90, 280) * _draw_contour(rate, random, 20, 0.15)
    pulses, voice = _generate_pulse_train(pitch, rate), np.zeros(len(pitch), np.float32)
    size = rate * int(random.integers(3, 7)) // 20
    hertz, taper = fft.rfftfreq(size, 1 / rate)[:, None], np.hanning(size).astype(np.float32)
    for start in range(0, len(voice) - size, size * 3 // 4):
        formants = random.uniform((300, 900, 2300), (850, 2300, 3200))
        response = ((1, 0.5, 0.2) / (1 + ((hertz - formants) / 90) ** 2)).sum(axis=1)
        syllable = _apply_response(pulses[start : start + size], response)
        voice[start : start + size] += syllable * taper * max(0.01, random.uniform(-0.4, 1))
    return voice


def _generate_tones(rate: int, random: np.random.Generator) -> Floats:
    """Notes with a few harmonics: distant music, horns or squealing brakes."""
    tones = np.zeros(noise.SECONDS * rate, np.float32)
    base_hz, decay = 110 * 2 ** random.uniform(0, 4.5), random.uniform(0, 6)
    for _ in range(random.integers(1, 12)):
        seconds = np.arange(int(rate * random.uniform(0.1, 1.2)), dtype=np.float32) / rate
        partials = base_hz * 2 ** (random.integers(12) / 12) * np.arange(1, 6)
        partials = partials[partials < rate / 2].astype(np.float32)
        amplitudes = random.random(len(partials), np.float32)
        note = amplitudes @ np.sin(2 * np.pi * partials[:, None] * seconds)
        start = random.integers(len(tones) - len(note))
        tones[start : start + len(note)] += note * np.exp(-decay * seconds)
    return tones


def _generate_impacts(rate: int, random: np.random.Generator) -> Floats:
    """Bursts of filtered noise at irregular times: doors, footsteps and dropped objects."""
    burst_noise = apply_random_filter(noise.generate_street_noise(rate, random), rate, random, 12)
    seconds = np.arange(len(burst_noise), dtype=np.float32) / rate
    decay = np.exp(np.maximum(-seconds / random.uniform(0.01, 0.15), -20))
    starts = random.integers(len(decay), size=random.integers(1, 9))
    return burst_noise * sum(np.roll(decay, start) * random.random() for start in starts)


def _generate_passing_vehicle(rate: int, random: np.random.Generator) -> Floats:
    tyres = apply_random_filter(noise.generate_street_noise(rate, random), rate, random, 6)
    return tyres * _draw_contour(rate, random, 3, 0.9)


_SOURCES: tuple[Source, ...] = (
    _generate_engine,
    _generate_engine,
    _generate_voices,
    _generate_voices,
    _generate_tones,
    _generate_impacts,
    _generate_passing_vehicle,
)


def _generate_pulse_train(pitch_hz: Floats, rate: int) -> Floats:
    """Return a pulse for each cycle, shared between two samples so that its timing is exact."""
    cycles = np.cumsum(pitch_hz, dtype=np.float64) / rate
    positions = np.interp(np.arange(1, cycles[-1]), cycles, np.arange(len(cycles)))
    indices, pulses = positions.astype(int), np.zeros(len(cycles) + 1, np.float32)
    pulses[indices], pulses[indices + 1] = 1 - positions % 1, positions % 1
    return pulses[:-1] - pulses.mean()


def _draw_contour(rate: int, random: np.random.Generator, points: int, spread: float) -> Floats:
    """Return a factor around 1 for each sample, interpolated between `points` random values."""
    values = np.exp(random.normal(0, spread, points))
    positions = np.linspace(0, points - 1, noise.SECONDS * rate)
    return np.interp(positions, np.arange(points), values).astype(np.float32)


def _add_reverberation(samples: Floats, rate: int, random: np.random.Generator) -> Floats:
    seconds = np.arange(rate // 2, dtype=np.float32) / rate
    impulse = random.standard_normal(len(seconds), np.float32)
    impulse *= np.exp(-seconds / random.uniform(0.03, 0.2))
    impulse[0] = np.linalg.norm(impulse) * random.uniform(0.3, 3)  # the direct path
    return _apply_response(samples, fft.rfft(impulse, len(samples), norm="ortho"))


def _apply_response(samples: Floats, response: np.ndarray) -> Floats:
    # Only with a norm does NumPy's FFT stay in float32.
    spectrum = fft.rfft(samples.astype(np.float32), norm="ortho")
    spectrum *= response
    return np.asarray(fft.irfft(spectrum, len(samples), norm="ortho"))


def _scale_to_level(samples: Floats, level_db: float) -> Floats:
    return samples * np.float32(10 ** (level_db / 20) / (samples.std() + 1e-20))
