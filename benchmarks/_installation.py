"""A throwaway data folder, driven through the `escnas` command as a user would."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks._processes import ELSEWHERE

FOLDS = (1, 2, 3, 4, 5)

Result = dict[str, Any]


def parser_for(description: str | None, timed: bool = True) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("datasets", type=Path, help="holds esc10, esc50 and sonyc-ust-311")
    if timed:
        parser.add_argument("--budget", type=float, help="seconds, in place of its own")
    parser.add_argument("--jobs", type=int, default=1, help="runs at once; above 1, a thread each")
    return parser


class Installation:
    def __init__(self, folder: Path, jobs: int) -> None:
        self.folder, self._jobs = folder, jobs
        self._environment = os.environ | {
            "ESCNAS_DATA_DIR": str(folder / "data"),
            **dict.fromkeys(("DATABASE_URL", *ELSEWHERE), ""),
        }
        if jobs > 1:
            self._environment["OMP_NUM_THREADS"] = "1"

    def run(self, *arguments: object) -> Result:
        command = [sys.executable, "-m", "escnas_web", *map(str, arguments), "--json"]
        started = time.monotonic()
        finished = subprocess.run(command, env=self._environment, stdout=subprocess.PIPE)
        if finished.returncode:
            sys.exit(finished.stdout.decode())
        return dict(json.loads(finished.stdout), wall_seconds=time.monotonic() - started)

    def run_all(self, commands: Sequence[Sequence[object]]) -> Iterator[Result]:
        with ThreadPoolExecutor(self._jobs) as pool:
            yield from pool.map(lambda arguments: self.run(*arguments), commands)

    def add_dataset(self, source: Path) -> str:
        self.run("import_dataset", source, "--name", source.name)
        return source.name


@contextmanager
def installation(jobs: int) -> Iterator[Installation]:
    with tempfile.TemporaryDirectory() as folder:
        yield Installation(Path(folder), jobs)
