"""What the agent knows of the device that it runs on."""

import platform
import shutil
from pathlib import Path
from typing import Any

import ai_edge_litert
import numpy as np
import psutil

from sensors_agent.protocol import MAX_TEXT_CHARS
from sensors_agent.release import release


def hardware() -> str:
    """Such as "Raspberry Pi 3 Model B Plus Rev 1.3". The server files timings under this."""
    board = Path("/proc/device-tree/model")
    if board.exists():
        return board.read_text(errors="replace").strip("\0\n")[:MAX_TEXT_CHARS]
    return f"{platform.system()} {platform.machine()}"


def free_memory_bytes() -> int:
    return int(psutil.virtual_memory().available)


def vital_signs(state: Path) -> dict[str, Any]:
    """Fields of a heartbeat. The CPU's share is of all cores, since the last call."""
    probes = psutil.sensors_temperatures().values() if psutil.LINUX else ()
    temperatures = (probe.current for chip in probes for probe in chip if -99 < probe.current < 200)
    return {
        "cpu_percent": psutil.cpu_percent(),
        "memory_bytes": psutil.Process().memory_info().rss,
        "free_memory_bytes": free_memory_bytes(),
        "temperature_c": max(temperatures, default=None),
        "free_disk_bytes": shutil.disk_usage(state).free,
        "versions": {
            "agent": release(),
            "python": platform.python_version(),
            "litert": ai_edge_litert.__version__,
            "numpy": np.__version__,
        },
    }
