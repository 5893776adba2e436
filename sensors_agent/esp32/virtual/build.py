"""Compiles the core for this machine, once for each version of its source."""

import hashlib
import os
import subprocess
import tempfile
from pathlib import Path

from sensors_agent.errors import InputError

CORE = Path(__file__).parents[1] / "core"
FLAGS = [
    "-std=gnu++17", "-O2", "-fno-exceptions", "-fno-rtti", "-Wall", "-Wextra", "-Wshadow",
    "-Wconversion", f"-I{CORE}", "-isystem", "/usr/include/cjson",
]  # fmt: skip
SANITIZERS = ["-g", "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]


def library(sanitized: bool = False) -> Path:
    sources = [*sorted(CORE.iterdir()), Path(__file__).with_name("shim.cc")]
    flags = FLAGS + SANITIZERS * sanitized
    digest = hashlib.sha256(b"".join(map(Path.read_bytes, sources)) + repr(flags).encode())
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "escnas")
    if not (built := cache / f"esp32-{digest.hexdigest()[:16]}.so").exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as folder:
            units = [str(source) for source in sources if source.suffix == ".cc"]
            _compile([*flags, "-shared", "-fPIC", *units, "-lcjson", "-lmbedcrypto"], folder)
            Path(folder, "a.out").replace(built)
    return built


def _compile(arguments: list[str], folder: str) -> None:
    try:
        subprocess.run(["c++", *arguments], cwd=folder, check=True)
    except (FileNotFoundError, subprocess.CalledProcessError) as error:
        raise InputError(
            "Cannot compile the core. It needs: sudo apt install g++ libcjson-dev libmbedtls-dev"
        ) from error
