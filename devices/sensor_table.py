"""Registering many sensors from a CSV file."""

import math
import re
import unicodedata
from collections.abc import Iterable
from typing import IO, NamedTuple

from django.db import transaction

from devices import sensors
from devices.models import Event, Sensor
from nas.datasets.tables import Table, read_table
from nas.support.names import checked_name, hold_names
from nas.support.spreadsheets import csv_lines
from sensors_agent.errors import InputError

MAX_BYTES, MAX_ROWS = 5 * 2**20, 10_000
_TITLES = {
    "latitude": ("latitude", "lat"),
    "longitude": ("longitude", "lon", "lng", "long"),
    "groups": ("groups", "group"),
}


@transaction.atomic
def import_sensors(file: IO[bytes], file_name: str, who: str) -> list[tuple[Sensor, str]]:
    """All rows or none. Each sensor comes with a new code, unless it has enrolled.

    A sensor that exists is moved to its row's position, and added to its groups.
    """
    if len(content := file.read(MAX_BYTES + 1)) > MAX_BYTES:
        raise InputError(f"{file_name} is larger than {MAX_BYTES // 2**20} MiB.")
    table = read_table(content, file_name, ["name"])
    if not 0 < len(table.rows) <= MAX_ROWS:
        raise InputError(
            f"{file_name} must list 1 to {MAX_ROWS:,} sensors, not {len(table.rows):,}."
        )
    hold_names(Sensor)
    imported = _save(_checked_rows(table))
    Event.objects.create(who=who, what=f"Imported {len(imported):,} sensors from {file_name}.")
    return imported


class _Listed(NamedTuple):
    line: int
    latitude: float
    longitude: float
    groups: list[str]


def _checked_rows(table: Table) -> dict[str, _Listed]:
    columns, rows = _columns(table), dict[str, _Listed]()
    for line, row in table.rows:
        try:
            if (name := checked_name(row["name"], "sensor")) in rows:
                raise InputError(f"{name} is on line {rows[name].line} too.")
            latitude = _degrees(row[columns["latitude"]], "latitude", "NS")
            longitude = _degrees(row[columns["longitude"]], "longitude", "EW")
            sensors.check_position(latitude, longitude)
            groups = sensors.group_names(row[columns["groups"]]) if "groups" in columns else []
        except InputError as error:
            raise InputError(f"{table.name}, line {line}: {error} Nothing was imported.") from error
        rows[name] = _Listed(line, latitude, longitude, groups)
    return rows


def _save(rows: dict[str, _Listed]) -> list[tuple[Sensor, str]]:
    """In a few statements: on SQLite, no reading is stored until this has ended."""
    known = Sensor.objects.in_bulk(rows, field_name="name")
    listed, moved = [], []
    for name, row in rows.items():
        listed.append(sensor := known.get(name) or Sensor(name=name))
        if not (
            sensor.pk
            and math.isclose(sensor.latitude, row.latitude)
            and math.isclose(sensor.longitude, row.longitude)
        ):
            sensor.latitude, sensor.longitude = row.latitude, row.longitude
            moved.append(sensor)
    sensors.save_positions(moved)
    groups = sensors.groups_called([name for row in rows.values() for name in row.groups])
    member = Sensor.groups.through
    member.objects.bulk_create(
        (
            member(sensor=one, group=groups[name])
            for one in listed
            for name in rows[one.name].groups
        ),
        ignore_conflicts=True,
    )
    codes = sensors.issue_codes([sensor for sensor in listed if not sensor.credential_hash])
    return [(sensor, codes.get(sensor, "")) for sensor in listed]


def _columns(table: Table) -> dict[str, str]:
    found = {}
    for meaning, titles in _TITLES.items():
        present = [title for title in titles if title in table.titles]
        if len(present) > 1:
            raise InputError(f"{table.name} has both {present[0]} and {present[1]}. Keep one.")
        if present:
            found[meaning] = present[0]
        elif meaning != "groups":
            raise InputError(f"{table.name} needs a {meaning} column.")
    return found


def _degrees(cell: str, what: str, sides: str) -> float:
    """No angle has thousands, so a comma can only be the decimal mark."""
    text = unicodedata.normalize("NFKC", cell).replace("−", "-").replace(",", ".").upper()
    number = r"(?:\d+(?:\.\d*)?|\.\d+)(?:E[+-]?\d+)?"
    if found := re.fullmatch(rf"([+-]?{number}) ?°?", text):
        return float(found[1])
    if found := re.fullmatch(rf"({number}) ?°? ?([{sides}])", text):
        return float(found[1]) * (1 if found[2] == sides[0] else -1)
    raise InputError(f"The {what} {cell!r} is not in decimal degrees, such as 52.3676.")


def as_csv(invitations: Iterable[dict[str, str]]) -> str:
    rows = ([invitation["sensor"], invitation["install_command"]] for invitation in invitations)
    return csv_lines([["name", "install_command"], *rows])
