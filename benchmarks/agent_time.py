"""Time from audio to scores on one thread: compact and backbone models against ESC-NAS k16 c4.

The weights are untrained and the audio is noise. Neither changes the time.
"""

import os
import statistics

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np

from benchmarks.costs import export_untrained
from nas.engine.architectures import compact, spaces
from sensors_agent.classifier import Classifier
from sensors_agent.frontend import window_seconds

CLASSES = 50
BACKBONES = ("mn04", "mn04-int8")
ROUNDS, AUDIO_SECONDS_PER_ROUND = 15, 150


def ms_per_second(classifier: Classifier) -> float:
    front_end = classifier.front_end
    window = np.random.default_rng(0).standard_normal(front_end.window_samples, np.float32)
    seconds = window_seconds(front_end)
    times_ms = classifier.time_windows(window, round(AUDIO_SECONDS_PER_ROUND / seconds))
    return statistics.median(times_ms) / seconds


def main() -> None:
    names = (
        spaces.PAPER_ARCHITECTURE,
        compact.KNOWN_GOOD[0].name,
        compact.THOROUGH.name,
        *BACKBONES,
    )
    architectures = [spaces.build_by_name(name, CLASSES) for name in names]
    classifiers = [Classifier(export_untrained(a), a.front_end) for a in architectures]
    rounds = [[ms_per_second(classifier) for classifier in classifiers] for _ in range(ROUNDS)]
    times = np.median(rounds, axis=0)
    for name, time in zip(names, times, strict=True):
        print(f"{name}: {time:.3f} ms per second of audio, {time / times[0]:.2f} of the first")
    print("Aim for the compact models: 0.5 or less.")


if __name__ == "__main__":
    main()
