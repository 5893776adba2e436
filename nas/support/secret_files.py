from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from sensors_agent.files import write_atomically


def read_or_create(path: Path, create: Callable[[], bytes]) -> bytes:
    """Processes that start together on a new data folder all end up with the same secret."""
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(path.parent / ".lock"):
            if not path.exists():
                write_atomically(path, create())
    return path.read_bytes()
