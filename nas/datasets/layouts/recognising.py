"""Decides which layout a set of files has."""

from dataclasses import replace

from nas.datasets.layouts import public, spans
from nas.datasets.layouts.choices import Choices, QuestionError
from nas.datasets.layouts.columns import Found, find_table, is_meant_for_labels, is_own_format
from nas.datasets.layouts.folders import read_folders
from nas.datasets.layouts.label_files import label_files, read_label_files
from nas.datasets.layouts.listing import Entry, Kind, Listing
from nas.datasets.layouts.own_table import read_own_table
from nas.datasets.layouts.table_rows import Names
from nas.datasets.trees import File
from nas.support.names import checked_name, choose
from sensors_agent.errors import InputError

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".numbers")
MAX_TABLES = 20  # that are looked into, outermost first


def recognise(files: list[File], chosen: Choices, confirms: bool = False) -> Listing:
    """With `confirms`, even a sure guess at a table's columns is put to the user."""
    names = Names([file for file in files if file.is_audio])
    if not names.audio:
        raise InputError("It holds no audio files (WAV, FLAC, Ogg, Opus, MP3, M4A, AIFF or WebM).")
    if chosen.label:
        labels = (checked_name(chosen.label, "class"),)
        listing = Listing(["one class"], [Entry(file, labels) for file in names.audio])
    elif chosen.by_folders:
        listing = read_folders(files, names.audio)
    else:
        listing = _from_tables(files, names, chosen, confirms)
    spans.settle(listing)
    listing.unify_spelling()
    if chosen.subset:
        layout, keeps = choose(public.SUBSETS, chosen.subset, "subset")
        if listing.layouts != [layout]:
            raise InputError(f"The subset {chosen.subset} is of {layout}, and this is not that.")
        listing.entries = [entry for entry in listing.entries if keeps(entry.labels[0])]
        listing.layouts = ["ESC-10"] if chosen.subset == "esc10" else listing.layouts
    return listing


def _from_tables(files: list[File], names: Names, chosen: Choices, confirms: bool) -> Listing:
    tables = [file for file in files if file.path.suffix.lower() in TABLE_SUFFIXES]
    if chosen.table:
        tables = _called(chosen.table, files)
    # A download may have the same table as a CSV and as a workbook.
    known = {f.path.with_suffix(""): (f, r) for f in tables[::-1] if (r := public.reader_for(f))}
    if len(known) > 1:
        both = " and ".join(str(file.path) for file, _ in known.values())
        raise InputError(f"It holds {both}. Import them one at a time, and combine them.")
    if known and not chosen.label_columns:
        [(file, reader)] = known.values()
        return reader(file, names)
    if marking := label_files(tables if chosen.table else files):
        listing = read_label_files(marking, names, chosen)
        # Any text file of numbers looks like one, but names no recording.
        if (
            listing.entries
            or chosen.table
            or len({f.path.parent for f in names.audio}) + len(tables) < 2
        ):
            return listing

    tables = sorted(tables, key=lambda file: len(file.path.parts))[:MAX_TABLES]
    tables = [file for file in tables if is_own_format(file.path.name)] or tables
    try:
        found = list(filter(None, (find_table(file, names, chosen) for file in tables)))
    except InputError as error:
        raise QuestionError(str(error), []) from error
    if found:
        return _from_own_table(found, names, confirms)
    unused = "No column of it names any of the audio files."
    for file in tables:
        if chosen.table or chosen.label_columns or is_meant_for_labels(file):
            advice = "Mend it, or take the classes from the folders."
            raise QuestionError(f"{file.path} cannot be used. {unused} {advice}", [])
    listing = read_folders(files, names.audio)
    for file in tables:
        listing.report(file.path, f"{unused} The folders gave the classes.", Kind.UNLABELLED)
    return listing


def _called(name: str, files: list[File]) -> list[File]:
    """A table that was given by itself outranks its namesakes, and a whole path a bare name."""
    named = [file for file in files if name in (str(file.path), file.path.name)]
    if not named:
        raise InputError(f"It holds no table called {name!r}.")
    given = [file for file in named if file.is_given]
    return given or [file for file in named if str(file.path) == name] or named


def _from_own_table(found: list[Found], names: Names, confirms: bool) -> Listing:
    table, guess = found[0].table, found[0].guess
    previews = [each.preview(names) for each in found]
    try:
        if len(found) > 1:
            several = ", ".join(each.table.name for each in found)
            raise InputError(f"Several tables name the audio files: {several}. Choose one.")
        if not found[0].is_sure:
            times = ", and whether its start and end cut the files" if guess.start_column else ""
            raise InputError(
                f"Say which columns of {table.name} hold the labels{times}, or take the classes "
                f"from the folders. It has {', '.join(table.titles.values())}."
            )
        if confirms and not is_own_format(table.name):
            raise InputError("")
        return replace(read_own_table(found[0], names), previews=previews)
    except InputError as error:
        raise QuestionError(str(error), previews) from error
