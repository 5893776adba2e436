"""How the ESC-NAS paper cuts windows from a clip. Scoring needs it, and must not load torch."""

import numpy as np

from sensors_agent.frontend import AnyFrontEnd, Floats

CLIP_SECONDS = 5
TEST_CROPS = 10


def get_repeated_length(clip: Floats, front_end: AnyFrontEnd) -> int:
    return max(len(clip), CLIP_SECONDS * front_end.sample_rate)


def cut_excerpt(clip: Floats, length: int, first: int, size: int) -> Floats:
    """Part of the clip repeated to `length`, with silence before its start and after its end."""
    if len(clip) < length:
        clip = np.resize(clip, length)
    part = np.zeros(size, np.float32)
    inside = clip[max(first, 0) : max(first + size, 0)]
    part[max(-first, 0) :][: len(inside)] = inside
    return part


def cut_test_crops(clip: Floats, front_end: AnyFrontEnd) -> list[Floats]:
    """Evenly spaced over the clip padded by half a window, so centred from its start to its end."""
    size, length = front_end.window_samples, get_repeated_length(clip, front_end)
    centres = np.linspace(0, length - 1, TEST_CROPS).astype(int)
    return [cut_excerpt(clip, length, centre - size // 2, size) for centre in centres]
