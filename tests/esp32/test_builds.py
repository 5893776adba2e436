import csv
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks._riscv import COMPILER, compile_core
from sensors_agent.esp32 import constants, limits
from sensors_agent.esp32.virtual import build


def test_the_constants_are_the_python_agents():
    assert constants.HEADER.read_text() == constants.header(), "run make esp32-constants"


def test_the_core_is_clean_under_the_sanitizers(bundle_folder):
    build.library(sanitized=True)
    runtimes = [
        subprocess.check_output(["c++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    environment = os.environ | {
        "LD_PRELOAD": " ".join(runtimes),
        "ASAN_OPTIONS": "detect_leaks=0",  # Python's own
        "ESCNAS_TEST_BUNDLES": str(bundle_folder),
    }
    tests = [Path(__file__).with_name(name) for name in ("test_core.py", "test_kaldi_mel.py")]
    command = [sys.executable, "-m", "pytest", "-qx", "--capture=sys", *tests]
    finished = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout[-3000:] + finished.stderr[-6000:]


def test_it_compiles_for_32_bit_risc_v_without_a_warning_or_an_allocation(tmp_path):
    if not shutil.which(COMPILER):
        pytest.skip("it needs gcc-riscv64-unknown-elf and picolibc-riscv64-unknown-elf")
    objects = compile_core(tmp_path)
    assert {path.read_bytes()[4:5] + path.read_bytes()[18:19] for path in objects} == {b"\x01\xf3"}
    needed = subprocess.check_output(["riscv64-unknown-elf-nm", "-uC", *objects], text=True)
    assert "psa_verify_hash" in needed
    assert not re.findall(r" U (?:\w*alloc|free|strdup|operator new.*)$", needed, re.MULTILINE)


@pytest.mark.parametrize(
    ("board", "table"), [("esp32-s3", "partitions.csv"), ("esp32-s3-psram", "partitions-psram.csv")]
)
def test_the_ports_partitions_are_where_the_server_and_the_core_expect(board, table):
    lines = (build.CORE.parent / "port" / table).read_text().splitlines()
    rows = {
        row[0].strip(): row for row in csv.reader(line for line in lines if line and line[0] != "#")
    }
    assert [int(cell, 0) for cell in rows["nvs"][3:5]] == [limits.NVS_OFFSET, limits.NVS_BYTES]
    assert int(rows["models"][4], 0) == limits.BOARDS[board].flash_bytes
