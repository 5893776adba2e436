"""Deleting a row while another transaction adds one that refers to it.

PostgreSQL checks such references at the commit, and fails whichever comes second. SQLite runs
one writer at a time, and so needs none of this.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.db import DatabaseError, connection, transaction
from django.db.models import QuerySet

RERUNS = 3
_CLASHES = {"23503", "40P01"}  # foreign_key_violation, deadlock_detected


def atomic_with_reruns[**Arguments, Result](
    work: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """The loser runs again, and then sees what the winner did. `work` must be safe to repeat."""
    once = transaction.atomic(work)

    @wraps(work)
    def run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        for _ in range(0 if connection.in_atomic_block else RERUNS):
            try:
                return once(*args, **kwargs)
            except DatabaseError as error:
                if getattr(error.__cause__, "sqlstate", "") not in _CLASHES:
                    raise
        return once(*args, **kwargs)

    return run


def lock_for_deleting(rows: QuerySet[Any]) -> None:
    """New references wait, so that a steady stream of them cannot win every rerun."""
    list(rows.order_by("pk").select_for_update().values_list("pk"))
