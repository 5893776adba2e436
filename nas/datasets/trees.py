"""Folders, archives and loose files, seen as the same thing: paths that can be read.

No name inside an archive ever decides where anything is written.
"""

import contextlib
import io
import lzma
import os
import re
import shutil
import tarfile
import tempfile
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from nas.engine.audio.decoding import AUDIO_SUFFIXES
from sensors_agent.errors import InputError

MAX_FILES = 500_000
MAX_FILE_BYTES = 8 * 2**30
MAX_TEXT_BYTES = 256 * 2**20
MAX_EXPANDED_BYTES = 100 * 2**30  # of all the archives of one import
MAX_NESTING = 2
_ARCHIVE = re.compile(r"\.(zip|tgz|tar(\.gz|\.bz2|\.xz)?)$", re.IGNORECASE)
_IN_MEMORY_BYTES = 16 * 2**20
_BROKEN_ARCHIVE = (
    zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, RuntimeError,
)  # fmt: skip


@dataclass(frozen=True)
class File:
    path: PurePosixPath
    size: int
    open: Callable[[], IO[bytes]]
    is_given: bool = False  # by itself, and not in a folder or an archive

    @property
    def is_audio(self) -> bool:
        return self.path.suffix.lower() in AUDIO_SUFFIXES

    @property
    def is_archive(self) -> bool:
        return bool(_ARCHIVE.search(self.path.name))

    def read(self) -> bytes:
        if self.size > MAX_TEXT_BYTES:
            raise InputError(f"{self.path} is larger than {MAX_TEXT_BYTES // 2**20} MiB.")
        return self.head(self.size)

    def head(self, size: int) -> bytes:
        with _explained(str(self.path)), self.open() as file:
            return file.read(size)

    def copy(self) -> IO[bytes]:
        """One that is quick to seek in, and takes little memory. Closing it deletes it."""
        if self.size > MAX_FILE_BYTES:
            raise InputError(f"It is larger than {MAX_FILE_BYTES // 2**30} GiB.")
        copied = scratch_file()
        with _explained("It"), self.open() as file:
            shutil.copyfileobj(file, copied, 2**20)
        copied.seek(0)
        return copied


def scratch_file() -> IO[bytes]:
    return tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)


def file_at(path: Path, shown: str = "") -> File:
    size = path.stat().st_size if path.exists() else 0
    name = os.fsencode(shown or path.name).decode(errors="replace")
    return File(PurePosixPath(unicodedata.normalize("NFC", name)), size, partial(io.FileIO, path))


class Tree(contextlib.ExitStack):
    """The files of one import. They can be read until it is closed."""

    def __init__(self, scratch: Path, checkpoint: Callable[[], None] = lambda: None) -> None:
        super().__init__()
        self.files: list[File] = []
        self._scratch, self._checkpoint = scratch, checkpoint
        self._expanded = 0
        self.callback(shutil.rmtree, scratch, ignore_errors=True)

    def add_path(self, path: Path) -> None:
        self.add(_walk(path) if path.is_dir() else [file_at(path)], inside=path.is_dir())

    def add(self, files: Iterable[File], inside: bool = False) -> None:
        """Archives that were given are opened. Those `inside` something are, if it has no audio."""
        listed = _listed(replace(file, is_given=not inside) for file in files)
        self.files += self._opened(listed, depth=int(inside))
        self.files = _listed(self.files)

    def _opened(self, files: list[File], depth: int) -> list[File]:
        if depth and any(file.is_audio for file in files):
            return files
        found, opened = [file for file in files if not file.is_archive], {}
        for archive in (file for file in files if file.is_archive):
            if depth > MAX_NESTING:
                raise InputError(
                    f"{archive.path} is inside more than {MAX_NESTING} other archives."
                )
            opened[archive] = self._opened(_listed(self._members(archive)), depth + 1)
        # dog.zip beside rain.zip is a folder for each class. The parts of one download are not,
        # and have the same folders inside.
        tops = [{f.path.parts[0] for f in own if f.path.parent.name} for own in opened.values()]
        paths = [file.path for own in opened.values() for file in own]
        is_one_tree = len(opened) == 1 or (
            len(set(paths)) == len(paths)
            and any(len(path.parts) > 2 for path in paths)
            and bool(set.intersection(*tops))
        )
        for archive, own in opened.items():
            under = archive.path.parent / (
                "" if is_one_tree else _ARCHIVE.sub("", archive.path.name)
            )
            found += [replace(file, path=under / file.path) for file in own]
        return found

    def _members(self, archive: File) -> Iterator[File]:
        with _explained(str(archive.path)):
            content = self.enter_context(archive.open())
            if archive.path.suffix.lower() != ".zip":
                yield from self._tar_members(content)
                return
            if isinstance(content, zipfile.ZipExtFile):  # each seek would unzip it from its start
                content = self.enter_context(io.FileIO(self._set_down(content)))
            opened = zipfile.ZipFile(content)
        members = [member for member in opened.infolist() if not member.is_dir()]
        if any(member.flag_bits & 0x1 for member in members):
            raise InputError(f"{archive.path} has a password. Zip it again without one.")
        self._count(sum(member.file_size for member in members))
        for member in members:
            path = _inside(_zip_name(member))
            yield File(path, member.file_size, partial(opened.open, member))

    def _tar_members(self, content: IO[bytes]) -> Iterator[File]:
        """A tar can only be read from end to end, so its files are set down under numbers."""
        with tarfile.open(fileobj=content, mode="r:*", errors="replace") as opened:
            for count, member in enumerate(opened):
                self._checkpoint()
                path = _inside(member.name)
                self._count(member.size)
                _check_count(count)
                if member.isfile() and (file := opened.extractfile(member)):
                    yield File(path, member.size, partial(io.FileIO, self._set_down(file)))

    def _set_down(self, content: IO[bytes]) -> str:
        self._scratch.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=self._scratch, delete=False) as file:
            shutil.copyfileobj(content, file, 2**20)
        return file.name

    def _count(self, size: int) -> None:
        self._expanded += size
        if self._expanded > MAX_EXPANDED_BYTES:
            raise InputError(f"It expands past the limit of {MAX_EXPANDED_BYTES // 2**30} GiB.")
        if size > (free := shutil.disk_usage(tempfile.gettempdir()).free):
            raise InputError(
                f"It expands to {size / 1e9:,.1f} GB, and the server has {free / 1e9:,.1f} GB free."
            )


@contextlib.contextmanager
def _explained(subject: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{subject} cannot be read ({error.strerror or error}).") from error
    except (*_BROKEN_ARCHIVE, ValueError) as error:
        reason = str(error).partition("\n")[0].rstrip(":")
        raise InputError(f"{subject} cannot be unpacked ({reason}). Is it whole?") from error


def _zip_name(member: zipfile.ZipInfo) -> str:
    if not member.flag_bits & 0x800:  # macOS and Info-ZIP write UTF-8 without setting its flag
        with contextlib.suppress(UnicodeError):
            return member.filename.encode("cp437").decode()
    return member.filename


def _inside(name: str) -> PurePosixPath:
    path = PurePosixPath(unicodedata.normalize("NFC", name.replace("\\", "/")))
    if path.is_absolute() or ".." in path.parts:
        raise InputError(f"The archive holds a path that leaves its folder: {name!r}.")
    return path


def _walk(root: Path) -> Iterator[File]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be read ({error.strerror}).")

    for folder, subfolders, names in os.walk(root, onerror=refuse, followlinks=True):
        here = Path(folder)
        above = {parent.resolve() for parent in (here, *here.parents)}
        subfolders[:] = [
            name
            for name in subfolders
            if not _is_junk(name) and (here / name).resolve() not in above
        ]
        for name in names:
            path = here / name
            if path.is_file() or not path.exists():  # a broken link is reported; a pipe would hang
                yield file_at(path, path.relative_to(root).as_posix())


def _listed(files: Iterable[File]) -> list[File]:
    kept = []
    for file in files:
        if not any(_is_junk(part) for part in file.path.parts):
            kept.append(file)
        _check_count(len(kept))
    return sorted(kept, key=lambda file: file.path)


def _check_count(files: int) -> None:
    if files > MAX_FILES:
        raise InputError(f"It holds more than the limit of {MAX_FILES:,} files.")


def _is_junk(name: str) -> bool:
    """Excel keeps a ~$ file beside a workbook that is open."""
    return name.startswith((".", "~$")) or name.lower() in ("__macosx", "thumbs.db", "desktop.ini")
