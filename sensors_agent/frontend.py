"""Front ends turn a window of audio into a network's input.

The three that ESC-NAS trains with scale each window by its own level. A MEMS microphone hears a
street tens of decibels below dataset clips, so a model that could see absolute level would go deaf
in the field.

Each works in two steps, `analyse` then `normalise`, because training analyses a clip once and
augments between the two.
"""

from functools import lru_cache
from typing import Literal, get_args

import numpy as np
from msgspec import Struct
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Floats = NDArray[np.float32]

TINY = np.float32(1e-20)
KALDI_FLOOR, KALDI_OFFSET, KALDI_SCALE = 1e-5, 4.5, 5.0
_FRAMES_PER_BLOCK = 64  # keeps a block's spectra in the processor's cache
_BANDS_PER_BLOCK = 32


class _Samples(Struct, frozen=True):
    sample_rate: int
    window_samples: int

    @property
    def shape(self) -> tuple[int, int, int]:
        return (1, self.window_samples, 1)


class Waveform(_Samples, frozen=True, tag="waveform"):
    def analyse(self, audio: Floats) -> Floats:
        return audio[:, None]

    def normalise(self, samples: Floats) -> Floats:
        """Centre (..., samples, 1) and scale its peak to 1, which fills the int8 range."""
        centred = samples - samples.mean(axis=(-2, -1), keepdims=True)
        centred /= np.abs(centred).max(axis=(-2, -1), keepdims=True) + TINY
        return centred


class LogMel(Struct, frozen=True, tag="log_mel"):
    sample_rate: int
    fft_size: int
    hop: int
    mels: int
    frames: int
    low_hz: float = 40.0
    floor_db: float = -40.0  # relative to the window's mean power

    @property
    def window_samples(self) -> int:
        return (self.frames - 1) * self.hop + self.fft_size

    @property
    def shape(self) -> tuple[int, int, int]:
        return (self.frames, self.mels, 1)

    def analyse(self, audio: Floats) -> Floats:
        """Mel power as (frames, mels)."""
        return _mel_power(audio - audio.mean(), self.fft_size, self.hop, _htk_filters(self))

    def normalise(self, power: Floats) -> Floats:
        """Bels above the mean power of each (..., frames, mels) window."""
        relative = power / (power.mean(axis=(-2, -1), keepdims=True) + TINY)
        relative += np.float32(10 ** (self.floor_db / 10))
        return np.log10(relative, out=relative)


class KaldiMel(Struct, frozen=True, tag="kaldi_mel"):
    """The input of the EfficientAT backbones, scaled so that it does not depend on the gain."""

    sample_rate: int
    window_samples: int
    fft_size: int
    frame_samples: int  # under a symmetric Hann window, zero-padded to `fft_size`
    hop: int
    mels: int
    high_hz: float
    preemphasis: float
    peak_power: float  # the mean mel power that the loudest frame is scaled to

    @property
    def frames(self) -> int:
        return (self.window_samples - 1 - self.frame_samples) // self.hop + 1

    @property
    def shape(self) -> tuple[int, int, int]:
        return (self.frames, self.mels, 1)

    def analyse(self, audio: Floats) -> Floats:
        """Return mel power as (frames, mels). Pre-emphasis consumes the first sample."""
        length, hop = self.frame_samples, self.hop
        frame_count = (len(audio) - 1 - length) // hop + 1
        power = np.empty((frame_count, self.mels), np.float32)
        taper, mean_weights = _get_kaldi_taper(length, self.fft_size)
        filter_blocks = _get_kaldi_filter_blocks(self)
        # All blocks reuse these buffers: page faults in new arrays would cost more than the FFT.
        emphasised = np.zeros((_FRAMES_PER_BLOCK - 1) * hop + length, np.float32)
        frames = sliding_window_view(emphasised, length)[::hop]
        padded = np.zeros((_FRAMES_PER_BLOCK, self.fft_size), np.float32)
        spectra = np.empty((_FRAMES_PER_BLOCK, self.fft_size // 2 + 1), np.complex64)
        bin_power = np.empty(spectra.shape, np.float32)
        for start in range(0, frame_count, _FRAMES_PER_BLOCK):
            count = min(_FRAMES_PER_BLOCK, frame_count - start)
            samples = audio[start * hop : (start + count - 1) * hop + length + 1]
            segment, block = emphasised[: len(samples) - 1], padded[:count]
            np.multiply(samples[:-1], np.float32(self.preemphasis), out=segment)
            np.subtract(samples[1:], segment, out=segment)
            # Subtracting the tapered mean removes a DC offset. Subtracting the middle sample first
            # makes a constant frame exactly 0, or `normalise` would amplify its rounding error.
            np.subtract(frames[:count], frames[:count, length // 2, None], out=block[:, :length])
            block -= (block @ mean_weights)[:, None]
            block *= taper
            np.fft.rfft(block, norm="forward", out=spectra[:count])
            block_power = np.abs(spectra[:count], out=bin_power[:count])
            block_power *= block_power
            for bins, bands, filters in filter_blocks:
                np.matmul(block_power[:, bins], filters, out=power[start : start + count, bands])
        return power

    def normalise(self, power: Floats) -> Floats:
        """Return `(ln(x + KALDI_FLOOR) + KALDI_OFFSET) / KALDI_SCALE` of each scaled window."""
        peak = power.mean(axis=-1, keepdims=True).max(axis=-2, keepdims=True)
        scaled = power * (np.float32(self.peak_power) / (peak + TINY))
        scaled += np.float32(KALDI_FLOOR)
        np.log(scaled, out=scaled)
        scaled += np.float32(KALDI_OFFSET)
        scaled /= np.float32(KALDI_SCALE)
        return scaled


class RawAudio(_Samples, frozen=True, tag="raw"):
    """Samples from −1 to 1, for an imported model that has its own front end."""

    def analyse(self, audio: Floats) -> Floats:
        return audio

    def normalise(self, samples: Floats) -> Floats:
        return samples


class LibrosaMel(Struct, frozen=True, tag="librosa_mel"):
    """For imported models: librosa's melspectrogram and power_to_db, with their defaults."""

    sample_rate: int
    window_samples: int
    fft_size: int
    hop: int
    mels: int
    low_hz: float
    high_hz: float
    reference: Literal["max", "one"]  # what counts as 0 dB
    mels_first: bool

    @property
    def frames(self) -> int:
        return 1 + self.window_samples // self.hop

    @property
    def shape(self) -> tuple[int, int, int]:
        return (self.mels, self.frames, 1) if self.mels_first else (self.frames, self.mels, 1)

    def analyse(self, audio: Floats) -> Floats:
        padded = np.pad(audio, (self.fft_size // 2, (self.fft_size + 1) // 2))
        return _mel_power(padded, self.fft_size, self.hop, _slaney_filters(self))

    def normalise(self, power: Floats) -> Floats:
        decibels = 10 * np.log10(np.maximum(power, np.float32(1e-10)))
        decibels = np.maximum(decibels, decibels.max() - 80)
        if self.reference == "max":
            decibels -= decibels.max()
        return decibels.T if self.mels_first else decibels


MelFrontEnd = LogMel | KaldiMel
FrontEnd = Waveform | MelFrontEnd
AnyFrontEnd = FrontEnd | RawAudio | LibrosaMel


def get_type_name(front_end: AnyFrontEnd | type[AnyFrontEnd]) -> str:
    """Return the value of `front_end.type` in a manifest."""
    return str(front_end.__struct_config__.tag)


def get_supported_type_names() -> list[str]:
    return [get_type_name(front_end_class) for front_end_class in get_args(AnyFrontEnd)]


def features(front_end: AnyFrontEnd, window: Floats) -> Floats:
    return front_end.normalise(front_end.analyse(window)).reshape(front_end.shape)


def power_spectrum(samples: Floats, size: int) -> Floats:
    """Each bin's share of the mean square over `size` samples."""
    # Only with a norm does NumPy stay in float32, which is up to ten times as fast.
    power = np.abs(np.fft.rfft(samples, size, norm="forward"))
    power *= power
    return power


def window_seconds(front_end: AnyFrontEnd) -> float:
    return front_end.window_samples / front_end.sample_rate


def _mel_power(audio: Floats, fft_size: int, hop: int, filters: Floats) -> Floats:
    frames = sliding_window_view(audio, fft_size)[::hop]
    return power_spectrum(frames * _periodic_hann(fft_size), fft_size) @ filters


@lru_cache(maxsize=8)
def _periodic_hann(size: int) -> Floats:
    return np.hanning(size + 1)[:-1].astype(np.float32)


@lru_cache(maxsize=2)
def _get_kaldi_taper(frame_samples: int, fft_size: int) -> tuple[Floats, Floats]:
    """Return a symmetric Hann window zero-padded to `fft_size`, and a copy that sums to 1."""
    taper = np.pad(np.hanning(frame_samples), (0, fft_size - frame_samples))
    return taper.astype(np.float32), (taper / taper.sum()).astype(np.float32)


@lru_cache(maxsize=8)
def _get_kaldi_filter_blocks(spec: KaldiMel) -> list[tuple[slice, slice, Floats]]:
    """Return the non-zero blocks of the filter matrix, each with its FFT bins and mel bands.

    The filters have height 1 and are triangular on the mel scale, from 0 Hz to `high_hz`.
    """
    bin_mels = np.log1p(np.fft.rfftfreq(spec.fft_size, 1 / spec.sample_rate) / 700)
    positions = bin_mels[:, None] / np.log1p(spec.high_hz / 700) * (spec.mels + 1)
    heights = (1 - np.abs(positions - np.arange(1, spec.mels + 1))).clip(min=0)
    filters = (heights * spec.fft_size**2).astype(np.float32)
    blocks = []
    for first in range(0, spec.mels, _BANDS_PER_BLOCK):
        bands = slice(first, first + _BANDS_PER_BLOCK)
        used = np.flatnonzero(filters[:, bands].any(axis=1))
        bins = slice(used[0], used[-1] + 1) if len(used) else slice(0)
        blocks.append((bins, bands, filters[bins, bands].copy()))
    return blocks


def _triangles(spec: LogMel | LibrosaMel, edges: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Filters of height 1 as (bins, mels), from their corners and their slopes' widths in Hz."""
    offset = np.fft.rfftfreq(spec.fft_size, 1 / spec.sample_rate)[:, None] - edges[1:-1]
    return np.clip(1 - np.maximum(-offset / slopes[:-1], offset / slopes[1:]), 0, None)


@lru_cache(maxsize=8)
def _htk_filters(spec: LogMel) -> Floats:
    edges = np.geomspace(700 + spec.low_hz, 700 + spec.sample_rate / 2, spec.mels + 2) - 700
    # A slope narrower than one bin could fall between bins and hear nothing.
    slopes = np.maximum(np.diff(edges), spec.sample_rate / spec.fft_size)
    # Scaled as an unnormalised FFT would be, which keeps faint sound well above TINY.
    return (_triangles(spec, edges, slopes) * spec.fft_size**2).astype(np.float32)


@lru_cache(maxsize=2)
def _slaney_filters(spec: LibrosaMel) -> Floats:
    """Slaney's scale is linear up to 1 kHz, which is 15 mels. Its filters have equal areas."""
    per_mel = np.log(6.4) / 27
    low, high = (
        hertz * 0.015 if hertz < 1000 else 15 + np.log(hertz / 1000) / per_mel
        for hertz in (spec.low_hz, spec.high_hz)
    )
    mels = np.linspace(low, high, spec.mels + 2)
    edges = np.where(mels < 15, mels / 0.015, 1000 * np.exp((mels - 15) * per_mel))
    heights = 2 / (edges[2:] - edges[:-2]) * spec.fft_size**2
    return (_triangles(spec, edges, np.diff(edges)) * heights).astype(np.float32)
