import contextlib
import logging
import shutil
import sys
import threading
import time
from typing import Any

from celery.signals import worker_shutting_down
from django.conf import settings
from django.core.management.base import CommandParser
from django.db import connection

from escnas_web.celery import app
from escnas_web.children import ChildCommand, step_down
from nas.datasets.models import Dataset, cache_folder
from nas.support import presence
from nas.support.jobs import HEARTBEAT_SECONDS, job_kinds
from nas.support.outages import is_outage

SCRATCH_SECONDS = 2 * 24 * 3600

log = logging.getLogger(__name__)


class Command(ChildCommand):
    help = "Run a Celery worker. `serve` starts one for each queue."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("queue", choices=["training", "short"])

    def handle(self, *args: Any, **options: Any) -> None:
        threading.Thread(target=_keep_house, args=[options["queue"]], daemon=True).start()
        # On a thread, because the signal may have interrupted this one's own transaction.
        worker_shutting_down.connect(
            lambda **_: threading.Thread(target=step_down).start(), weak=False
        )
        # Solo: a trial uses every core by itself, and torch does not survive a fork.
        worker = app.Worker(
            queues=[options["queue"]],
            pool_cls="solo",
            quiet=True,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        )
        worker.start()
        sys.exit(worker.exitcode)  # so that `serve` restarts one that has failed


def _keep_house(role: str) -> None:
    failed_at = time.monotonic()
    while True:
        try:
            presence.announce(role)
            (settings.SCRATCH_DIR / "alive").touch()  # for a container's health check
            # After an outage every heartbeat is old, so living workers first get their turn.
            if (
                time.monotonic() - failed_at > 2 * HEARTBEAT_SECONDS
                or connection.vendor == "sqlite"
            ):
                for kind in job_kinds():
                    kind.recover()
            _delete_leftovers()
        except Exception as error:
            log.warning("Cannot look for abandoned jobs: %s", error, exc_info=not is_outage(error))
            failed_at = time.monotonic()
        finally:
            connection.close()
        time.sleep(presence.ANNOUNCE_SECONDS)


def _delete_leftovers() -> None:
    """A dataset may have been deleted from another machine, and a process killed in an upload."""
    cached = {
        int(path.name) for path in cache_folder(0).parent.glob("[0-9]*") if path.name.isdecimal()
    }
    for pk in cached - set(Dataset.objects.filter(pk__in=cached).values_list("pk", flat=True)):
        shutil.rmtree(cache_folder(pk), ignore_errors=True)
    for path in settings.SCRATCH_DIR.glob("tmp*"):
        with contextlib.suppress(OSError):
            if time.time() - path.stat().st_mtime > SCRATCH_SECONDS:
                path.unlink()
