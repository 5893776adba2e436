"""False alarms of ESC-10 models on New York street recordings, with their recall on ESC-10.

The street is the SONYC-UST clips that have neither a dog nor a saw. Each official fold makes a
model with default settings. Only the `background` case trains on street clips, from other sensors
than those that it is tested on.
"""

import csv
import shutil
import statistics
from dataclasses import dataclass
from pathlib import Path

from benchmarks._installation import FOLDS, Installation, Result, installation, parser_for

BACKGROUND_FALSE_ALARM_SHARE = 0.01
BACKBONE_WINDOW_SECONDS = 5


@dataclass(frozen=True)
class Case:
    options: tuple[str, ...]
    target: str


CASES = {
    "pi": Case((), "at most 0.5% of windows, at 80% recall"),
    "esp32-s3": Case(("--target", "esp32-s3"), "at most 1% of windows, at 65% recall"),
    "scratch": Case(("--backbone", "none"), "at most 1% of windows, at 65% recall"),
    "background": Case(("--background", "street"), "88% recall at 5 dB SNR, at 1% of windows"),
}


def copy_street_clips(source: Path, output_directory: Path) -> Path:
    """Copy the clips in which no ESC-10 class is labelled, with their annotations."""
    with (source / "annotations.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    rows = [row for row in rows if row["8_dog_presence"] == row["4_powered-saw_presence"] == "0"]
    (output_directory / "audio").mkdir(parents=True)
    for row in rows:
        shutil.copy(source / "audio" / row["audio_filename"], output_directory / "audio")
    with (output_directory / "annotations.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return output_directory


def measure_on_street(site: Installation, model: Result) -> tuple[float, float]:
    """Return the share of street windows that get a class, and the recall to report beside it."""
    if not model["recipe"]["background"]:
        street = site.run("score_model", model["model"], "street")
        return street["detection"]["false_alarm_share"], model["recall"]
    budget = BACKGROUND_FALSE_ALARM_SHARE * 3600 / BACKBONE_WINDOW_SECONDS
    calibrated = site.run("calibrate_model", model["model"], "--false-alarms-per-hour", budget)
    detection = calibrated["detection"]
    return detection["false_alarm_share"], detection["recall_in_background"]


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("cases", nargs="+", choices=CASES)
    options = parser.parse_args()
    with installation(options.jobs) as site:
        site.add_dataset(options.datasets / "esc10")
        street = copy_street_clips(options.datasets / "sonyc-ust-311", site.folder / "street")
        site.add_dataset(street)
        for name in options.cases:
            train = ["train", "esc10", *CASES[name].options]
            train += ["--budget", options.budget] if options.budget else []
            models = list(site.run_all([[*train, "--folds", fold] for fold in FOLDS]))
            shares, recalls = zip(*(measure_on_street(site, m) for m in models), strict=True)
            print(
                f"{name}, {models[0]['architecture']}, backbone {models[0]['backbone']}: "
                f"{statistics.fmean(shares):.2%} of street windows "
                f"({', '.join(f'{share:.1%}' for share in shares)}), "
                f"{statistics.fmean(recalls):.1%} recall, "
                f"{statistics.fmean(model['score'] for model in models):.2%} accuracy "
                f"(target: {CASES[name].target})",
                flush=True,
            )


if __name__ == "__main__":
    main()
