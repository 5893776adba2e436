"""Audio as a browser can play it, and as a picture."""

import io
from collections.abc import Iterable

import numpy as np
import soundfile
from PIL import Image

from sensors_agent.frontend import Floats, LogMel

RATE = 32_000
MAX_SECONDS = 120  # of a clip
MAX_BOOST = 100  # field recordings can be far too faint to hear
RANGE_DB = 70
_BANDS = LogMel(RATE, fft_size=1024, hop=512, mels=96, frames=0)
# From dark to light through blue and orange, so that it reads without colour vision too.
_SHADES = [(12, 14, 28), (38, 52, 122), (150, 78, 140), (240, 140, 70), (252, 246, 200)]


def encode_wav(samples: Floats) -> bytes:
    content, peak = io.BytesIO(), float(np.abs(samples).max(initial=0))
    soundfile.write(content, samples * 0.7 / max(peak, 0.7 / MAX_BOOST), RATE, format="WAV")
    return content.getvalue()


def render_spectrogram(blocks: Iterable[Floats], samples: int, width: int) -> bytes:
    """A PNG of up to 16 kHz on the mel scale. A column holds the loudest of its frames."""
    frames = max(1, (samples - _BANDS.fft_size) // _BANDS.hop + 1)
    power = np.zeros((min(width, frames), _BANDS.mels), np.float32)
    held, done = np.empty(0, np.float32), 0
    for block in blocks:
        if len(held := np.concatenate([held, block])) >= _BANDS.fft_size:
            found = _BANDS.analyse(held)
            columns = np.minimum(
                (done + np.arange(len(found))) * len(power) // frames, len(power) - 1
            )
            touched, starts = np.unique(columns, return_index=True)
            power[touched] = np.maximum(power[touched], np.maximum.reduceat(found, starts))
            held, done = held[len(found) * _BANDS.hop :], done + len(found)
    decibels = 10 * np.log10(power / (power.max() + 1e-20) + 1e-20)
    steps = (255 * (1 + decibels / RANGE_DB).clip(0, 1)).astype(np.uint8)
    image, content = Image.fromarray(steps.T[::-1]), io.BytesIO()
    stops = np.linspace(0, 255, len(_SHADES))
    palette = [np.interp(range(256), stops, channel) for channel in zip(*_SHADES, strict=True)]
    image.putpalette(np.transpose(palette).astype(np.uint8).tobytes())
    image.save(content, "PNG", compress_level=1)
    return content.getvalue()
