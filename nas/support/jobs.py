"""Long work for exactly one process. The database is the truth; messages only wake workers."""

import logging
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any, ClassVar, Self

from celery import current_app
from django.apps import apps
from django.db import Error, connection, models, transaction
from django.utils import timezone
from kombu.exceptions import OperationalError as BrokerError

from nas.support.outages import is_outage, patiently
from sensors_agent.errors import InputError

HEARTBEAT_SECONDS = 5
ABANDONED_AFTER = timedelta(seconds=30)
MAX_CRASHES = 3

log = logging.getLogger(__name__)


class State(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"  # for an answer from the user
    DONE = "done"
    SKIPPED = "skipped"
    STOPPED = "stopped"  # early, because it was going badly
    FAILED = "failed"
    CANCELLED = "cancelled"


ACTIVE = (State.QUEUED, State.RUNNING)


_held: list[Job] = []  # by this process


class ClaimLostError(Exception):
    """The job was cancelled, deleted or handed to another worker."""


class Job(models.Model):
    task_name: ClassVar[str]

    state = models.CharField(max_length=10, choices=State, default=State.QUEUED)
    error = models.TextField(blank=True)
    progress = models.FloatField(default=0)
    attempt = models.PositiveSmallIntegerField(default=0)
    crashes = models.PositiveSmallIntegerField(default=0)
    heartbeat_at = models.DateTimeField(default=timezone.now)

    class Meta:
        abstract = True

    @property
    def is_active(self) -> bool:
        return self.state in ACTIVE

    def wake_worker(self) -> None:
        def send() -> None:
            try:
                current_app.send_task(self.task_name, [self.pk])
            except (BrokerError, OSError) as error:  # `recover` sends the message later
                log.warning("Cannot wake a worker: %s", error)

        transaction.on_commit(send, robust=True)

    def after_failure(self) -> None:
        """Runs in the transaction that marks the job as failed."""

    def fail(self, reason: str) -> None:
        with transaction.atomic():
            if self._this_attempt().update(state=State.FAILED, error=reason):
                self.error = reason
                self.after_failure()

    def record(self, **fields: Any) -> None:
        """Store progress or a result, if this process still holds the job."""
        if not patiently(lambda: self._this_attempt().update(**fields)):
            raise ClaimLostError
        for name, value in fields.items():
            setattr(self, name, value)

    def check_done(self) -> None:
        """For a command that has just run it."""
        if not type(self)._default_manager.filter(pk=self.pk).exists():
            raise InputError("It was deleted while it ran.")
        self.refresh_from_db()
        if self.state != State.DONE:
            raise InputError(self.error or f"It is {self.state}.")

    def checkpoint(self) -> None:
        """Cheap enough to call at every step."""
        if time.monotonic() > getattr(self, "_next_check", 0):
            self._next_check = time.monotonic() + 0.25
            if not patiently(self._this_attempt().exists):
                raise ClaimLostError

    @classmethod
    def run_if_unclaimed(cls, pk: int, work: Callable[[Self], None]) -> None:
        """`work` ends by recording its final state."""
        job = cls._default_manager.filter(pk=pk, state=State.QUEUED).first()
        if job is None:
            return
        # Two workers can get the same message. Only one of their updates matches this row.
        queued = cls._default_manager.filter(pk=pk, state=State.QUEUED, attempt=job.attempt)
        job.state, job.attempt = State.RUNNING, job.attempt + 1
        if not queued.update(state=job.state, attempt=job.attempt, heartbeat_at=timezone.now()):
            return
        finished = threading.Event()
        threading.Thread(target=job._beat, args=[finished], daemon=True).start()
        _held.append(job)
        try:
            work(job)
        except ClaimLostError:
            pass
        except InputError as error:
            job.fail(str(error))
        except Exception as error:
            if is_outage(error):  # no fault of the job's, so `recover` will queue it again
                log.warning("%s %s lost the database: %s", cls.__name__, pk, error)
                connection.close()
            else:
                log.exception("%s %s failed", cls.__name__, pk)
                job.fail(f"{type(error).__name__}: {error}")
        finally:
            _held.remove(job)
            finished.set()

    @classmethod
    def recover(cls) -> None:
        """Queue again the jobs whose worker died or whose message was lost."""
        silent = cls._default_manager.filter(
            state__in=ACTIVE, heartbeat_at__lt=timezone.now() - ABANDONED_AFTER
        )
        for job in silent:
            crashes = job.crashes + (job.state == State.RUNNING)
            if crashes >= MAX_CRASHES:
                job.fail(f"Its worker died {MAX_CRASHES} times. Is the machine out of memory?")
            elif silent.filter(pk=job.pk).update(
                state=State.QUEUED, crashes=crashes, heartbeat_at=timezone.now()
            ):
                job.wake_worker()

    def _this_attempt(self) -> models.QuerySet[Self]:
        return type(self)._default_manager.filter(
            pk=self.pk, state=State.RUNNING, attempt=self.attempt
        )

    def _beat(self, finished: threading.Event) -> None:
        while not finished.wait(HEARTBEAT_SECONDS):
            try:
                self._this_attempt().update(heartbeat_at=timezone.now())
            except Error as error:
                log.warning("A heartbeat was lost: %s", error)
            finally:
                connection.close()


def release_held_jobs() -> None:
    """For a worker that is told to stop: the next one takes them up at once, with no blame."""
    for job in list(_held):
        job._this_attempt().update(
            state=State.QUEUED, heartbeat_at=timezone.now() - ABANDONED_AFTER
        )


def job_kinds() -> list[type[Job]]:
    return [kind for kind in apps.get_models() if issubclass(kind, Job)]
