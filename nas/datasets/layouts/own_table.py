"""The user's own table: each clip's labels as a list, or a column of marks for each class."""

import contextlib
import re
import unicodedata

import msgspec

from nas.datasets.layouts import spans
from nas.datasets.layouts.columns import LABEL_TITLE, Found, holds_marks
from nas.datasets.layouts.listing import Entry, Listing, folds_of_splits
from nas.datasets.layouts.table_rows import MARKS, Names, fold_of, join, marked, whole
from nas.datasets.tables import Row, Table
from nas.datasets.trees import File
from nas.support.names import checked_name
from sensors_agent.errors import InputError

# An export has these two beside its labels, and sources that say what kind they are.
UNKNOWN_COLUMN, OTHERS_COLUMN = "unknown_labels", "labels_set_aside"
_OWN_SOURCE = re.compile(r"(freesound|sonyc-sensor|group|recording|sound):")
_NO_ANSWER = {"?", "-1", "-", "n/a", "#n/a", "na", "nan", "null"}


def read_own_table(found: Found, names: Names) -> Listing:
    table, columns = found.table, found.guess
    if bool(columns.start_column) != bool(columns.end_column):
        raise InputError("Give both a start and an end column, or neither.")
    class_columns = _class_columns(table, columns.label_columns)
    list_columns = () if class_columns else columns.label_columns
    splits = folds_of_splits({row.get(columns.fold_column, "").lower() for _, row in table.rows})
    set_aside: set[str] = set()

    def fold(row: Row) -> int | None:
        cell = row.get(columns.fold_column, "")
        if splits and cell.lower() not in splits:
            raise InputError(f"Its split, {cell!r}, is not train, validation or test.")
        return splits.get(cell.lower()) or (fold_of(cell) if columns.fold_column else None)

    def entry(file: File, rows: list[Row]) -> Entry:
        [row] = rows
        labels, unknown = marked(rows, class_columns)
        labels += tuple(name for key in list_columns for name in listed(row[key]))
        if not (labels or class_columns or columns.empty_is_negative):
            raise InputError("Its label is empty.")
        others = listed(row.get(OTHERS_COLUMN, ""))
        unknown += listed(row.get(UNKNOWN_COLUMN, ""))
        set_aside.update(others)
        group = whole(row.get(columns.group_column, ""))
        source = group if _OWN_SOURCE.match(group) or not group else f"group:{group.casefold()}"
        span = None
        if columns.start_column:
            span = spans.between(row[columns.start_column], row[columns.end_column])
        return Entry(file, (*labels, *others), fold(row), source, unknown, span)

    name = table.name.rpartition("/")[2]
    listing = Listing([f"the table {name}"], fold_origin=f"from {name}")
    join(table, columns.file_column, names, entry, listing)
    listing.fine_labels = sorted(set_aside)
    if columns.group_column == "group":
        fold_by_group: dict[str, int | None] = {}
        for made in listing.entries:
            if made.source and fold_by_group.setdefault(made.source, made.fold) != made.fold:
                raise InputError(
                    f"In {table.name}, the group of {made.file.path} is in more than one fold. "
                    "Keep each group in one, or remove one of the two columns."
                )
    return listing


def _class_columns(table: Table, keys: tuple[str, ...]) -> dict[str, str]:
    """Empty when the columns hold names."""
    if any(LABEL_TITLE.fullmatch(key) or not holds_marks(table, key) for key in keys):
        return {}
    names = {key: checked_name(table.titles[key], "class") for key in keys}
    for key, name in names.items():
        marks = {MARKS.get(whole(row[key]).lower()) for _, row in table.rows}
        if False not in marks and any(not row[key] for _, row in table.rows):
            raise InputError(
                f"In {table.name}, {name} has empty cells and no 0, so they could mean absent or "
                "unknown. Write 0 where it is absent, and ? where nobody has listened for it."
            )
    return names


def listed(cell: str) -> tuple[str, ...]:
    """Also as pandas writes a list, ['dog', 'rain']. A JSON list keeps its names exactly."""
    with contextlib.suppress(msgspec.DecodeError):
        exact = msgspec.json.decode(cell, type=list[str])
        return tuple(checked_name(name, "class") for name in exact)
    typed = re.split("[,;|]", unicodedata.normalize("NFKC", cell))
    parts = {whole(part.strip(" .[]'\"")) for part in typed} - {""}
    if odd := [part for part in parts if part.lower() in _NO_ANSWER]:
        raise InputError(f"Its label is {odd[0]!r}, which names no class.")
    return tuple(checked_name(part, "class") for part in sorted(parts))
