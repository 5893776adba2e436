"""A real agent's resident memory, with audio replayed as fast as it can be classified.

First its peak with each architecture, in a new process for each. Then a day of audio with one of
them. The server is stopped for the middle third of the day, so the outbox fills and drains too.
The backbone's weights are downloaded, or read from ESCNAS_PRETRAINED_DIR.
"""

import argparse
import re
import time
from pathlib import Path

import psutil

from benchmarks._processes import Site, running_site, wait_for
from nas.engine.architectures import backbone, compact, spaces
from sensors_agent.frontend import window_seconds

HOURS = 24
ARCHITECTURES = (compact.THOROUGH.name, spaces.PAPER_ARCHITECTURE, "mn04", "mn04-int8")
PEAK_AUDIO_SECONDS = 1800


def count_windows(architecture: str, seconds: float) -> float:
    return seconds / window_seconds(spaces.build_by_name(architecture, 10).front_end)


def train_models(site: Site, source: Path, architectures: list[str]) -> dict[str, str]:
    """Return a model version's name for each architecture. Memory does not depend on accuracy."""
    site.train(source, 0)  # imports the dataset
    models = {}
    for architecture in architectures:
        settings = {"dataset": "street", "architecture": architecture, "epochs": 1}
        if not backbone.is_backbone_name(architecture):
            settings["backbone"] = backbone.NO_BACKBONE  # a teacher would only take time
        search = site.finished(f"searches/{site.api('searches/train/', settings)['id']}/")
        assert search["model"], search
        models[architecture] = search["model"]
    return models


def start_agent(site: Site, sensor: str, source: Path, model: str) -> psutil.Process:
    code = site.add_sensor(sensor)["enrol_code"]
    agent = psutil.Process(site.agent(sensor, code, source, "--speed", 10**6).pid)
    site.command("rollout", model, "--sensor", sensor, "--wait")
    return agent


def has_sent_readings(site: Site, sensor: str, count: float) -> bool:
    return any(row["seq"] > count for row in site.readings(sensor, limit=1))


def report_peak_memory(site: Site, source: Path, architecture: str, model: str) -> None:
    """The kernel's high-water mark includes the download and the self-test."""
    agent = start_agent(site, architecture, source, model)
    window_count = count_windows(architecture, PEAK_AUDIO_SECONDS)
    wait_for(lambda: has_sent_readings(site, architecture, window_count), 600, pause=1)
    [peak_kib] = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{agent.pid}/status").read_text())
    print(f"{architecture}: a peak of {int(peak_kib) * 1024 / 1e6:.1f} MB", flush=True)
    agent.terminate()


def report_day_memory(site: Site, source: Path, architecture: str, model: str) -> None:
    agent = start_agent(site, "day", source, model)
    started, megabytes = time.monotonic(), []

    def run_until(hours: float) -> None:
        window_count = count_windows(architecture, hours * 3600)

        def sample_memory_and_check_progress() -> bool:
            megabytes.append(agent.memory_info().rss / 1e6)
            return has_sent_readings(site, "day", window_count)

        wait_for(sample_memory_and_check_progress, 3600, pause=1)
        print(f"{architecture}, after {hours} hours: {megabytes[-1]:.1f} MB", flush=True)

    for hours in (1, 4, HOURS / 3):
        run_until(hours)
    site.server.terminate()
    for _ in range(round(time.monotonic() - started)):
        time.sleep(1)
        megabytes.append(agent.memory_info().rss / 1e6)
    site.serve()
    for hours in (20, HOURS):
        run_until(hours)
    print(f"At most {max(megabytes):.1f} MB (target for a compact model: under 80)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", type=Path, help="holds esc10")
    parser.add_argument("--agent", type=Path, help="an escnas-agent on another Python")
    parser.add_argument(
        "--architectures",
        nargs="+",
        default=list(ARCHITECTURES),
        metavar="NAME",
        help="the first also runs for the day (default: %(default)s)",
    )
    parser.add_argument("--peaks-only", action="store_true", help="skip the day of audio")
    options = parser.parse_args()
    source = options.datasets.resolve() / "esc10"
    with running_site() as site:
        models = train_models(site, source, options.architectures)
        if options.agent:
            site.agent_program = (str(options.agent.absolute()),)
        for architecture, model in models.items():
            report_peak_memory(site, source, architecture, model)
        if not options.peaks_only:
            first = options.architectures[0]
            report_day_memory(site, source, first, models[first])


if __name__ == "__main__":
    main()
