"""Finds the table in a user's spreadsheet, and guesses what its columns are."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice

from msgspec import structs

from nas.datasets.layouts.choices import PREVIEW_ROWS, Choices, Preview
from nas.datasets.layouts.table_rows import MARKS, Names, whole
from nas.datasets.tables import MAX_TITLE_ROWS, Line, Table, key_of, readings, table_of
from nas.datasets.trees import File
from nas.engine.audio.decoding import AUDIO_SUFFIXES
from sensors_agent.errors import InputError

OWN_FORMAT = "labels.csv"
NONE = "-"
LABEL_TITLE = re.compile(
    r"(?:sound_|audio_)?(label|class|categor|species|tag|annotation|common_name|sound|event)"
    r"(?:s|es|y|ies)?(?:_?name)?_?\d*"
)
_HEAD_ROWS = 5000
_FILE_TITLE = re.compile(r".*(file|path|name|recording|clip|audio).*")
_FOLD_TITLES = ("fold", "split")
_GROUP_TITLES = ("group", "sensor", "sensor_id", "site", "location", "recording", "source")
_START_TITLE = re.compile(r"(start|begin|onset|from)(_?time)?(_?\(?s(ec(ond)?s?)?\)?)?")
_END_TITLE = re.compile(r"(end|stop|offset|to)(_?time)?(_?\(?s(ec(ond)?s?)?\)?)?")


@dataclass(frozen=True)
class Found:
    table: Table
    guess: Choices  # with keys for titles
    is_sure: bool

    def preview(self, names: Names) -> Preview:
        rows = [row for _, row in self.table.rows]
        return Preview(
            titles=list(self.table.titles.values()),
            rows=[[cell[:80] for cell in row.values()] for row in rows[:PREVIEW_ROWS]],
            row_count=len(rows),
            matched=sum(row[self.guess.file_column] in names for row in rows),
            guess=self.guess,
        )


def is_own_format(path: str) -> bool:
    """The documented table, whose columns need no confirming."""
    return path.lower().rpartition("/")[2] == OWN_FORMAT


def is_meant_for_labels(source: File) -> bool:
    """Going by its titles. An empty one may be an export that failed."""
    titles = set()
    for lines in readings(source.read(), str(source.path)):
        with suppress(InputError):
            titles |= {key_of(cell) for _, cells in islice(lines, MAX_TITLE_ROWS) for cell in cells}
    return not titles or is_own_format(source.path.name) or any(map(LABEL_TITLE.fullmatch, titles))


def find_table(source: File, names: Names, chosen: Choices) -> Found | None:
    """None if no column names any of the audio files."""
    name, best, faults = str(source.path), None, []
    for lines in readings(source.read(), name):
        try:
            head = list(islice(lines, _HEAD_ROWS))
        except InputError as error:  # under the wrong delimiter, a quote can seem unclosed
            faults.append(error)
            continue
        # Read as one column, "a.wav;b.wav" names nothing, but "dog;x/a.wav" seems to.
        if (found := _file_column(head, names)) and (best is None or found[0] > best[0][0]):
            best = found, head, lines
    if best is None:
        if faults:
            raise faults[0]
        return None
    (_, column), head, lines = best
    first = next(i for i, (_, cells) in enumerate(head) if _is_file(cells[column:][:1], names))
    width = len(head[first][1])
    above = [i for i in range(first) if _may_be_header(head[i][1], column, width)]
    # Rows that name missing files without a suffix look like headers too.
    titled = [i for i in above if _FILE_TITLE.fullmatch(key_of(head[i][1][column]))]
    if above:
        header = max(titled or above, key=lambda i: (sum(map(bool, head[i][1])), -i))
        table = table_of(name, head[header][1], chain(head[header + 1 :], lines))
    else:
        table = table_of(name, [""] * width, chain(head[first:], lines))
    return _with_guesses(table, list(table.titles)[column], names, chosen)


def _file_column(head: list[Line], names: Names) -> tuple[tuple[int, int], int] | None:
    """How well the best column does, and its position."""
    named = {(at, cell) for _, cells in head for at, cell in enumerate(cells) if cell in names}
    # Folds and marks are numbers, as a file's stem may be.
    counts = Counter(at for at, _ in named) + Counter(at for at, c in named if not c.isdecimal())
    if not counts:
        return None
    column = min(counts, key=lambda at: (-counts[at], at))
    width = max(len(cells) for _, cells in head if _is_file(cells[column:][:1], names))
    return (counts[column], width), column


def _is_file(cell: list[str], names: Names) -> bool:
    return any(text in names or text.lower().endswith(tuple(AUDIO_SUFFIXES)) for text in cell)


def _may_be_header(cells: list[str], column: int, width: int) -> bool:
    return any(cells[column:][:1]) and sum(map(bool, cells)) >= min(2, width)


def _with_guesses(table: Table, file_column: str, names: Names, chosen: Choices) -> Found:
    def column(typed: str, guess: str = "") -> str:
        if typed and typed != NONE and key_of(typed) not in table.titles:
            known = ", ".join(table.titles.values())
            raise InputError(f"{table.name} has no column {typed!r}. It has {known}.")
        return "" if typed == NONE else key_of(typed) or guess

    file_column = column(chosen.file_column, file_column) or file_column
    others = [key for key in table.titles if key != file_column]
    # A start and an end describe a clip that is cut already, unless its file has several.
    repeats = len({row[file_column] for _, row in table.rows}) < len(table.rows)
    start, end = (next(filter(p.fullmatch, others), "") for p in (_START_TITLE, _END_TITLE))
    has_times = bool(start and end)
    guess = Choices(
        table=table.name,
        file_column=file_column,
        fold_column=column(chosen.fold_column, next((k for k in _FOLD_TITLES if k in others), "")),
        group_column=column(
            chosen.group_column, next((k for k in _GROUP_TITLES if k in others), "")
        ),
        start_column=column(chosen.start_column, start if has_times else ""),
        end_column=column(chosen.end_column, end if has_times else ""),
        empty_is_negative=chosen.empty_is_negative or is_own_format(table.name),
    )
    taken = {guess.fold_column, guess.group_column, guess.start_column, guess.end_column}
    others = [key for key in others if key not in taken]
    titled = {key: found[1] for key in others if (found := LABEL_TITLE.fullmatch(key))}
    marks = [key for key in others if holds_marks(table, key) and not key.startswith("column_")]
    if chosen.label_columns:
        labels, is_sure = list(filter(None, map(column, chosen.label_columns))), True
    elif titled:
        first = next(iter(titled.values()))
        labels = [key for key, word in titled.items() if word == first]
        is_sure = len(labels) == len(titled)
    elif marks:
        labels, is_sure = marks, is_own_format(table.name)
    else:  # with folders that could be the classes, it might hold remarks
        in_one_folder = len({file.path.parent for file in names.audio}) == 1
        labels, is_sure = others[:1], len(others) == 1 and in_one_folder
    is_sure &= bool(labels) and (repeats or not has_times or bool(chosen.start_column))
    return Found(table, structs.replace(guess, label_columns=tuple(labels)), is_sure)


def holds_marks(table: Table, key: str) -> bool:
    """As opposed to names or remarks."""
    cells = [whole(row[key]).lower() for _, row in table.rows if row[key]]
    return 2 * sum(cell in MARKS for cell in cells) > len(cells)
