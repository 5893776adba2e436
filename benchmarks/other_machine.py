"""Runs the agent on another Python, and compares its readings with this machine's scores.

For arm64 under qemu-user, PYTHON is a script that starts an arm64 Python with the agent's
dependencies on its path. LiteRT needs an ARM-style proc/cpuinfo in qemu's sysroot.
"""

import argparse
import subprocess
from pathlib import Path

import numpy as np
import soundfile

from benchmarks._processes import running_site, wait_for
from nas.engine.architectures import compact
from nas.engine.audio.decoding import iter_resampled_blocks
from sensors_agent.classifier import Classifier
from sensors_agent.manifest import SCORE_STEPS, score_bytes

WINDOWS = 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", type=Path, help="holds esc10")
    parser.add_argument("python", metavar="PYTHON")
    options = parser.parse_args()
    source, front_end = (
        options.datasets.resolve() / "esc10",
        compact.build_architecture(compact.Design(), 10).front_end,
    )
    clips = sorted(source.glob("*/*.ogg"))[::7]
    audio = np.concatenate(
        [b for clip in clips for b in iter_resampled_blocks(clip.open("rb"), front_end.sample_rate)]
    )
    with running_site() as site:
        [model] = site.train(source, 1, architecture=compact.Design().name, epochs=40)
        soundfile.write(file := site.folder / "street.wav", audio, front_end.sample_rate, "FLOAT")
        invitation = site.add_sensor("other")
        command = [options.python, "-m", "sensors_agent", "--server", site.url, "--speed", "50"]
        command += [
            "--enrol",
            invitation["enrol_code"],
            "--state",
            site.folder / "state",
            "--source",
            file,
        ]
        site.processes.append(first := subprocess.Popen(command))
        assert site.command("rollout", model, "--sensor", "other", "--wait")["state"] == "done"
        earlier = wait_for(lambda: site.readings("other"))[0]["boot"]
        first.terminate()
        first.wait()
        site.processes.append(
            subprocess.Popen(command)
        )  # now its windows begin where the file does

        def scores() -> list[list[float]]:
            rows = {r["seq"]: r["scores"] for r in site.readings("other") if r["boot"] != earlier}
            is_whole = rows.keys() >= set(range(WINDOWS))
            return [list(rows[seq].values()) for seq in range(WINDOWS)] if is_whole else []

        theirs = np.array(wait_for(scores, 600, pause=2)) * SCORE_STEPS
        tflite = Path(site.command("export", model, "--out", site.folder)["tflite"]).read_bytes()
        sensor = site.api(f"sensors/{invitation['id']}/")
    classifier = Classifier(tflite, front_end)
    windows = audio[: WINDOWS * front_end.window_samples].reshape(WINDOWS, -1)
    ours = np.array([list(score_bytes(classifier.score_window(window))) for window in windows])
    print(f"{sensor['hardware']}, {sensor['health']['versions']}")
    print(
        f"Of {WINDOWS} windows, {(theirs == ours).all(axis=1).sum()} are identical and "
        f"{(theirs.argmax(axis=1) == ours.argmax(axis=1)).sum()} have the same top class. "
        f"The largest difference is {np.abs(theirs - ours).max():.0f}/{SCORE_STEPS}."
    )


if __name__ == "__main__":
    main()
