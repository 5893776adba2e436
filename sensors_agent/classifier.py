"""Runs a TFLite model on audio."""

import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from sensors_agent.errors import InputError
from sensors_agent.frontend import AnyFrontEnd, Floats, RawAudio, features
from sensors_agent.levels import level_db
from sensors_agent.manifest import Activation, Manifest

# A clip's score leaves out windows this far below its loudest: they hold padding, not the sound.
CLIP_RANGE_DB = 30
CLIP_OVERLAP = 4
BATCH_WINDOWS = 16


class WindowScorer:
    front_end: AnyFrontEnd

    def score_window(self, window: Floats) -> Floats:
        raise NotImplementedError

    def score_batch(self, windows: Sequence[Floats]) -> Floats:
        return np.array([self.score_window(window) for window in windows])

    def score_windows(self, blocks: Iterable[Floats]) -> tuple[Floats, np.ndarray]:
        """The scores and the level of each of a clip's windows."""
        windows = clip_windows(blocks, self.front_end.window_samples)
        scores, levels = [], []
        while batch := list(islice(windows, BATCH_WINDOWS)):
            scores.append(self.score_batch(batch))
            levels += [level_db(window, self.front_end.sample_rate) for window in batch]
        return np.concatenate(scores), np.array(levels)


class Classifier(WindowScorer):
    def __init__(self, tflite: bytes, front_end: AnyFrontEnd, activation: Activation = "") -> None:
        self.front_end, self._activation = front_end, activation
        try:
            self._interpreter = Interpreter(model_content=tflite, num_threads=1)
            declared = self._interpreter.get_input_details()[0]
            if isinstance(front_end, RawAudio) and -1 in declared["shape_signature"][-1:]:
                resized = [*declared["shape"][:-1], front_end.window_samples]
                self._interpreter.resize_tensor_input(declared["index"], resized)
            self._interpreter.allocate_tensors()
        except (ValueError, RuntimeError) as error:
            raise InputError(f"LiteRT cannot load the model: {error}") from error
        self._input = self._interpreter.get_input_details()[0]
        self._output = self._interpreter.get_output_details()[0]
        takes, gives = (
            [int(side) for side in shape if side != 1]
            for shape in (self._input["shape"], front_end.shape)
        )
        if takes != gives:
            raise InputError(f"The model takes {takes} values, but its front end gives {gives}.")

    @classmethod
    def of(cls, tflite: bytes, manifest: Manifest) -> "Classifier":
        return cls(tflite, manifest.front_end, manifest.activation)

    def quantise(self, window: Floats) -> np.ndarray:
        """The network's input. An imported model may take it as floats."""
        return self.quantise_features(features(self.front_end, window))

    def quantise_features(self, values: Floats) -> np.ndarray:
        values = values.reshape(self._input["shape"])
        (scale, zero), kind = self._input["quantization"], self._input["dtype"]
        if scale:
            values = np.rint(values / scale + zero).clip(np.iinfo(kind).min, np.iinfo(kind).max)
        return values.astype(kind)

    def score_window(self, window: Floats) -> Floats:
        return self.run_network(self.quantise(window))

    def run_network(self, quantised: np.ndarray) -> Floats:
        self._interpreter.set_tensor(self._input["index"], quantised)
        self._interpreter.invoke()
        scale, zero = self._output["quantization"]
        steps = self._interpreter.get_tensor(self._output["index"])
        rows = (steps.astype(np.float32).reshape(-1, steps.shape[-1]) - zero) * (scale or 1)
        if self._activation == "sigmoid":
            rows = (1 + np.tanh(rows / 2)) / 2
        elif self._activation:
            rows = np.exp(rows - rows.max(axis=1, keepdims=True))
            rows /= rows.sum(axis=1, keepdims=True)
        # Some imported models answer for each part of a window, and with NaN for silence.
        return rows[0] if scale and len(rows) == 1 else np.nan_to_num(rows).mean(axis=0)

    def time_windows(self, window: Floats, repeats: int) -> list[float]:
        """Milliseconds from audio to scores, for each of several runs after a warm-up."""
        marks = []
        for _ in range(repeats + 1):
            self.score_window(window)
            marks.append(time.perf_counter())
        return (np.diff(marks) * 1000).tolist()


def over_clip(scores: Floats, levels: np.ndarray, multi_label: bool) -> tuple[Floats, float]:
    """Scores over a clip's audible windows, and the level of its loudest.

    One label describes the whole clip, so it takes the mean. Each of several need only be heard
    once, so they take the highest.
    """
    kept = scores[audible(levels)]
    return (kept.max(axis=0) if multi_label else kept.mean(axis=0)), float(levels.max())


def audible(levels: np.ndarray) -> np.ndarray:
    return levels >= levels.max() - CLIP_RANGE_DB


def clip_windows(blocks: Iterable[Floats], size: int) -> Iterator[Floats]:
    """Yield overlapping windows that cover the clip. A clip shorter than one is repeated.

    A remainder below 1% of a window, such as a codec's padding, gets no window of its own.
    """
    hop = max(1, size // CLIP_OVERLAP)
    held = np.empty(0, np.float32)  # starts at the last window given, once there is one
    started = False
    for block in blocks:
        held = np.concatenate([held, block])
        while len(held) >= size + hop * started:
            held = held[hop * started :]
            started = True
            yield held[:size]
    if not started:
        yield np.resize(held, size)
    elif len(held) > size + size // 100:
        yield held[-size:]
