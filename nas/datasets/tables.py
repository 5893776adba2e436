"""CSV and xlsx files as spreadsheets and people save them."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, zip_longest

from nas.support.names import tidy
from sensors_agent.errors import InputError

MAX_TITLE_ROWS = 20
MAX_ROWS, MAX_COLUMNS = 1_000_000, 2000
MAX_BYTES = 256 * 2**20  # of an xlsx file, once expanded

_END = "end-of-table"
_TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)

Row = dict[str, str]
Line = tuple[int, list[str]]  # its number and its cells


@dataclass(frozen=True)
class Table:
    name: str
    titles: dict[str, str]  # as written, by key
    rows: list[tuple[int, Row]]  # with their line numbers


def key_of(title: str) -> str:
    return re.sub(r"[ -]", "_", tidy(title).lower())


def read_table(
    content: bytes, name: str, required: Collection[str], any_will_do: bool = False
) -> Table:
    for lines in readings(content, name):
        for _, header in islice(lines, MAX_TITLE_ROWS):
            keys = set(map(key_of, header))
            if keys.intersection(required) if any_will_do else keys.issuperset(required):
                return table_of(name, header, lines)
    which = "one of the columns" if any_will_do else "the columns"
    raise InputError(f"{name} needs a header row with {which} {', '.join(required)}.")


def readings(content: bytes, name: str) -> Iterator[Iterator[Line]]:
    """Each sheet of a workbook, or a CSV under each delimiter. The right one shows the header."""
    suffix = name.rpartition(".")[2].lower()
    if suffix in ("xls", "ods", "numbers"):
        raise InputError(f"{name} is in a format that cannot be read. Save it as xlsx or CSV.")
    if suffix == "xlsx":
        return _sheets(content, name)
    text = decoded(content, name)
    return (_csv_lines(text, name, delimiter) for delimiter in ",;\t|")


def decoded(content: bytes, name: str) -> str:
    try:
        return content.decode("utf-8-sig").replace("\0", "")  # padding, which no database takes
    except UnicodeDecodeError as error:
        raise InputError(f"{name} is not UTF-8 text. Save it as “CSV UTF-8”.") from error


def table_of(name: str, titles: list[str], lines: Iterable[Line]) -> Table:
    titles = [title or f"Column {number}" for number, title in enumerate(titles, 1)]
    keys = list(map(key_of, titles))
    if repeated := [key for key, count in Counter(keys).items() if count > 1]:
        raise InputError(f"{name} has more than one {repeated[0]} column.")
    rows, last_is_total = [], False
    for line, cells in lines:
        if line > MAX_ROWS or max(len(cells), len(keys)) > MAX_COLUMNS:
            raise InputError(f"{name} is past {MAX_ROWS:,} rows or {MAX_COLUMNS:,} columns.")
        if any(cells[len(keys) :]):  # most likely a list of labels that holds the delimiter
            raise InputError(f"{name}, line {line}: more cells than columns. Put lists in quotes.")
        if any(cells) and cells != titles:  # tables that were joined end to end repeat it
            rows.append((line, dict(zip_longest(keys, cells[: len(keys)], fillvalue=""))))
            last_is_total = bool(_TOTAL.fullmatch(next(filter(None, cells))))
    return Table(name, dict(zip(keys, titles, strict=True)), rows[: len(rows) - last_is_total])


def _csv_lines(text: str, name: str, delimiter: str) -> Iterator[Line]:
    # The last line is swallowed only by a quote that is never closed.
    lines = chain(io.StringIO(text, newline=None), ["\n", _END])
    reader, last = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 0
    try:
        for cells in reader:
            if cells == [_END]:
                return
            if cells and cells[-1].endswith(f"\n{_END}"):
                after = f"after line {last}" if last else "near its start"
                raise InputError(f"{name} has a quote {after} that is never closed.")
            yield (last := reader.line_num), list(map(_text, cells))
    except csv.Error as error:
        raise InputError(f"{name}, line {reader.line_num}: {error}.") from error


def _sheets(content: bytes, name: str) -> Iterator[Iterator[Line]]:
    import openpyxl  # slow to load, and seldom needed

    try:
        if sum(m.file_size for m in zipfile.ZipFile(io.BytesIO(content)).infolist()) > MAX_BYTES:
            raise InputError(f"{name} expands past {MAX_BYTES // 2**20} MiB.")
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs state them wrongly
            rows = [
                _trimmed(list(map(_text, values[: MAX_COLUMNS + 1])))
                for values in islice(sheet.iter_rows(values_only=True), MAX_ROWS + 1)
            ]
            # A remark beside the table is only one more column here.
            width = max(map(len, rows), default=0)
            yield (
                (line, cells + [""] * (width - len(cells))) for line, cells in enumerate(rows, 1)
            )
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its parsers raise
        raise InputError(f"{name} is not an xlsx workbook that can be read ({error}).") from error


def _trimmed(cells: list[str]) -> list[str]:
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _text(value: object) -> str:
    """Without the apostrophe that keeps a spreadsheet from running a cell as a formula."""
    text = "" if value is None else tidy(str(value))
    return text[1:] if text[:2] in ("'=", "'+", "'-", "'@") else text
