"""All sockets of a process share one database thread, and so one open connection."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor

from django.db import Error, connection

from nas.support.outages import is_outage
from nas.support.races import atomic_with_reruns
from sensors_agent.errors import InputError

GATHER_SECONDS = 0.01  # between commits, so that a busy fleet makes fewer and larger ones
RETRY_SECONDS = 2

log = logging.getLogger(__name__)
_thread = ThreadPoolExecutor(1, "sockets-database")


async def in_database[**Arguments, Result](
    query: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result:
    def run() -> Result:
        try:
            return query(*args, **kwargs)
        except Error:
            connection.close()  # the next query opens a new one
            raise

    return await asyncio.get_running_loop().run_in_executor(_thread, run)


class GroupCommit[Item, Result]:
    """Whatever arrives during one commit shares the next, and so one wait for the disk."""

    def __init__(self, store: Callable[[list[Item]], list[Result]]) -> None:
        self._store = atomic_with_reruns(store)
        self._items: list[Item] = []
        self._waiting: list[asyncio.Future[Result]] = []
        self._committing: asyncio.Task[None] | None = None

    def submit(self, item: Item) -> asyncio.Future[Result]:
        """Gives what `store` said of this item, after the commit."""
        done = asyncio.get_running_loop().create_future()
        self._items.append(item)
        self._waiting.append(done)
        if self._committing is None or self._committing.done():
            self._committing = asyncio.create_task(self._commit_waiting())
        return done

    async def _commit_waiting(self) -> None:
        while self._items:
            items, waiting, self._items, self._waiting = self._items, self._waiting, [], []
            try:
                results = await in_database(self._store, items)
            except Exception as error:  # no acknowledgement, so each sensor sends it again
                for done in waiting:
                    if not done.done():
                        done.set_exception(error)
            else:
                for done, result in zip(waiting, results, strict=True):
                    if not done.done():
                        done.set_result(result)
            await asyncio.sleep(GATHER_SECONDS)


def run_each(changes: list[Callable[[], object]]) -> list[str]:
    """Gives each one's refusal. A change that raises InputError must do so before it writes."""

    def refusal_of(change: Callable[[], object]) -> str:
        try:
            change()
        except InputError as error:
            return str(error)
        return ""

    return list(map(refusal_of, changes))


async def repeat(
    work: Callable[[], Awaitable[object]], least: float, most: float, rest: float
) -> None:
    """For ever, resting `rest` times as long as it worked, so a large fleet sees fewer turns."""
    while True:
        started = time.monotonic()
        try:
            await work()
        except Exception as error:
            name = getattr(work, "__qualname__", work)
            log.warning("%s failed: %s", name, error, exc_info=not is_outage(error))
            await asyncio.sleep(RETRY_SECONDS)
        await asyncio.sleep(min(most, max(least, rest * (time.monotonic() - started))))
