"""A clip as one vector, which needs no training and ignores its gain."""

from typing import IO

import numpy as np
from scipy.fft import dct

from nas.engine.audio.decoding import decode_prefix
from nas.engine.data.embeddings import Embedder
from sensors_agent.classifier import audible
from sensors_agent.frontend import Floats, LogMel

FRONT_END = LogMel(16_000, fft_size=512, hop=160, mels=48, frames=0)
MAX_SECONDS = 30
EMBEDDING_CHANNELS = 384 + 512  # mn04's last feature map and its hidden layer
AUDIBLE_DB = -30  # against the loudest frame
BROAD_BANDS, CEPSTRA = 8, 20
RHYTHM_EDGES_HZ = (0, 1, 2, 4, 8, 16, 32)


def compute_clip_embedding(embedder: Embedder, file: IO[bytes]) -> Floats:
    """Return the mean, over the clip's audible windows, of the backbone's last channels."""
    samples = decode_prefix(file, embedder.front_end.sample_rate, MAX_SECONDS)
    rows = embedder.embed_clip(samples if len(samples) else np.zeros(1, np.float32))
    return np.asarray(rows[audible(rows[:, 0]), -EMBEDDING_CHANNELS:].mean(axis=0))


def compute_clip_features(file: IO[bytes]) -> Floats:
    """Its spectrum, how that spreads and changes, and its rhythms."""
    samples = decode_prefix(file, FRONT_END.sample_rate, MAX_SECONDS)
    power = FRONT_END.analyse(np.resize(samples, max(len(samples), FRONT_END.fft_size)))
    loudness = power.sum(axis=1)
    sounding = np.flatnonzero(loudness >= loudness.max() * 1e-8)  # leaves out padding
    power, loudness = (part[sounding[0] : sounding[-1] + 1] for part in (power, loudness))
    power = np.resize(power, (max(len(power), 100), FRONT_END.mels))
    loudness = np.resize(loudness, len(power))
    is_audible = loudness >= loudness.max() * 10 ** (AUDIBLE_DB / 10)
    bels = np.log10(power / (power[is_audible].mean() + 1e-30) + 1e-5)
    cepstra = dct(bels, axis=1, norm="ortho")[:, :CEPSTRA]
    broad = bels.reshape(len(bels), BROAD_BANDS, -1).mean(axis=2)
    ripple = np.abs(np.diff(bels, 2, axis=1))[is_audible].mean(axis=0)
    steps = np.diff(broad, axis=0)
    parts = [
        cepstra[is_audible].mean(axis=0),
        np.log(cepstra[is_audible].std(axis=0) + 0.01),
        np.log(np.diff(cepstra, axis=0).std(axis=0) + 0.01),
        np.percentile(broad, [10, 50, 90, 100], axis=0),
        np.percentile(steps, [0, 2, 98, 100], axis=0),
        [part.mean() for part in np.array_split(ripple, BROAD_BANDS)],
        _compute_modulation_spectrum(np.asarray(broad, np.float32)),
        [is_audible.mean(), np.log(len(bels))],
    ]
    return np.concatenate([np.ravel(part) for part in parts], dtype=np.float32)


def _compute_modulation_spectrum(bands: Floats) -> Floats:
    """How much each band's level swings, at each of several rates."""
    swing = np.abs(np.fft.rfft(bands - bands.mean(axis=0), axis=0, norm="forward")) ** 2
    rates = np.fft.rfftfreq(len(bands), FRONT_END.hop / FRONT_END.sample_rate)
    return np.log10(np.add.reduceat(swing, np.searchsorted(rates, RHYTHM_EDGES_HZ)) + 1e-5)
