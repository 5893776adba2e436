"""Chooses the starter model's thresholds on ESC-50, or checks the model on street recordings.

A class's threshold is the score that 1% of unrelated ESC-50 clips reach, and is above every score
of synthetic microphone hiss. The street recordings are only ever used by `check`.
"""

import argparse
import csv
import json
import os
import tempfile
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import django
import numpy as np

from benchmarks._installation import installation
from nas.engine.audio.decoding import decode_prefix
from nas.engine.data import noise
from nas.engine.evaluation.calibration import get_minimum_threshold
from nas.engine.parallel import ordered_map
from nas.engine.tflite.runner import ThreadSafeClassifier
from nas.engine.training.starter import export_starter_model

FALSE_ALARM_SHARE = 0.01
# An ESC-50 class is related to an output if the median score of its clips is above this.
RELATED_SCORE = 0.1
MAX_THRESHOLD = 0.5
HISS_COUNT = 64
# SONYC-UST's coarse classes, each with the AudioSet classes that mean it.
STREET_CLASSES = {
    "engine": ("Vehicle", "Engine", "Car", "Truck", "Bus", "Idling"),
    "machinery-impact": ("Jackhammer", "Drill", "Hammer", "Tools"),
    "non-machinery-impact": ("Bang", "Slam", "Thump, thud", "Knock", "Thunk", "Clatter"),
    "powered-saw": ("Chainsaw", "Sawing", "Power tool"),
    "alert-signal": (
        "Siren", "Vehicle horn, car horn, honking", "Car alarm", "Reversing beeps",
        "Emergency vehicle", "Alarm",
    ),
    "music": ("Music",),
    "human-voice": ("Speech", "Shout", "Crowd"),
    "dog": ("Dog", "Bark"),
}  # fmt: skip


def build_classifier(groups: dict[str, tuple[str, ...]]) -> ThreadSafeClassifier:
    from nas.datasets.pretrained import fetch_audioset_classes, fetch_backbone

    known = fetch_audioset_classes()
    indices = [[known.index(name) for name in names] for names in groups.values()]
    architecture, tflite = export_starter_model(fetch_backbone("mn04"), indices, int8=False)
    return ThreadSafeClassifier(tflite, architecture.front_end)


def score_files(classifier: ThreadSafeClassifier, paths: list[Path]) -> np.ndarray:
    """Return each file's highest score for each class."""

    def score_file(path: Path) -> np.ndarray:
        with path.open("rb") as file:
            samples = decode_prefix(file, classifier.front_end.sample_rate, 10)
        return np.asarray(classifier.score_windows([samples])[0].max(axis=0))

    return np.array(list(ordered_map(score_file, paths)))


def choose_thresholds(source: Path) -> None:
    from nas.datasets.pretrained import fetch_audioset_classes
    from nas.registry.starter import THRESHOLDS_PATH, URBAN_AUDIOSET_CLASSES

    groups = URBAN_AUDIOSET_CLASSES | {name: (name,) for name in fetch_audioset_classes()}
    classifier, random = build_classifier(groups), np.random.default_rng(3)
    paths = sorted((source / "audio").iterdir())
    categories = np.array([path.stem.rpartition("-")[2] for path in paths])
    scores, front_end = score_files(classifier, paths), classifier.front_end
    hisses = (noise.generate_hiss(front_end.sample_rate, random) for _ in range(HISS_COUNT))
    hiss_scores = classifier.score_batch([np.resize(h, front_end.window_samples) for h in hisses])
    for category in np.unique(categories):
        rows = categories == category
        scores[np.ix_(rows, np.median(scores[rows], axis=0) > RELATED_SCORE)] = np.nan
    unrelated = np.nanquantile(scores, 1 - FALSE_ALARM_SHARE, axis=0)
    thresholds = np.maximum(np.minimum(unrelated, MAX_THRESHOLD), hiss_scores.max(axis=0) + 0.01)
    minimum = get_minimum_threshold(len(groups), multi_label=True)
    rounded = zip(groups, thresholds.astype(float).round(2).tolist(), strict=True)
    raised = {name: threshold for name, threshold in rounded if threshold > minimum}
    THRESHOLDS_PATH.write_text(json.dumps(raised, indent=2) + "\n")
    print(f"{len(raised)} of {len(groups)} thresholds are above {minimum}: {THRESHOLDS_PATH}")


def check_on_street(source: Path) -> None:
    from nas.engine.evaluation.metrics import compute_average_precision

    with installation(jobs=1) as site:
        model = site.run("create_starter_model")
        result = site.run("score_model", model["model"], site.add_dataset(source))
    print(f"Made in {model['wall_seconds']:.0f} s. Urban classes that the street labels:")
    print(f"  macro average precision {result['average_precision']:.3f}, F1 {result['score']:.3f}")
    for clips, windows in zip(result["per_class"], result["detection"]["classes"], strict=True):
        if (rate := windows["false_alarms_per_hour"]) is not None:
            clip_scores = (
                f"precision {clips['precision']:.0%}, recall {clips['recall']:.0%}, "
                if clips["clips"]
                else ""
            )
            print(
                f"  {clips['name']} at {clips['threshold']:.2f}: {clip_scores}"
                f"{rate:.0f} false alarms per hour"
            )
    with (source / "annotations.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    columns = [f"{number}_{name}_presence" for number, name in enumerate(STREET_CLASSES, start=1)]
    targets = np.array([[row[column] for column in columns] for row in rows], float)
    paths = [source / "audio" / row["audio_filename"] for row in rows]
    scores = score_files(build_classifier(STREET_CLASSES), paths)
    precisions = [
        compute_average_precision(scores[:, [i]], targets[:, [i]]) for i in range(len(columns))
    ]
    print(f"Eight street classes: macro average precision {np.mean(precisions):.3f} (target: 0.52)")
    print("  " + ", ".join(f"{n} {p:.2f}" for n, p in zip(STREET_CLASSES, precisions, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", type=Path, help="holds esc50 and sonyc-ust-311")
    parser.add_argument("action", choices=("choose", "check"))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        os.environ.update(ESCNAS_DATA_DIR=directory, DJANGO_SETTINGS_MODULE="escnas_web.settings")
        django.setup()
        if options.action == "choose":
            choose_thresholds(options.datasets / "esc50")
        else:
            check_on_street(options.datasets / "sonyc-ust-311")


if __name__ == "__main__":
    main()
