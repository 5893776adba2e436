"""Arrays that are computed once, kept in files, and mapped into memory by any process."""

import contextlib
import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from sensors_agent.frontend import Floats

# A search tries many front ends. One trial uses at most six of these files.
KEPT_FILES, KEPT_EMBEDDING_FILES = 12, 48


@dataclass(frozen=True)
class Ragged:
    """Clips of different lengths, end to end: clip i is rows[offsets[i] : offsets[i + 1]]."""

    rows: Floats
    offsets: np.ndarray

    def __getitem__(self, clip: int) -> Floats:
        return self.rows[self.offsets[clip] : self.offsets[clip + 1]]


def compute_key(what: str, digests: Iterable[str]) -> str:
    return hashlib.sha256(" ".join([what, *digests]).encode()).hexdigest()[:32]


def read_or_write(directory: Path, key: str, clips: Iterator[Floats]) -> Ragged:
    """`clips` is consumed only when the directory does not hold `key` yet."""
    directory.mkdir(parents=True, exist_ok=True)
    rows_path = directory / f"{key}.f32"
    offsets_path = rows_path.with_suffix(".npy")
    with FileLock(rows_path.with_suffix(".lock")):
        # The offsets appear last and at once, so they mark the rows as whole.
        if not (offsets_path.exists() and rows_path.exists()):
            offsets_path.unlink(missing_ok=True)
            offsets = [0]
            with rows_path.open("wb") as file:
                for rows in clips:
                    file.write(rows.tobytes())
                    offsets.append(offsets[-1] + len(rows))
            draft = rows_path.with_suffix(".draft.npy")
            np.save(draft, offsets)
            draft.replace(offsets_path)
        rows_path.touch()
        found = np.load(offsets_path)
        return Ragged(
            np.asarray(np.memmap(rows_path, np.float32, "r")).reshape(found[-1], -1), found
        )


def evict_old_files(directory: Path, kept_count: int = KEPT_FILES) -> None:
    """Delete all but the files used last. A process that has one mapped can go on reading it."""
    with FileLock(directory / "eviction.lock"):
        by_age = sorted(directory.glob("*.f32"), key=lambda path: -path.stat().st_mtime_ns)
        for path in by_age[kept_count:]:
            with contextlib.suppress(Timeout), FileLock(path.with_suffix(".lock"), timeout=0):
                path.with_suffix(".npy").unlink(missing_ok=True)
                path.unlink()
