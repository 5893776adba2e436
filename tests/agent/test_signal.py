import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sensors_agent.classifier import clip_windows
from sensors_agent.frontend import KaldiMel, LogMel, Waveform, features
from sensors_agent.levels import SILENCE_DB, Meter, a_weighting, level_db

KALDI = KaldiMel(32_000, 160_000, 1024, 800, 320, 128, 15_000, 0.97, 0.3)
FRONT_ENDS = [
    LogMel(16_000, 512, 320, 48, 100),
    LogMel(48_000, 1024, 1024, 104, 140),
    Waveform(20_000, 30_225),
    KALDI,
]


def tone(hertz, rate, samples):
    return np.sin(2 * np.pi * hertz * np.arange(samples) / rate).astype(np.float32)


@pytest.mark.parametrize(
    ("hertz", "weight"),
    [(31.5, -39.4), (63, -26.2), (100, -19.1), (250, -8.6), (500, -3.2), (1000, 0),
     (2000, 1.2), (4000, 1.0), (8000, -1.1)],
)  # fmt: skip
def test_level_follows_the_a_weighting_table(hertz, weight):
    assert level_db(0.1 * tone(hertz, 48_000, 96_000), 48_000) == pytest.approx(
        weight - 20, abs=0.2
    )
    meter, sound = Meter(48_000), 0.1 * tone(hertz, 48_000, 200_001) + np.float32(0.05)
    for window in np.array_split(sound, 3):  # none holds whole cycles
        equivalent, fast_maximum = meter.measure(window)
        assert equivalent == pytest.approx(weight - 20, abs=0.2)
        assert fast_maximum == pytest.approx(weight - 20, abs=0.3)


@pytest.mark.parametrize("start", [0.5, 0.95])
@pytest.mark.parametrize(("seconds", "response"), [(0.2, -1.0), (0.05, -4.8), (0.002, -18.0)])
def test_the_fast_maximum_follows_the_standards_tone_bursts(seconds, response, start):
    """At 0.95 s, a burst spans two windows."""
    sound, burst = np.zeros(96_000, np.float32), tone(4000, 48_000, round(seconds * 48_000))
    sound[round(start * 48_000) :][: len(burst)] = burst
    meter = Meter(48_000)
    equivalents, maxima = zip(*map(meter.measure, np.split(sound, 2)), strict=True)
    assert max(maxima) == pytest.approx(1.0 + response, abs=0.15)
    exposure = 10 * np.log10(sum(10 ** (level / 10) for level in equivalents))
    assert exposure == pytest.approx(1.0 + 10 * np.log10(seconds), abs=0.15)


def compute_reference_level_db(window, rate):
    """One float64 FFT, zero-padded far enough that its convolution is not circular."""
    size = 2 * len(window)
    power = np.abs(np.fft.fft(window - window.mean(dtype=float), size)) ** 2
    energy = power @ a_weighting(np.fft.fftfreq(size, 1 / rate)) / size
    return 10 * np.log10(2 * energy / len(window))


@pytest.mark.parametrize("sample_count", [50, 1001, 16_000, 32_191, 160_000, 320_007])
def test_level_matches_a_single_fft(sample_count):
    noise = np.random.default_rng(0).normal(0, 1e-4, sample_count)
    rumble = noise.cumsum() * (sample_count > 10_000)
    window = ((noise + rumble) * np.hanning(sample_count)).astype(np.float32)
    expected = compute_reference_level_db(window, 32_000)
    assert level_db(window, 32_000) == pytest.approx(expected, abs=0.1)


def test_a_dc_offset_is_silence():
    assert level_db(np.full(32_191, 0.25, np.float32), 16_000) == SILENCE_DB


@pytest.mark.parametrize("front_end", FRONT_ENDS)
def test_features_ignore_gain_and_offset(front_end):
    window = np.random.default_rng(0).normal(0, 0.1, front_end.window_samples).astype(np.float32)
    faint = features(front_end, window / 1000 + np.float32(0.001))
    np.testing.assert_allclose(faint, features(front_end, window), atol=1e-3)


@pytest.mark.parametrize("front_end", FRONT_ENDS)
def test_silence_gives_finite_features(front_end):
    found = features(front_end, np.zeros(front_end.window_samples, np.float32))
    assert (found.shape, found.dtype) == (front_end.shape, np.float32)
    assert np.isfinite(found).all()


def compute_reference_kaldi_power(front_end, audio):
    """The definition in docs/protocol.md, in float64, one frame at a time."""
    emphasised = audio[1:].astype(float) - front_end.preemphasis * audio[:-1].astype(float)
    taper, size = np.hanning(front_end.frame_samples), front_end.fft_size
    bin_mels = np.log1p(np.fft.rfftfreq(size, 1 / front_end.sample_rate) / 700)
    edges = np.linspace(0, np.log1p(front_end.high_hz / 700), front_end.mels + 2)
    filters = [np.interp(bin_mels, edges[i : i + 3], [0, 1, 0]) for i in range(front_end.mels)]
    spectra = []
    for start in range(0, len(emphasised) - len(taper) + 1, front_end.hop):
        frame = emphasised[start : start + len(taper)]
        spectra.append(np.fft.rfft((frame - np.average(frame, weights=taper)) * taper, size))
    return np.abs(spectra) ** 2 @ np.transpose(filters)


@pytest.mark.parametrize("sample_count", [801, 1120, 1121, 20_961, 21_281, 160_000])
def test_kaldi_power_matches_its_definition_for_any_clip_length(sample_count):
    audio = np.random.default_rng(0).normal(0.05, 0.1, sample_count).astype(np.float32)
    expected = compute_reference_kaldi_power(KALDI, audio)
    np.testing.assert_allclose(KALDI.analyse(audio), expected, rtol=1e-3, atol=1e-7)


@pytest.mark.parametrize("offset", [0.002, -0.3, 1])
def test_kaldi_features_of_a_dc_offset_equal_those_of_silence(offset):
    silence = np.zeros(KALDI.window_samples, np.float32)
    np.testing.assert_array_equal(features(KALDI, silence + offset), features(KALDI, silence))


def test_a_tone_lands_in_its_mel_band():
    # 1 kHz is 1,000 mel; the 48 centres run from 119 to 2,783 mel in steps of 56.7.
    found = features(FRONT_ENDS[0], tone(1000, 16_000, FRONT_ENDS[0].window_samples))
    assert found.mean(axis=0).argmax() in (15, 16)


def test_every_narrow_mel_band_hears_something():
    noise = np.random.default_rng(0).normal(size=FRONT_ENDS[1].window_samples).astype(np.float32)
    assert FRONT_ENDS[1].analyse(noise).min() > 0


@given(st.integers(1, 300), st.integers(1, 40), st.lists(st.integers(0, 300), max_size=6))
def test_windows_cover_a_clip_however_it_is_cut_into_blocks(length, size, cuts):
    clip = np.arange(length, dtype=np.float32)
    whole = np.array(list(clip_windows([clip], size)))
    np.testing.assert_array_equal(list(clip_windows(np.split(clip, sorted(cuts)), size)), whole)
    assert whole.shape[1] == size
    assert set(whole.ravel()) == set(clip)
