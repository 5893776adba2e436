"""Pairing a table's rows with audio files, and reading their cells."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from pathlib import PurePosixPath

from nas.datasets.layouts.listing import Entry, Kind, Listing
from nas.datasets.tables import Row, Table
from nas.datasets.trees import File
from nas.engine.audio.decoding import AUDIO_SUFFIXES
from nas.support.names import tidy
from sensors_agent.errors import InputError

MAX_NAMESAKES = 1000  # that are told apart by the folders further out
MARKS = {
    "1": True, "true": True, "yes": True, "x": True,
    "0": False, "false": False, "no": False,
    "-1": None, "?": None, "": None,
}  # fmt: skip


class Names:
    """Finds the audio file that a cell names."""

    def __init__(self, audio: list[File]) -> None:
        self.audio = audio
        self._named = defaultdict(list)  # by stem and folder, and by stem alone
        for file in audio:
            for folder in {file.path.parent.name.casefold(), ""}:
                self._named[_stem(file.path), folder].append(file)
        self._folders = {file.path.parent.name.casefold() for file in audio} - {""}

    def __contains__(self, name: str) -> bool:
        return bool(self._same_stem(_typed_path(name)))

    def find(self, name: str) -> File:
        """By stem, since copies get re-encoded. Its suffix and outer folders only settle a tie."""
        path = _typed_path(name)
        # dog/1.wav is not cat/1.wav, even if that is all there is.
        folder = path.parent.name if path.parent.name in self._folders else ""
        matches = self._same_stem(path, folder)
        if len(matches) > MAX_NAMESAKES:
            raise InputError("Several files have this name. Give its folder too.")
        return _closest(path, matches)

    def _same_stem(self, path: PurePosixPath, folder: str = "") -> list[File]:
        # "take 1.2" has no suffix, and is not "take 1".
        stem = _stem(path) if path.suffix in AUDIO_SUFFIXES else _number_or_text(path.name)
        return self._named.get((stem, folder), [])


def join(
    table: Table,
    column: str,
    names: Names,
    make_entry: Callable[[File, list[Row]], Entry],
    listing: Listing,
    one_row_each: bool = True,
) -> Listing:
    """Pair rows with files. What is left over on either side is reported."""
    rows_of: dict[File, list[tuple[int, Row]]] = defaultdict(list)

    def report(file: object, reason: object, line: int, kind: Kind) -> None:
        listing.report(str(file), f"{reason} See line {line} of {table.name}.", kind)

    for line, row in table.rows:
        try:
            rows_of[names.find(row[column])].append((line, row))
        except InputError as error:
            report(row[column] or table.name, error, line, Kind.MISSING)
    for file in names.audio:
        if not (own := rows_of.get(file, [])):
            listing.report(file.path, f"It is not listed in {table.name}.", Kind.UNLABELLED)
            continue
        lines: dict[Entry, int] = {}
        for part in [[one] for one in own] if one_row_each else [own]:
            try:
                lines.setdefault(make_entry(file, [row for _, row in part]), part[0][0])
            except InputError as error:
                report(file.path, error, part[0][0], Kind.UNLABELLED)
        if len(lines) > 1 and not any(entry.span for entry in lines):
            reason = f"It is listed again, differently, on line {max(lines.values())}."
            report(file.path, reason, min(lines.values()), Kind.CONFLICTING)
        else:
            listing.entries += lines
    return listing


def _typed_path(name: str) -> PurePosixPath:
    return PurePosixPath(name.replace("\\", "/").casefold())


def _stem(path: PurePosixPath) -> str:
    return _number_or_text(tidy(path.stem).casefold())


def _number_or_text(stem: str) -> str:
    """A spreadsheet turns the name 007 into the number 7."""
    return whole(stem).lstrip("0") or "0" if whole(stem).isdecimal() else stem


def _closest(path: PurePosixPath, matches: list[File]) -> File:
    if not matches:
        raise InputError("There is no such file.")

    if len(matches) == 1:
        return matches[0]

    def shared_tail(file: File) -> tuple[int, bool, bool]:
        own = PurePosixPath(str(file.path).casefold())
        same = [
            a == b for a, b in zip(own.parent.parts[::-1], path.parent.parts[::-1], strict=False)
        ]
        return [*same, False].index(False), own.stem == path.stem, own.suffix == path.suffix

    best = max(map(shared_tail, matches))
    closest = [file for file in matches if shared_tail(file) == best]
    if len(closest) > 1:
        raise InputError("Several files have this name. Give its folder too.")
    return closest[0]


def marked(rows: list[Row], names: dict[str, str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The labels that any of the rows marks as present, and those that none has an answer for."""
    present, unknown = [], []
    for key, name in names.items():
        cells = [whole(row[key]).lower() for row in rows]
        if odd := [cell for cell in cells if cell not in MARKS]:
            raise InputError(f"Its {name} is {odd[0]!r}, not 1, 0, or ? for unknown.")
        answers = {MARKS[cell] for cell in cells} - {None}
        if True in answers:
            present.append(name)
        elif not answers:
            unknown.append(name)
    return tuple(present), tuple(unknown)


def fold_of(cell: str) -> int:
    if not (found := re.fullmatch(r"(?:fold ?)?(\d{1,3})", whole(cell).lower())):
        raise InputError(f"Its fold, {cell!r}, is not a whole number.")
    return int(found[1])


def whole(cell: str) -> str:
    """Spreadsheets write 3 as 3.0 or 3,0."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", unicodedata.normalize("NFKC", cell))
