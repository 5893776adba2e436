"""A few values that must be saved even when the disk is full."""

import logging
import os
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

SECTOR_BYTES = 512

Values = TypeVar("Values", bound=msgspec.Struct)

log = logging.getLogger(__name__)


class Record(Generic[Values]):
    """One sector, rewritten in place: that needs no free space, and a disk does it at once."""

    def __init__(self, path: Path, kind: type[Values]) -> None:
        self._path, self._saved = path, b""
        try:
            self._saved = path.read_bytes()
            self.values = msgspec.json.decode(self._saved, type=kind)
        except (OSError, msgspec.DecodeError, UnicodeError):
            self.values = kind()
        self.save()

    def save(self) -> bool:
        """Whether the disk now holds the values. A sensor carries on either way."""
        content = msgspec.json.encode(self.values).ljust(SECTOR_BYTES)
        if content == self._saved:
            return True
        try:
            with os.fdopen(os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                file.write(content)
                file.truncate()
                os.fsync(file)
        except OSError as error:
            if self._saved:
                log.error("Cannot write %s: %s.", self._path, error.strerror)
            self._saved = b""
            return False
        self._saved = content
        return True
