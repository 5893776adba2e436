"""The ESP32 agent's core for 32-bit RISC-V, which stands in for Xtensa."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from sensors_agent.esp32.virtual.build import CORE, FLAGS

COMPILER = "riscv64-unknown-elf-gcc"  # g++ would link a C++ library, and the core needs none
TARGET = ["--specs=picolibc.specs", "-march=rv32imafc", "-mabi=ilp32f"]


def compile_core(folder: Path, more: Sequence[Path] = ()) -> list[Path]:
    # Only these two of this machine's headers may be seen, beside the target's own C library.
    for name in ("mbedtls", "psa"):
        (folder / name).symlink_to(Path("/usr/include", name))
    sources = [*sorted(CORE.glob("*.cc")), *more]
    command = [COMPILER, *TARGET, *FLAGS, "-Werror", "-isystem", ".", "-c", *map(str, sources)]
    subprocess.run(command, cwd=folder, check=True)
    return [folder / source.with_suffix(".o").name for source in sources]
