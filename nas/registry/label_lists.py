"""The names of an imported model's outputs, from the file that came with it."""

import re
from collections import Counter

from nas.datasets.layouts.table_rows import whole
from nas.datasets.tables import decoded, read_table
from nas.support.names import checked_name
from sensors_agent.errors import InputError
from sensors_agent.protocol import MAX_CLASSES

_NAME_COLUMNS = ("display_name", "label", "name", "class", "class_name")
_NUMBER_COLUMNS = ("index", "id", "class_id", "classid")


def read_labels(content: bytes, file_name: str) -> list[str]:
    """In the order of the model's outputs: one on each line, or a table such as YAMNet's."""
    is_table = file_name.lower().endswith((".csv", ".tsv", ".xlsx"))
    names = _column(content, file_name) if is_table else _lines(decoded(content, file_name))
    names = [checked_name(name, "class") for name in names]
    if not 1 <= len(names) <= MAX_CLASSES:
        raise InputError(f"{file_name} must hold 1 to {MAX_CLASSES:,} labels, not {len(names):,}.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{file_name} has the label {repeated[0]!r} more than once.")
    return names


def _lines(text: str) -> list[str]:
    """Teachable Machine numbers them: "0 Background"."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    matches = (re.fullmatch(r"(\d+)[\s:,]+(.+)", line) for line in lines)
    numbered = {found[1]: found[2] for found in matches if found}
    numbers = list(map(str, range(len(lines))))
    return [numbered[number] for number in numbers] if numbered.keys() == {*numbers} else lines


def _column(content: bytes, file_name: str) -> list[str]:
    """The table may have been sorted, so its numbers outrank the order of its rows."""
    table = read_table(content, file_name, _NAME_COLUMNS, any_will_do=True)
    name, number = (
        next((key for key in keys if key in table.titles), "")
        for keys in (_NAME_COLUMNS, _NUMBER_COLUMNS)
    )
    is_numbered = number and any(whole(row[number]).isdecimal() for _, row in table.rows)
    names: dict[int, str] = {}
    for line, row in table.rows:
        where, place = f"{file_name}, line {line}", whole(row[number]) if is_numbered else str(line)
        if not row[name]:
            raise InputError(f"{where}: its {name} is empty.")
        if not re.fullmatch(r"\d{1,18}", place):
            raise InputError(f"{where}: its {number}, {place!r}, is not a whole number.")
        if int(place) in names:
            raise InputError(f"{where}: the {number} {place} is used twice.")
        names[int(place)] = row[name]
    return [names[place] for place in sorted(names)]
