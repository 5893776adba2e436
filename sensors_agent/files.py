import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

from sensors_agent.errors import InputError


@contextmanager
def holding(lock: Path, refusal: str) -> Iterator[None]:
    with lock.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(refusal) from None
        yield


@contextmanager
def replacing(path: Path, mode: int) -> Iterator[IO[bytes]]:
    """A draft that takes the file's place once it is whole and on the disk."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    with open(draft, "xb", opener=partial(os.open, mode=mode)) as file:
        try:
            yield file
            file.flush()
            os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes, mode: int = 0o600) -> None:
    """Leave the old file or the new one, even across a power cut."""
    with replacing(path, mode) as file:
        os.fchmod(file.fileno(), mode)  # whatever the umask
        file.write(content)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
