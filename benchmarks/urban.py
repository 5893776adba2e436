"""Macro F1 on sonyc-ust-311: the default model against the best of the urban paper's nine.

Both pretrain on ESC-50 and use the same folds. docs/papers.md has all nine.
"""

from benchmarks._installation import installation, parser_for

BEST_OF_NINE = "urban-large-64"
SETTINGS = ("--classes", "urban", "--folds", "1,2,3,4,5")
THEIR_EPOCHS = ("--epochs", 100, "--pretrain-epochs", 20)
MORE_EPOCHS = ("--epochs", 200, "--pretrain-epochs", 60)  # which still take ours less time


def main() -> None:
    options = parser_for(__doc__, timed=False).parse_args()
    with installation(options.jobs) as site:
        local, other = (site.add_dataset(options.datasets / n) for n in ("sonyc-ust-311", "esc50"))
        train = ["train", local, "--pretrain", other, "--backbone", "none", *SETTINGS]
        ours = [*train, "--target", "esp32-s3"]
        theirs = [*train, "--arch", BEST_OF_NINE, "--recipe", "light"]
        runs = [[*theirs, *THEIR_EPOCHS], [*ours, *THEIR_EPOCHS], [*ours, *MORE_EPOCHS]]
        for model in site.run_all(runs):
            print(
                f"{model['architecture']}, {model['recipe']['epochs']} epochs in "
                f"{model['wall_seconds']:.0f} s: F1 {model['score']:.2%} ± {model['spread']:.2%}, "
                f"an estimated {model['device_times']['esp32-s3']['ms_per_second']:.0f} ms "
                "per second of audio on an ESP32-S3",
                flush=True,
            )
    print("Aim: an F1 no lower than the first, in half its time on the device.")


if __name__ == "__main__":
    main()
