"""The server's one audio decoder."""

from collections.abc import Iterator
from typing import IO

import av
import numpy as np
import soxr

from sensors_agent.errors import InputError
from sensors_agent.frontend import Floats

AUDIO_SUFFIXES = {
    ".3gp", ".aac", ".aif", ".aiff", ".au", ".caf", ".flac", ".m4a", ".mka", ".mov", ".mp3", ".mp4",
    ".oga", ".ogg", ".opus", ".w64", ".wav", ".wave", ".weba", ".webm",
}  # fmt: skip
MIN_SAMPLE_RATE = 1000
MAX_SECONDS = 24 * 3600
_HEADER_MARGIN = 10  # an MP3's stated length is a guess from its first frames
_OPTIONS = {
    # FFmpeg also knows playlists, which would make it open the files and addresses that they list.
    "format_whitelist": "aac,aiff,au,caf,flac,matroska,mov,mp3,ogg,w64,wav",
    # It searches a WAV's samples for a hidden codec, which takes six times as long as reading them.
    "max_probe_packets": "1",
}
_BLOCK_SAMPLES = 2**16


def iter_native_blocks(
    file: IO[bytes], max_seconds: float = MAX_SECONDS
) -> Iterator[tuple[Floats, int]]:
    """Mono blocks at the file's own rate, with that rate."""
    decoded_seconds, too_long = (
        0.0,
        InputError(f"It is longer than {max_seconds / 60:,.0f} minutes."),
    )
    try:
        with av.open(file, "r", container_options=_OPTIONS) as opened:
            if not opened.streams.audio:
                raise InputError("It has no audio track.")
            if (opened.duration or 0) / av.time_base > _HEADER_MARGIN * max_seconds:
                raise too_long
            # Interleaved, since PyAV cannot hand over more than seven separate channels.
            to_float = av.AudioResampler(format="flt", frame_size=_BLOCK_SAMPLES)
            for frame in _coalesce_frames(opened.decode(audio=0)):
                for block in to_float.resample(frame):
                    if (
                        decoded_seconds := decoded_seconds + block.samples / block.sample_rate
                    ) > max_seconds + 1:
                        raise too_long
                    yield _downmix_block(block), block.sample_rate
    except (av.FFmpegError, ValueError, OSError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"It cannot be decoded as audio ({reason}).") from error
    if not decoded_seconds:
        raise InputError("It holds no samples.")


def _coalesce_frames(frames: Iterator[av.AudioFrame]) -> Iterator[av.AudioFrame | None]:
    """Converting costs more for each frame than for each sample. None marks the end."""
    queue = av.AudioFifo()
    for frame in frames:
        frame.pts = None
        queue.write(frame)
        if queue.samples >= _BLOCK_SAMPLES:
            yield queue.read()
    if queue.samples:
        yield queue.read()
    yield None


def _downmix_block(block: av.AudioFrame) -> Floats:
    if block.sample_rate < MIN_SAMPLE_RATE:
        raise InputError(f"Its rate of {block.sample_rate} Hz is below {MIN_SAMPLE_RATE} Hz.")
    channels = np.asarray(block.to_ndarray(), np.float32).reshape(block.samples, -1)
    if not np.abs(channels).max() < 2**32:  # also false for NaN
        raise InputError("It holds samples that are infinite, huge or not numbers.")
    return channels @ np.full(channels.shape[1], 1 / channels.shape[1], np.float32)


def iter_resampled_blocks(file: IO[bytes], sample_rate: int) -> Iterator[Floats]:
    """Mono blocks at the given rate. Memory stays bounded however long the file is."""
    resampler = None
    for block, rate in iter_native_blocks(file):
        resampler = resampler or soxr.ResampleStream(rate, sample_rate, 1)
        yield resampler.resample_chunk(block)
    if resampler:
        yield resampler.resample_chunk(np.empty(0, np.float32), last=True)


def decode_prefix(file: IO[bytes], sample_rate: int, seconds: int) -> Floats:
    """No more of the file than this is decoded."""
    blocks, sample_count = [], seconds * sample_rate
    for block in iter_resampled_blocks(file, sample_rate):
        blocks.append(block)
        if sum(map(len, blocks)) >= sample_count:
            break
    return np.concatenate(blocks)[:sample_count]
