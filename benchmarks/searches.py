"""The default search on ESC-10, against Occam and random searches that get twice the time.

Seed n is tested on fold n.
"""

import statistics

from benchmarks._installation import FOLDS, installation, parser_for
from nas.engine.search.strategies import BAYES, OCCAM, RANDOM

SECONDS = 600
TIME_FACTORS = {OCCAM: 2, RANDOM: 2, BAYES: 1}


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--seeds", type=int, choices=FOLDS, default=len(FOLDS))
    options = parser.parse_args()
    seconds = options.budget or SECONDS
    runs = [(strategy, seed) for strategy in TIME_FACTORS for seed in FOLDS[: options.seeds]]
    scores: dict[str, list[float]] = {strategy: [] for strategy in TIME_FACTORS}
    with installation(options.jobs) as site:
        name = site.add_dataset(options.datasets / "esc10")
        commands = [
            [
                *("search", name, "--strategy", strategy, "--seed", seed, "--folds", seed),
                *("--backbone", "none"),
                *("--budget", seconds * TIME_FACTORS[strategy]),
            ]
            for strategy, seed in runs
        ]
        for (strategy, seed), found in zip(runs, site.run_all(commands), strict=True):
            scores[strategy].append(found["score"])
            print(
                f"{strategy}, seed {seed}: {found['score']:.2%} from {found['architecture']}, "
                f"{len(found['trials'])} trials in {found['wall_seconds']:.0f} s",
                flush=True,
            )
    for strategy, found_scores in scores.items():
        spread = f" ± {statistics.stdev(found_scores):.2%}" if options.seeds > 1 else ""
        print(f"{strategy}: {statistics.fmean(found_scores):.2%}{spread}")


if __name__ == "__main__":
    main()
