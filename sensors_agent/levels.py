"""A-weighted sound levels (IEC 61672-1), in dB relative to a full-scale sine."""

import math
from functools import lru_cache

import numpy as np

from sensors_agent.frontend import Floats

SILENCE_DB, LOUDEST_DB = -140.0, 200.0
FAST_SECONDS = 0.125
HIGH_PASS_HZ, LOW_PASS_HZ = (20.6, 20.6, 107.7, 737.9), 12194.0
_SETTLING_SECONDS = 0.15  # the weighting's response has died away by then
_LOOKS_AHEAD = 64  # samples: the filter is not quite causal, and must not hear the end as a click
_STEP_SECONDS = 0.002
_FFT_ROWS = 128


def level_db(window: Floats, sample_rate: int) -> float:
    """LAeq of a clip by itself. It is much quicker than a Meter, which scoring needs."""
    step = 2 ** max(0, len(window).bit_length() - 3)
    size = -(-len(window) // step) * step  # has only small factors, so its FFT is quick
    padded = np.zeros(size, np.float32)
    # Without its mean, a microphone's DC offset cannot leak in through the zero padding.
    np.subtract(window, window.mean(), out=padded[: len(window)])
    # One FFT of `size` as two batches of short ones (Cooley-Tukey), which NumPy vectorises.
    twiddles, weights = _get_level_tables(size, sample_rate)
    spectrum = np.fft.rfft(padded.reshape(-1, twiddles.shape[1]), axis=0, norm="forward")
    spectrum *= twiddles
    np.fft.fft(spectrum, norm="forward", out=spectrum)
    power = np.abs(spectrum)
    power *= power
    return _decibels(float(np.vdot(power, weights)) * size / len(window))


class Meter:
    """A sound level meter. Its filters carry on from one window into the next."""

    def __init__(self, sample_rate: int) -> None:
        self._rate, self._settling = sample_rate, max(1, round(_SETTLING_SECONDS * sample_rate))
        self._size = 2 ** (3 * self._settling + _LOOKS_AHEAD).bit_length()
        self._step = max(1, round(_STEP_SECONDS * sample_rate))
        self._response = _response(self._size, sample_rate).astype(np.complex64)
        self._earlier: Floats | None = None
        self._fast = 0.0

    def measure(self, window: Floats) -> tuple[float, float]:
        """LAeq and LAFmax."""
        energy = highest = 0.0
        longest = self._size - self._settling - _LOOKS_AHEAD
        for piece in np.array_split(window, -(-len(window) // longest)):
            squares = self._weighted(piece) ** 2
            energy += float(squares.sum())
            starts = np.arange(0, len(squares), self._step)
            # Fast is an exponential average. In steps of 2 ms, that is a scaled running sum.
            growth = np.exp(np.append(starts[1:], len(squares)) / (self._rate * FAST_SECONDS))
            added = np.add.reduceat(squares, starts) / (self._rate * FAST_SECONDS)
            middles = growth * np.exp(-_STEP_SECONDS / FAST_SECONDS / 2)
            fast = (self._fast + np.cumsum(added * middles)) / growth
            self._fast, highest = float(np.nan_to_num(fast[-1], posinf=0)), max(highest, fast.max())
        return _decibels(energy / len(window)), _decibels(highest)

    def _weighted(self, piece: Floats) -> np.ndarray:
        if self._earlier is None:  # mirrored, so that the start is not heard as a click
            mirrored = np.pad(piece, (self._settling, 0), "reflect", reflect_type="odd")
            self._earlier = mirrored[: self._settling]
        joined = np.concatenate([self._earlier, piece])
        self._earlier = joined[-self._settling :]
        extended = np.pad(joined - joined.mean(), (0, _LOOKS_AHEAD), "reflect", reflect_type="odd")
        spectrum = np.fft.rfft(extended, self._size, norm="ortho") * self._response
        return np.fft.irfft(spectrum, norm="ortho")[self._settling : len(joined)]


def _decibels(mean_square: float) -> float:
    # A full-scale sine has a mean square of one half.
    return float(np.clip(10 * np.log10(max(1e-30, 2 * mean_square)), SILENCE_DB, LOUDEST_DB))


def a_weighting(hertz: np.ndarray) -> np.ndarray:
    """The weighting as a power ratio, 1 at 1 kHz."""
    squared = np.append(hertz, 1000).astype(np.float64) ** 2
    power = 1 / (1 + squared / LOW_PASS_HZ**2) ** 2
    for pole in HIGH_PASS_HZ:
        power *= squared / (squared + pole**2)
    return power[:-1] / power[-1]


def _response(size: int, sample_rate: int) -> np.ndarray:
    """The standard's magnitude at each bin, with the phase of a causal filter."""
    hertz = np.fft.rfftfreq(size, 1 / sample_rate)
    warped = np.abs(np.tan(np.pi * hertz / sample_rate)) * sample_rate / np.pi
    phase = sum(np.arctan2(pole, warped) for pole in HIGH_PASS_HZ)
    return np.sqrt(a_weighting(hertz)) * np.exp(1j * phase)


@lru_cache(maxsize=4)
def _get_level_tables(size: int, sample_rate: int) -> tuple[np.ndarray, Floats]:
    """Return the twiddle factors and the A-weights for `level_db`'s two-stage FFT of `size`.

    Element (row, column) of both belongs to bin `row + row_count * column`.
    """
    row_count = math.gcd(size, _FFT_ROWS)
    rows, columns = np.ogrid[: row_count // 2 + 1, : size // row_count]
    twiddles = np.exp(-2j * np.pi / size * rows * columns).astype(np.complex64)
    bins = rows + row_count * columns
    hertz = np.minimum(bins, size - bins) * sample_rate / size
    weights = a_weighting(hertz.ravel()).reshape(hertz.shape)
    # Parseval: these rows also stand for their complex conjugates, which `rfft` leaves out.
    weights[1 : (row_count + 1) // 2] *= 2
    return twiddles, weights.astype(np.float32)
