"""The same trials on one single-threaded worker and on two, over PostgreSQL, Redis and S3."""

import tempfile
import time
from pathlib import Path

from benchmarks._installation import parser_for
from benchmarks._processes import Site
from benchmarks._services import Cluster

RUN = {"dataset": "esc10", "architecture": "compact-w24-d3", "folds": "1,2,3,4"}


def seconds_for(web: Site, epochs: int) -> float:
    started = time.monotonic()
    run = web.api("searches/train/", RUN | {"epochs": epochs})
    while (state := web.api(f"searches/{run['id']}/")["state"]) in ("queued", "running"):
        time.sleep(0.5)
    assert state == "done"
    return time.monotonic() - started


def main() -> None:
    datasets, times = parser_for(__doc__, timed=False).parse_args().datasets, []
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder)) as cluster:
        web = cluster.machine("web")
        web.command("import_dataset", datasets / "esc10", "--name", "esc10")
        web.serve("--no-workers")
        for count in (1, 2):
            cluster.machine(f"worker {count}").start("escnas", "worker", "training", log="log")
            seconds_for(web, epochs=1)  # each worker loads torch, and fills its cache, only once
            times.append(seconds_for(web, epochs=60))
            print(f"{count} at once: {times[-1]:.1f} s for four trials", flush=True)
    print(f"Two are {times[0] / times[1]:.2f} times as fast.")


if __name__ == "__main__":
    main()
