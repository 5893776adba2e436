"""What a layout says about a dataset's files, before any is decoded."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import PurePosixPath

from nas.datasets.layouts.choices import Preview
from nas.datasets.trees import File
from nas.support.names import key

_ESC_NAME = re.compile(r"([1-5])-(\d{1,12})-[A-Z](?:-\d+)?")
_SPLITS = ("test", "eval", "val", "dev", "train")  # in the order of the folds that they become
_SPLIT_NAME = re.compile(
    rf"({'|'.join(_SPLITS)})(?:ing|uation|id|idate|idation)?"
    r"(?:[ _-]?(?:set|data|split|audio|clips))?"
)


@dataclass(frozen=True)
class Entry:
    file: File
    labels: tuple[str, ...]
    fold: int | None = None
    source: str = ""
    unknown: tuple[str, ...] = ()  # labels that nobody listened for
    span: tuple[float, float] | None = None  # seconds into a longer recording


class Kind(StrEnum):
    """Why a file was left out."""

    MISSING = "missing"
    UNREADABLE = "unreadable"
    UNLABELLED = "unlabelled"
    CONFLICTING = "conflicting"


@dataclass
class Listing:
    layouts: list[str] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    problems: list[dict[str, str]] = field(default_factory=list)
    fold_origin: str = ""
    fine_labels: list[str] = field(default_factory=list)  # annotated, but not classes
    previews: list[Preview] = field(default_factory=list)  # of the table that it was read from

    def report(self, file: PurePosixPath | str, reason: object, kind: Kind) -> None:
        self.problems.append({"file": str(file), "reason": str(reason), "kind": kind.value})

    def unify_spelling(self) -> None:
        """Dog and dog are one class, spelt the commoner way."""
        spelling: dict[str, str] = {}
        for label, _ in Counter(name for e in self.entries for name in e.labels).most_common():
            spelling.setdefault(key(label), label)
        self.entries = [
            replace(entry, labels=tuple(sorted({spelling[key(name)] for name in entry.labels})))
            for entry in self.entries
        ]


def esc_fold_and_source(file: File) -> tuple[int, str] | None:
    """ESC names its clips fold-recording-take."""
    name = _ESC_NAME.fullmatch(file.path.stem)
    return (int(name[1]), freesound_source(name[2])) if name else None


def freesound_source(recording: str) -> str:
    """ESC and UrbanSound8K both draw on Freesound, and share some recordings."""
    return f"freesound:{recording}"


def folds_of_splits(names: Iterable[str]) -> dict[str, int]:
    """Fold numbers for those names that mean a split. Test is first: the default test fold."""
    kinds = {name: found[1] for name in names if (found := _SPLIT_NAME.fullmatch(name.lower()))}
    ordered = sorted(set(kinds.values()), key=_SPLITS.index)
    return {name: ordered.index(kinds[name]) + 1 for name in sorted(kinds)}
