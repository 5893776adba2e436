"""The bases of the `escnas` commands."""

import json
import shlex
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NoReturn

from django.core.management.base import BaseCommand, CommandError, CommandParser
from tqdm import tqdm

from nas.support.models import AuditEntry
from nas.support.names import printable
from sensors_agent.errors import InputError
from sensors_agent.files import replacing

Result = dict[str, Any]


class PlainCommand(BaseCommand):
    requires_system_checks = ()
    suppressed_base_arguments = {
        "--version", "--verbosity", "--settings", "--pythonpath", "--traceback", "--no-color",
        "--force-color",
    }  # fmt: skip


class ResultCommand(PlainCommand):
    is_audited = True  # unless it changes nothing

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        parser = super().create_parser(prog_name, subcommand, **kwargs)
        parser.add_argument("--json", action="store_true", help="print one JSON object")
        if "--json" in sys.argv:
            parser.error = self._refuse_as_json  # type: ignore[method-assign]
        return parser

    def _refuse_as_json(self, message: str) -> NoReturn:
        self.stdout.write(json.dumps({"error": message}))
        sys.exit(message)

    def _audit(self, failed: bool) -> None:
        """No command takes a secret as an argument."""
        name = type(self).__module__.rpartition(".")[2]
        arguments = sys.argv[2:] if sys.argv[1:2] == [name] else []
        AuditEntry.objects.create(
            who=AuditEntry.COMMAND_LINE,
            action=name,
            details=printable(shlex.join(arguments), 2000),
            outcome=AuditEntry.Outcome.FAILED if failed else AuditEntry.Outcome.DONE,
        )

    def run(self, **options: Any) -> Result:
        """A result with an `error` is printed, and the command then fails."""
        raise NotImplementedError

    def summarise(self, result: Result) -> str:
        raise NotImplementedError

    def handle(self, *args: Any, **options: Any) -> None:
        # So that `kill` and `timeout` tidy up as Ctrl-C does.
        previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            result = self.run(**options)
        except (InputError, OSError) as error:
            result = {"error": str(error)}
        except KeyboardInterrupt, EOFError:  # Ctrl-C, or Ctrl-D at a prompt
            result = {"error": "Interrupted."}
        finally:
            signal.signal(signal.SIGTERM, previous)
        if self.is_audited:
            self._audit(failed=bool(result.get("error")))
        if options["json"]:
            self.stdout.write(json.dumps(result))
        elif result.keys() != {"error"}:
            self.stdout.write(self.summarise(result))
        if result.get("error"):
            raise CommandError(result["error"])


@contextmanager
def whole_file(path: Path, mode: int = 0o666) -> Iterator[IO[bytes]]:
    """An interrupted command leaves what was there before."""
    if path.is_dir():
        raise InputError(f"{path.resolve()} is a folder. Give the name of a file to write.")
    if not path.parent.exists():
        raise InputError(f"There is no folder {path.parent}.")
    with replacing(path, mode) as file:
        yield file


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """Gives a function of a title and a share done. It draws only on a terminal."""
    layout = "{desc}{percentage:3.0f}% |{bar}| {elapsed}"
    with tqdm(total=1, disable=None, leave=False, bar_format=layout) as bar:

        def show(title: str, share: float) -> None:
            bar.n = share
            bar.set_description(title)

        yield show
