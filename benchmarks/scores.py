"""Accuracy of the exported file over five folds, with its costs, at other gains and in noise."""

import random
import shutil
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from benchmarks._installation import FOLDS, Installation, Result, installation, parser_for
from nas.engine.evaluation.results import CONDITIONS


@dataclass(frozen=True)
class Case:
    dataset: str
    options: tuple[object, ...]
    target: str
    transform: Literal["", "shuffled", "five clips"] = ""


ESP32 = ("--target", "esp32-s3", "--budget", 120)
CASES = {
    "esc50": Case("esc50", (), "94%"),
    "esc50-psram": Case("esc50", ("--target", "esp32-s3-psram"), "92%"),
    "esc50-esp32": Case("esc50", ESP32, "2 points above esc50-esp32-scratch"),
    "esc50-esp32-scratch": Case("esc50", (*ESP32, "--backbone", "none"), "none"),
    "esc50-scratch": Case("esc50", ("--backbone", "none"), "none"),
    "esc10": Case("esc10", (), "98.5%"),
    "esc10-five-clips": Case("esc10", (), "97%", "five clips"),
    "esc10-shuffled": Case("esc10", (), "96.25%", "shuffled"),
}
FEW_CLIP_COUNT = 5


def copy_with_folds(clip_folds: dict[Path, int], output_directory: Path) -> Path:
    """Copy ESC-10 clips with a table of their labels and folds."""
    output_directory.mkdir()
    rows = ["file,label,fold"]
    for clip, fold in clip_folds.items():
        shutil.copy(clip, output_directory / f"clip{len(rows)}.ogg")
        rows.append(f"clip{len(rows)}.ogg,{clip.parent.name},{fold}")
    (output_directory / "labels.csv").write_text("\n".join(rows))
    return output_directory


def shuffle_folds(source: Path) -> dict[Path, int]:
    """Return folds like the ESC-NAS paper's, which can split the takes of one recording."""
    clips = sorted(source.glob("*/*.ogg"))
    random.Random(0).shuffle(clips)
    return {clip: FOLDS[index % len(FOLDS)] for index, clip in enumerate(clips)}


def sample_training_clips(source: Path, test_fold: int) -> dict[Path, int]:
    """Return the whole test fold, and FEW_CLIP_COUNT clips of each class from the other folds."""
    draw, selected = random.Random(test_fold), []
    for directory in sorted(path for path in source.iterdir() if path.is_dir()):
        clips = sorted(directory.glob("*.ogg"))
        tested = [clip for clip in clips if int(clip.name[0]) == test_fold]
        selected += tested + draw.sample([c for c in clips if c not in tested], FEW_CLIP_COUNT)
    return {clip: int(clip.name[0]) for clip in selected}


def list_commands(site: Installation, case: Case, source: Path, whole: bool) -> list[list[object]]:
    """Import the case's datasets, and return the commands that test every fold."""
    if case.transform == "five clips":
        copies = {
            fold: copy_with_folds(sample_training_clips(source, fold), site.folder / f"few{fold}")
            for fold in FOLDS
        }
        return [["train", site.add_dataset(copy), "--folds", fold] for fold, copy in copies.items()]
    if case.transform:
        source = copy_with_folds(shuffle_folds(source), site.folder / "shuffled")
    train = ["train", site.add_dataset(source), *case.options]
    return [[*train, "--folds", folds] for folds in (["all"] if whole else FOLDS)]


def print_results(name: str, models: list[Result]) -> None:
    scores, last = [score for model in models for score in model["folds"].values()], models[-1]
    print(
        f"{name}: {statistics.fmean(scores):.2%} ± {statistics.stdev(scores):.2%} "
        f"(target: {CASES[name].target}); folds {', '.join(f'{score:.2%}' for score in scores)}\n"
        f"  {last['architecture']}, backbone {last['backbone']}: {last['flash_bytes'] / 1024:.0f} "
        f"KiB file, {last['arena_bytes'] / 1024:.0f} KiB arena, {last['recipe']['steps']:,} steps, "
        f"{sum(model['wall_seconds'] for model in models):.0f} s in all"
    )
    means = {key: statistics.fmean(m["robustness"][key] for m in models) for key in CONDITIONS}
    print("  " + ", ".join(f"{key} {mean:.2%}" for key, mean in means.items()), flush=True)


def main() -> None:
    parser = parser_for(__doc__, timed=False)
    parser.add_argument("cases", nargs="+", choices=CASES)
    parser.add_argument(
        "--whole", action="store_true", help="time one cold `--folds all` command for each case"
    )
    options = parser.parse_args()
    for name in options.cases:
        case = CASES[name]
        with installation(options.jobs) as site:
            commands = list_commands(site, case, options.datasets / case.dataset, options.whole)
            print_results(name, list(site.run_all(commands)))


if __name__ == "__main__":
    main()
