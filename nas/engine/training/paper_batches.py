"""The examples of the ESC-NAS paper's recipe: between-class mixes of scaled, padded crops."""

import numpy as np
import torch
from torch import Tensor

from nas.engine.data.corpus import Corpus, Indices
from nas.engine.evaluation.paper_crops import cut_excerpt, get_repeated_length
from sensors_agent.errors import InputError
from sensors_agent.frontend import Floats, FrontEnd
from sensors_agent.levels import a_weighting

MAX_SCALE = 1.25
GAIN_DB = 6
GAIN_FRAME = 2048
MIN_GAIN_DB = -80


def compute_peak_gains_db(crops: Tensor, sample_rate: int) -> Tensor:
    """The largest A-weighted energy among each crop's half-overlapping Hann frames."""
    weights = torch.from_numpy(a_weighting(np.fft.rfftfreq(GAIN_FRAME, 1 / sample_rate))).float()
    frames = crops.unfold(1, GAIN_FRAME, GAIN_FRAME // 2) * torch.hann_window(GAIN_FRAME)
    squares = torch.view_as_real(torch.fft.rfft(frames)).square_().flatten(2)
    energy = (squares @ weights.repeat_interleave(2)).amax(dim=1)
    return 10 * energy.clamp(min=10 ** (MIN_GAIN_DB / 10)).log10()


def mix_crops(first: Tensor, second: Tensor, ratio: Tensor, sample_rate: int) -> Tensor:
    """The paper's Equations 2 and 3: the two are heard in the ratio `ratio` to 1 − `ratio`."""
    louder_db = compute_peak_gains_db(first, sample_rate) - compute_peak_gains_db(
        second, sample_rate
    )
    weight = (1 / (1 + 10 ** (louder_db / 20) * (1 - ratio) / ratio))[:, None]
    return torch.lerp(second, first, weight) / (weight**2 + (1 - weight) ** 2).sqrt()


class PaperBatches:
    def __init__(self, corpus: Corpus, clips: Indices, front_end: FrontEnd, seed: int) -> None:
        self._front_end = front_end
        self._random = np.random.default_rng(seed)
        audio = corpus.load_audio(front_end.sample_rate)
        self._clips = [audio[clip][:, 0] for clip in clips]
        self._targets = corpus.targets[clips]
        self._labels = self._targets.argmax(axis=1)
        if len(set(self._labels)) < 2:
            raise InputError(
                "The paper's recipe mixes two classes, and the training clips have one."
            )

    def draw_augmented(self, size: int) -> tuple[Floats, Floats]:
        first, second = self._random.integers(len(self._clips), size=(2, size))
        while (same := self._labels[first] == self._labels[second]).any():
            second[same] = self._random.integers(len(self._clips), size=same.sum())
        ratio = self._random.uniform(1e-6, 1, (size, 1)).astype(np.float32)
        crops = [torch.stack([self._crop(clip) for clip in drawn]) for drawn in (first, second)]
        mixed = mix_crops(
            crops[0], crops[1], torch.from_numpy(ratio[:, 0]), self._front_end.sample_rate
        )
        inputs = self._front_end.normalise(mixed.numpy()[..., None])
        # After the front end, whose scaling would otherwise undo it.
        inputs *= 10 ** (self._random.uniform(-GAIN_DB, GAIN_DB, (size, 1, 1)) / 20)
        return inputs[:, None], ratio * self._targets[first] + (1 - ratio) * self._targets[second]

    def _crop(self, index: int) -> Tensor:
        """As scaling the clip, padding it and cropping it, but only the crop is resampled."""
        clip, size = self._clips[index], self._front_end.window_samples
        span = round(size * MAX_SCALE ** self._random.uniform(-1, 1))
        length = get_repeated_length(clip, self._front_end)
        part = cut_excerpt(clip, length, int(self._random.integers(length)) - span // 2, span)
        scaled = torch.nn.functional.interpolate(
            torch.from_numpy(part)[None, None], size, mode="linear"
        )
        return scaled[0, 0]
