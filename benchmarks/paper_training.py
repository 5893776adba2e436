"""Examples per second of the paper's recipe: ours against a plain loop, on the same network.

The plain loop augments clip by clip in NumPy, and trains in eager float32. Each side runs in a
process of its own, in turn. The audio is synthetic, which makes no difference to the time.
"""

import argparse
import io
import multiprocessing
import os
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import torch
from torch import nn

from escnas_web.demo import sounds
from nas.engine.architectures import layers as spec
from nas.engine.architectures import spaces
from nas.engine.data import folds
from nas.engine.data.corpus import Corpus, CorpusClip
from nas.engine.evaluation.results import CurvePoint, Recipe
from nas.engine.training import loop
from nas.engine.training.recipes import PAPER_BATCH
from sensors_agent.levels import a_weighting

CLASSES = len(sounds.SOUNDS)


def synthetic_corpus(folder: Path) -> Corpus:
    paths = sorted(folder.glob("*/*.wav"))
    clips = [CorpusClip(path.name, 1, path.name, partial(io.FileIO, path)) for path in paths]
    labels = [[*sounds.SOUNDS].index(path.parent.name) for path in paths]
    return Corpus(clips, np.eye(CLASSES, dtype=np.float32)[labels], False, folder / "cache")


def plain_network(architecture: spec.Architecture) -> nn.Module:
    class Swap(nn.Module):
        def forward(self, maps: torch.Tensor) -> torch.Tensor:
            return maps.transpose(1, 2)

    modules: list[nn.Module] = []
    for layer, (_, _, channels), _ in spec.trace_shapes(
        architecture.layers, architecture.front_end.shape
    ):
        match layer:
            case spec.Conv():
                shape = layer.filters, layer.kernel, layer.stride, layer.padding
                modules += [
                    nn.Conv2d(channels, *shape, bias=False),
                    nn.BatchNorm2d(layer.filters),
                    nn.ReLU(),
                ]
            case spec.MaxPool():
                modules.append(nn.MaxPool2d(layer.size))
            case spec.ChannelsToHeight():
                modules.append(Swap())
            case spec.Dropout():
                modules.append(nn.Dropout(layer.rate))
            case spec.GlobalAverage():
                modules += [nn.AdaptiveAvgPool2d(1), nn.Flatten()]
            case spec.Dense():
                modules.append(nn.Linear(channels, layer.units))
    return nn.Sequential(*modules)


def plain_rate(name: str, folder: Path, seconds: float) -> float:
    architecture, corpus = spaces.build_by_name(name, CLASSES), synthetic_corpus(folder)
    size, rate = architecture.front_end.window_samples, architecture.front_end.sample_rate
    audio = corpus.load_audio(rate)
    clips = [np.resize(audio[index], 5 * rate) for index in range(len(corpus.clips))]
    random, taper = np.random.default_rng(0), np.hanning(2049)[:-1]
    weights = a_weighting(np.fft.rfftfreq(2048, 1 / rate))

    def crop(clip: np.ndarray) -> tuple[np.ndarray, float]:
        positions = np.arange(0, len(clip), 1.25 ** random.uniform(-1, 1))
        padded = np.pad(np.interp(positions, np.arange(len(clip)), clip), size // 2)
        sound = padded[random.integers(len(padded) - size) :][:size]
        frames = (sound[start : start + 2048] for start in range(0, size - 2047, 1024))
        energy = max(np.abs(np.fft.rfft(taper * frame)) ** 2 @ weights for frame in frames)
        return sound, 10 * np.log10(max(energy, 1e-8))

    def example() -> tuple[np.ndarray, np.ndarray]:
        one = two = 0
        while (corpus.targets[one] == corpus.targets[two]).all():
            one, two = random.integers(len(clips), size=2)
        (first, first_db), (second, second_db), r = (
            crop(clips[one]),
            crop(clips[two]),
            random.random(),
        )
        p = 1 / (1 + 10 ** ((first_db - second_db) / 20) * (1 - r) / r)
        mixed = (
            (p * first + (1 - p) * second) / np.hypot(p, 1 - p) * 10 ** (random.uniform(-6, 6) / 20)
        )
        return mixed, r * corpus.targets[one] + (1 - r) * corpus.targets[two]

    network = plain_network(architecture)
    optimiser = torch.optim.SGD(network.parameters(), 0.01, 0.9, weight_decay=5e-4, nesterov=True)
    marks: list[float] = []
    while len(marks) < 2 or marks[-1] - marks[0] < seconds:
        columns = zip(*(example() for _ in range(PAPER_BATCH)), strict=True)
        inputs, targets = (torch.from_numpy(np.array(column, np.float32)) for column in columns)
        optimiser.zero_grad()
        loop.compute_loss(network(inputs[:, None, None]), targets, multi_label=False).backward()
        optimiser.step()
        marks.append(time.monotonic())
    return PAPER_BATCH * (len(marks) - 1) / (marks[-1] - marks[0])


def our_rate(name: str, folder: Path, seconds: float) -> float:
    corpus = synthetic_corpus(folder)
    curve: list[CurvePoint] = []
    split, recipe = folds.split_corpus(corpus, None), Recipe("paper", seconds)
    loop.train_network(spaces.build_by_name(name, CLASSES), corpus, split, recipe, curve.append)
    return PAPER_BATCH * (curve[-1].step - curve[0].step) / (curve[-1].seconds - curve[0].seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", default=spaces.PAPER_ARCHITECTURE)
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    ratios = []
    with (
        tempfile.TemporaryDirectory() as folder,
        multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool,
    ):
        sounds.write_dataset(Path(folder), clips_per_class=10)
        arguments = (options.arch, Path(folder), options.seconds)
        for _ in range(options.rounds):
            plain, ours = (pool.apply(side, arguments) for side in (plain_rate, our_rate))
            ratios.append(ours / plain)
            print(f"plain {plain:.0f}, ours {ours:.0f} examples/s: {ratios[-1]:.1f} times")
    print(f"{options.arch}: median {statistics.median(ratios):.1f} times (target 3, aim 5)")


if __name__ == "__main__":
    main()
