"""Public datasets whose labels are in a table, as they are downloaded."""

import re
from collections.abc import Callable

from nas.datasets.layouts.listing import (
    Entry,
    Listing,
    esc_fold_and_source,
    folds_of_splits,
    freesound_source,
)
from nas.datasets.layouts.table_rows import Names, fold_of, join, marked, whole
from nas.datasets.tables import Row, read_table
from nas.datasets.trees import File
from nas.support.names import checked_name
from sensors_agent.errors import InputError

ESC10_CLASSES = {
    "chainsaw", "clock_tick", "crackling_fire", "crying_baby", "dog", "helicopter", "rain",
    "rooster", "sea_waves", "sneezing",
}  # fmt: skip
FSC22_NOT_IN_PAPER = "WoodChop"
# The layout that each is part of, and the classes that it keeps.
SUBSETS: dict[str, tuple[str, Callable[[str], bool]]] = {
    "esc10": ("ESC-50", ESC10_CLASSES.__contains__),
    "paper": ("FSC22", FSC22_NOT_IN_PAPER.__ne__),
}
_OFFICIAL = "the dataset's official folds"
_SONYC_COLUMN = re.compile(r"\d+(-\w)?_(.+)_presence", re.IGNORECASE)

Reader = Callable[[File, Names], Listing]


def reader_for(file: File) -> Reader | None:
    if file.path.suffix.lower() not in (".csv", ".xlsx"):
        return None
    stem = file.path.stem.lower()
    if re.fullmatch(r"metadata.*fsc22", stem):
        return _fsc22
    if stem == "annotations":  # a name that anyone may choose
        head = file.head(4096).lower()
        return _sonyc if b"audio_filename" in head and b"sensor_id" in head else None
    return {"esc50": _esc50, "urbansound8k": _urbansound8k}.get(stem)


def _esc50(source: File, names: Names) -> Listing:
    def entry(file: File, rows: list[Row]) -> Entry:
        [row] = rows
        _, recording = esc_fold_and_source(file) or (0, "")
        if row.get("src_file"):
            recording = freesound_source(whole(row["src_file"]))
        return Entry(
            file, (checked_name(row["category"], "class"),), fold_of(row["fold"]), recording
        )

    table = read_table(source.read(), str(source.path), ("filename", "fold", "category"))
    return join(table, "filename", names, entry, Listing(["ESC-50"], fold_origin=_OFFICIAL))


def _urbansound8k(source: File, names: Names) -> Listing:
    def entry(file: File, rows: list[Row]) -> Entry:
        [row] = rows
        label = checked_name(row["class"], "class")
        return Entry(file, (label,), fold_of(row["fold"]), freesound_source(whole(row["fsid"])))

    table = read_table(
        source.read(), str(source.path), ("slice_file_name", "fsid", "fold", "class")
    )
    listing = Listing(["UrbanSound8K"], fold_origin=_OFFICIAL)
    return join(table, "slice_file_name", names, entry, listing)


def _fsc22(source: File, names: Names) -> Listing:
    """It has no folds. Most of its sources' names begin with their Freesound number."""

    def entry(file: File, rows: list[Row]) -> Entry:
        [row] = rows
        name = row["source_file_name"].casefold()
        if number := re.match(r"\d{3,}", name):
            recording = freesound_source(number[0])
        else:  # takes of one session differ only in a last number or letter
            recording = "recording:" + re.sub(r"([\d_ ()]+|_[a-z])?(\.\w+)*$", "", name, count=1)
        return Entry(file, (checked_name(row["class_name"], "class"),), None, recording)

    table = read_table(
        source.read(), str(source.path), ("source_file_name", "dataset_file_name", "class_name")
    )
    return join(table, "dataset_file_name", names, entry, Listing(["FSC22"]))


def _sonyc(source: File, audio: Names) -> Listing:
    """A row per annotator. Annotator 0 is the team's agreed answer; those below 0 are its own."""
    table = read_table(source.read(), str(source.path), ("audio_filename", "sensor_id"))
    found = {key: m for key, title in table.titles.items() if (m := _SONYC_COLUMN.fullmatch(title))}
    if not found:
        raise InputError(f"{table.name} has no columns such as 1_engine_presence.")
    names = {key: checked_name(match[2].lower(), "class") for key, match in found.items()}
    coarse = {names[key] for key, match in found.items() if not match[1]}
    # The taxonomy has one fine label with the name of its coarse class.
    names = {key: name for key, name in names.items() if not (found[key][1] and name in coarse)}

    splits = folds_of_splits({row.get("split", "").lower() for _, row in table.rows})

    def rank(row: Row) -> int:
        annotator = row.get("annotator_id", "0")
        return 0 if annotator == "0" else 1 if annotator.startswith("-") else 2

    def entry(file: File, rows: list[Row]) -> Entry:
        best = [row for row in rows if rank(row) == min(map(rank, rows))]
        labels, unknown = marked(best, names)
        # "5-X", an alert signal of uncertain kind, leaves each kind of alert signal open.
        vague = {key.split("_")[0] for key in names if names[key] in labels and "_x_" in key}
        kinds = [names[key] for key in names if found[key][1] and key.split("_")[0] in vague]
        unknown += tuple(name for name in kinds if name not in (*labels, *unknown))
        fold = splits.get(rows[0].get("split", "").lower())
        return Entry(file, labels, fold, f"sonyc-sensor:{whole(rows[0]['sensor_id'])}", unknown)

    listing = Listing(
        ["SONYC-UST"],
        fold_origin=", ".join(f"{fold} is its {name} split" for name, fold in splits.items())[:100],
        fine_labels=sorted(set(names.values()) - coarse) if coarse else [],
    )
    return join(table, "audio_filename", audio, entry, listing, one_row_each=False)
