"""Riding out a database server that has gone away."""

import time
from collections.abc import Callable

from django.db import InterfaceError, OperationalError, connection

PATIENCE_SECONDS = 600


def is_outage(error: BaseException) -> bool:
    """A lost connection, a deadlock or the like. SQLite's errors do not pass by themselves."""
    return isinstance(error, OperationalError | InterfaceError) and connection.vendor != "sqlite"


def patiently[Result](work: Callable[[], Result]) -> Result:
    """`work` must be safe to repeat. Inside a transaction, only the whole of that can be."""
    if connection.in_atomic_block:
        return work()
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return work()
        except (OperationalError, InterfaceError) as error:
            if not is_outage(error) or time.monotonic() > deadline:
                raise
            connection.close()
            time.sleep(1)
