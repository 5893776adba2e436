"""A folder for each class."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import PurePosixPath

from nas.datasets.layouts.listing import Entry, Kind, Listing, esc_fold_and_source, folds_of_splits
from nas.datasets.trees import File
from nas.support.names import checked_name
from sensors_agent.errors import InputError

_CLASS_NUMBER = re.compile(r"\d+ - (?=\S)")
_FOLD_FOLDER = re.compile(r"fold[ _-]?(\d{1,3})")
# What people keep beside their audio. Any other file in a class folder is tried as a clip.
_NOT_AUDIO = {
    ".asd", ".csv", ".doc", ".docx", ".gif", ".html", ".ini", ".ipynb", ".jpeg", ".jpg", ".json",
    ".log", ".md", ".npy", ".pdf", ".pkf", ".png", ".py", ".reapeaks", ".rtf", ".tsv", ".txt",
    ".xls", ".xlsx", ".xml", ".yaml", ".yml", ".zip",
}  # fmt: skip


def read_folders(files: list[File], audio: list[File]) -> Listing:
    root = _class_root(audio)
    listing = Listing(["a folder per class"])
    placed = []
    holds_audio = {file.path.parent for file in audio}
    for file in files:
        stray = not file.is_audio
        if stray and (
            file.path.suffix.lower() in _NOT_AUDIO or file.path.parent not in holds_audio
        ):
            continue
        if root in file.path.parent.parents:
            placed.append((file, file.path.parent.relative_to(root).parts))
        elif not stray:
            listing.report(file.path, "It is not in a class's folder.", Kind.UNLABELLED)
    if not placed:
        raise InputError(
            "The audio is all in one folder. Give each class its own folder, add a spreadsheet or "
            "Audacity or Raven label files, or name the one class that they all are."
        )

    folds = _folds_of_folders([folders for _, folders in placed])
    for file, folders in placed:
        try:
            if folds and folders[0] not in folds:
                raise InputError(f"It is outside {', '.join(folds)}.")
            if folds and len(folders) == 1:
                raise InputError(f"{folders[0]} is a split or fold, and needs a folder per class.")
            label = checked_name(folders[bool(folds)], "class")
            listing.entries.append(Entry(file, (label,), folds.get(folders[0])))
        except InputError as error:
            listing.report(file.path, error, Kind.UNLABELLED)
    listing.entries = _without_class_numbers(listing.entries)
    if folds:
        listing.fold_origin = ", ".join(f"{fold} is {name}/" for name, fold in folds.items())[:100]
    else:
        _keep_esc_folds(listing)
    return listing


def _class_root(audio: list[File]) -> PurePosixPath:
    """The folder whose subfolders are the classes, below any wrappers and stray files."""
    root = PurePosixPath()
    folders = {file.path.parent for file in audio}
    while len(below := {f.relative_to(root).parts[0] for f in folders if root in f.parents}) == 1:
        inner = root / below.pop()
        if not any(inner in folder.parents for folder in folders):
            return root if root in folders else inner
        root = inner
    return root


def _folds_of_folders(paths: list[tuple[str, ...]]) -> dict[str, int]:
    """Top folders such as train/ and test/, or fold1/, are folds and not classes."""
    inside: dict[str, set[str]] = defaultdict(set)
    for top, *rest in sorted(set(paths)):
        inside[top].update(rest[:1])
    numbered = {top: found for top in inside if (found := _FOLD_FOLDER.fullmatch(top.lower()))}
    splits = folds_of_splits(inside)
    if len(numbered) > 1:
        return {top: int(found[1]) for top, found in numbered.items()}
    if len(splits) > 1:  # one alone may well be the sound of a train
        return splits
    if len(inside) > 1 and len(shared := sorted(set.intersection(*inside.values()))) > 1:
        raise InputError(
            f"The classes could be {', '.join([*inside][:3])} or the folders inside each, such as "
            f"{', '.join(shared[:3])}. Put the clips straight into their class's folder, call the "
            "top folders fold1, fold2 and so on, or add a labels.csv."
        )
    return {}


def _without_class_numbers(entries: list[Entry]) -> list[Entry]:
    """ESC-10 calls its folders "001 - Dog bark"."""
    plain = {label: _CLASS_NUMBER.sub("", label, count=1) for e in entries for label in e.labels}
    if all(map(_CLASS_NUMBER.match, plain)) and len(set(plain.values())) == len(plain):
        return [replace(entry, labels=(plain[entry.labels[0]],)) for entry in entries]
    return entries


def _keep_esc_folds(listing: Listing) -> None:
    """Clips that were added among ESC's own get folds of ours later."""
    named = [esc_fold_and_source(entry.file) for entry in listing.entries]
    if 2 * sum(map(bool, named)) > len(named):
        listing.fold_origin = "the ESC folds in the file names"
        listing.layouts = ["ESC-10" if len({e.labels for e in listing.entries}) <= 10 else "ESC-50"]
        listing.entries = [
            replace(entry, fold=found[0], source=found[1]) if found else entry
            for entry, found in zip(listing.entries, named, strict=True)
        ]
