import subprocess
import sys
from pathlib import Path

import pytest

# Between them, every kind of fault and every phase.
SEEDS = [0, 2, 7, 14, 15, 19, 22, 24]


def test_a_sample_of_the_seeded_faults():
    if sys.platform != "linux" or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("needs Linux with user namespaces")
    command = [sys.executable, "-m", "benchmarks.faults", *map(str, SEEDS)]
    finished = subprocess.run(
        command, cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert f"worked after each of {len(SEEDS)} faults" in finished.stdout
