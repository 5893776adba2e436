"""Long recordings with Audacity's label tracks or Raven's selection tables beside them."""

import re
from collections import defaultdict
from collections.abc import Iterator

from nas.datasets.layouts import spans
from nas.datasets.layouts.choices import Choices
from nas.datasets.layouts.columns import LABEL_TITLE
from nas.datasets.layouts.listing import Entry, Kind, Listing
from nas.datasets.layouts.own_table import listed
from nas.datasets.layouts.table_rows import Names
from nas.datasets.tables import Table, decoded, key_of, read_table
from nas.datasets.trees import File
from sensors_agent.errors import InputError

_AUDACITY = re.compile(rb'^\W*\d[\d.,eE+-]*"?\t"?\d[\d.,eE+-]*"?(?:\t|\r?$)', re.MULTILINE)
_BEGIN, _END, _OFFSET = "begin_time_(s)", "end_time_(s)", "file_offset_(s)"
_RAVEN_OWN = re.compile(r"selection|view|channel|begin_.*|end_.*|.*\(.*\)|notes?|comments?")

# Its line, the recording if it names one, where it starts and ends, and its labels.
Stretch = tuple[int, str, str, str, str]


def label_files(files: list[File]) -> list[File]:
    texts = [file for file in files if file.path.suffix.lower() == ".txt"]
    return [file for file in texts if _is_raven(file) or _AUDACITY.search(file.head(500))]


def read_label_files(sources: list[File], names: Names, chosen: Choices) -> Listing:
    listing, by_folder = Listing(["label files"]), defaultdict(list)
    for file in names.audio:
        by_folder[file.path.parent].append(file)
    for source in sources:
        beside = by_folder[source.path.parent] or names.audio
        for line, name, start, end, label in _stretches(source, chosen):
            kind = Kind.MISSING
            try:
                file = names.find(name) if name else _recording_of(source, names, beside)
                kind = Kind.UNLABELLED
                if not (labels := listed(label)):
                    raise InputError("Its label is empty.")
                listing.entries.append(Entry(file, labels, span=spans.between(start, end)))
            except InputError as error:
                listing.report(source.path, f"{error} See line {line}.", kind)
    labelled = {entry.file for entry in listing.entries}
    for file in names.audio:
        if file not in labelled:
            listing.report(file.path, "No label file marks anything in it.", Kind.UNLABELLED)
    return listing


def _is_raven(file: File) -> bool:
    return b"begin time (s)" in file.head(2000).lower()


def _stretches(source: File, chosen: Choices) -> Iterator[Stretch]:
    if _is_raven(source):
        yield from _selections(read_table(source.read(), str(source.path), (_BEGIN, _END)), chosen)
        return
    for number, line in enumerate(decoded(source.read(), str(source.path)).splitlines(), 1):
        if line.strip() and not line.startswith("\\"):  # that gives a label's frequencies
            start, end, label, *_ = [*(cell.strip('"') for cell in line.split("\t")), "", ""]
            yield number, "", start, end, label


def _selections(table: Table, chosen: Choices) -> Iterator[Stretch]:
    added = [key for key in table.titles if not _RAVEN_OWN.fullmatch(key)]
    labels = list(map(key_of, chosen.label_columns)) or (
        list(filter(LABEL_TITLE.fullmatch, added)) or added
    )
    if table.rows and (len(labels) != 1 or labels[0] not in table.titles):
        options = ", ".join(table.titles[key] for key in added) or "none"
        raise InputError(
            f"Which column of {table.name} holds the labels? Besides Raven's own, it has "
            f"{options}. Name one as the label column."
        )
    for line, row in table.rows:
        name, start, end = (
            row.get("begin_path") or row.get("begin_file", ""),
            row[_BEGIN],
            row[_END],
        )
        # When several files are opened as one sound, times count from the first.
        if name and row.get(_OFFSET):
            length = spans.seconds(end) - spans.seconds(start)
            start, end = row[_OFFSET], f"{spans.seconds(row[_OFFSET]) + length:.6f}"
        elif name and name != table.rows[0][1].get(
            "begin_path", table.rows[0][1].get("begin_file")
        ):
            raise InputError(f"{table.name} covers several files. Add its File Offset (s) column.")
        yield line, name, start, end, row[labels[0]]


def _recording_of(source: File, names: Names, beside: list[File]) -> File:
    """The one whose name begins the label file's, as in dawn.Table.1.selections.txt."""
    name = source.path.name
    for end in reversed([found.start() for found in re.finditer(r"[._ -]", name)]):
        if name[:end] in names:
            return names.find(str(source.path.parent / name[:end]))
    if len(beside) == 1:
        return beside[0]
    raise InputError("There is no recording with its name.")
