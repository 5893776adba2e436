"""Random windows of analysed clips, cut a whole batch at a time."""

from typing import NamedTuple

import numpy as np

from nas.engine.data.cache import Ragged
from nas.engine.data.corpus import Indices
from sensors_agent.frontend import Floats, FrontEnd, MelFrontEnd, Waveform

# Against a clip's peak. Background has no label to miss, so only its padding is left out.
AUDIBLE_DB, BACKGROUND_DB = -25, -80
STRETCH_SECONDS = 10
ANCHORS_PER_STRETCH = 64


def compute_row_power(rows: Floats, front_end: FrontEnd) -> Floats:
    """For each frame or sample."""
    return (rows if isinstance(front_end, MelFrontEnd) else rows * rows).sum(axis=-1)


class CropOrigins(NamedTuple):
    clips: Indices  # in the corpus
    positions: np.ndarray  # (crops, rows): where in its clip each row is, from 0 to 1


class Crops:
    def __init__(
        self,
        analysed: Ragged,
        clips: Indices,
        front_end: FrontEnd,
        random: np.random.Generator,
        range_db: float = AUDIBLE_DB,
    ) -> None:
        self._front_end, self._random = front_end, random
        self._rows, self._clips = analysed.rows, clips
        self._starts = analysed.offsets[clips]
        self._lengths = analysed.offsets[clips + 1] - self._starts
        # Rows in each crop. Training shortens them for networks that take any length.
        self.steps = (
            front_end.frames if isinstance(front_end, MelFrontEnd) else front_end.window_samples
        )
        anchors = [self._find_audible_positions(analysed[clip], range_db) for clip in clips]
        self._anchors = np.concatenate(anchors)
        self._anchor_offsets = np.cumsum([0, *map(len, anchors)])

    def sample_any(self, count: int, max_stretch: float = 1) -> Floats:
        return self.sample(self._random.integers(len(self._starts), size=count), max_stretch)

    def sample(self, drawn: Indices, max_stretch: float = 1) -> Floats:
        """`drawn` counts within this object's clips."""
        count, lengths = len(drawn), self._lengths[drawn]
        stretch = max_stretch ** self._random.uniform(-1, 1, count)
        span = self.steps * stretch
        offsets = self._anchor_offsets
        anchor = self._anchors[self._random.integers(offsets[drawn], offsets[drawn + 1])]
        # A crop that runs off either end wraps round, as a repeated clip would.
        first = (
            anchor
            - self._random.uniform(0.1, 0.9, count) * span
            + lengths * np.ceil(span / lengths)
        )
        position = first[:, None] + stretch[:, None] * np.arange(self.steps)
        whole = position.astype(np.int64)

        def take_rows(offset: np.ndarray) -> Floats:
            return self._rows.take(self._starts[drawn, None] + offset % lengths[:, None], axis=0)

        self._latest = drawn, whole
        crops = take_rows(whole)
        # Repeating samples would add a buzz.
        if max_stretch != 1 and isinstance(self._front_end, Waveform):
            between = (position - whole).astype(np.float32)
            crops += between[..., None] * (take_rows(whole + 1) - crops)
        return crops

    def get_latest_origins(self) -> CropOrigins:
        """Return where the crops of the latest call to `sample` came from."""
        drawn, rows = self._latest
        lengths = self._lengths[drawn, None]
        return CropOrigins(self._clips[drawn], rows % lengths / lengths)

    def _find_audible_positions(self, rows: Floats, range_db: float) -> np.ndarray:
        """Crops are placed around these, so that none is all silence yet carries a label."""
        front_end = self._front_end
        power = compute_row_power(rows, front_end)
        per_second = front_end.sample_rate // (
            front_end.hop if isinstance(front_end, MelFrontEnd) else 1
        )
        peaks = np.maximum.reduceat(power, range(0, len(power), STRETCH_SECONDS * per_second))
        # In a long recording, one bang must not make all the rest count as silence.
        peak = np.quantile(peaks, 0.9, method="higher")
        audible = np.flatnonzero(power >= peak * 10 ** (range_db / 10))
        spread = np.linspace(0, len(audible) - 1, ANCHORS_PER_STRETCH * len(peaks))
        return audible[spread.astype(int)]
