"""The processes that `serve` runs beside the site. None of them outlives it."""

import argparse
import contextlib
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from typing import Any

from django.core.management.base import CommandParser
from django.db import Error

from nas.support import presence
from nas.support.commands import PlainCommand
from nas.support.jobs import release_held_jobs

RESTART_SECONDS = 5
STOP_SECONDS = 3

log = logging.getLogger(__name__)


class Child:
    """An `escnas` command in a process group of its own, so that its children stop with it."""

    def __init__(self, *arguments: str) -> None:
        self._arguments = arguments
        self._start()

    def _start(self) -> None:
        self._started = time.monotonic()
        self._process = subprocess.Popen(
            # -P: a stray file in the working folder must not shadow a module.
            [sys.executable, "-P", "-m", "escnas_web", *self._arguments, "--with-parent"],
            stdin=subprocess.PIPE,
            start_new_session=True,
        )

    def restart_if_crashed(self) -> None:
        if self._process.poll() and time.monotonic() - self._started > RESTART_SECONDS:
            log.warning("`%s` stopped. Starting it again.", " ".join(self._arguments))
            self.stop()
            self._start()

    def stop(self) -> None:
        if self._process.returncode is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.communicate(timeout=STOP_SECONDS)  # closes its standard input
        if self._process.returncode != 0:  # whatever it left behind
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()


class ChildCommand(PlainCommand):
    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        parser = super().create_parser(prog_name, subcommand, **kwargs)
        parser.add_argument("--with-parent", action="store_true", help=argparse.SUPPRESS)
        return parser

    def execute(self, *args: Any, **options: Any) -> None:
        if options["with_parent"]:
            threading.Thread(target=_exit_with_parent, daemon=True).start()
        super().execute(*args, **options)


def step_down() -> None:
    """Another worker can then take over at once."""
    with contextlib.suppress(Error):
        release_held_jobs()
        presence.withdraw()


def _exit_with_parent() -> None:
    # Standard input closes however the parent ends, even by SIGKILL.
    while os.read(sys.stdin.fileno(), 1):
        pass
    try:
        step_down()
    finally:
        os.killpg(os.getpid(), signal.SIGKILL)
