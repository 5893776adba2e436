"""What the ORM does slowly, or not at all."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from django.db import connections
from django.db.models import Model

ROWS_PER_STATEMENT = 500


def update_rows(model: type[Model], rows: Mapping[int, Mapping[str, Any]]) -> None:
    """The same fields, with different values for each primary key. bulk_update is far slower."""
    if not rows:
        return
    database, fields = connections["default"], {field.name: field for field in model._meta.fields}
    changed = [fields[name] for name in next(iter(rows.values()))]
    needs_casts = database.features.requires_casted_case_in_updates
    assignments = []
    for number, field in enumerate(changed, start=2):
        value = f"new.column{number}"
        typed = f"CAST({value} AS {field.db_type(database)})" if needs_casts else value
        assignments.append(f"{database.ops.quote_name(str(field.column))} = {typed}")
    remaining, row_marks = iter(rows.items()), f"({', '.join(['%s'] * (len(changed) + 1))})"
    with database.cursor() as cursor:
        while some := list(islice(remaining, ROWS_PER_STATEMENT)):
            cursor.execute(
                f"UPDATE {model._meta.db_table} SET {', '.join(assignments)} "
                f"FROM (VALUES {', '.join([row_marks] * len(some))}) AS new WHERE id = new.column1",
                [
                    value
                    for pk, row in some
                    for value in (pk, *(f.get_db_prep_save(row[f.name], database) for f in changed))
                ],
            )


def save_all(rows: Sequence[Model], fields: Sequence[str]) -> None:
    if rows:
        values = {row.pk: {name: getattr(row, name) for name in fields} for row in rows}
        update_rows(type(rows[0]), values)


def take_turn(purpose: str) -> None:
    """Until this transaction ends, no other gets past here. On SQLite none can write anyway."""
    if (database := connections["default"]).vendor == "postgresql":
        database.cursor().execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [purpose])
