"""Names the agent's exact code, so that the server can tell who needs an upgrade."""

import hashlib
from functools import cache
from pathlib import Path

from sensors_agent import __version__


def source_files() -> list[Path]:
    return sorted(Path(__file__).parent.glob("*.py"))


@cache
def release() -> str:
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in source_files()))
    return f"{__version__}+{digest.hexdigest()[:8]}"
