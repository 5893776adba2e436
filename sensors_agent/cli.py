"""The `escnas-agent` command."""

import argparse
import asyncio
import contextlib
import logging
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from sensors_agent.errors import InputError
from sensors_agent.files import holding
from sensors_agent.release import release


def main() -> None:
    about = "Classify sound on this device and send the scores, never the audio."
    parser = parser_for("escnas-agent", about)
    parser.add_argument("--enrol-only", action="store_true", help="enrol, then stop")
    parser.add_argument("--version", action="version", version=release())
    run_in_state_folder(parser, _run)


def parser_for(program: str, about: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(program, description=about, fromfile_prefix_chars="@")
    parser.add_argument("--server", metavar="URL", help="the site's address; remembered")
    parser.add_argument("--enrol", metavar="CODE", help="the sensor's one-time enrolment code")
    parser.add_argument(
        "--state",
        metavar="DIR",
        type=lambda text: Path(text).expanduser(),
        default=Path.home() / ".escnas-agent/default",
        help="holds the credential, the model and unsent readings (default: %(default)s)",
    )
    parser.add_argument(
        "--source",
        metavar="FILE|FOLDER|DEVICE",
        help="audio to replay in a loop, or a microphone's name or number (default: the system's)",
    )
    parser.add_argument(
        "--speed", type=float, default=1, help="replay files this many times as fast, for tests"
    )
    return parser


def run_in_state_folder(
    parser: argparse.ArgumentParser, run: Callable[[argparse.Namespace], None]
) -> None:
    options = parser.parse_args()
    if not options.speed >= 1:
        parser.error("--speed must be at least 1")
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    # The matrices are tiny: more BLAS threads would only spin and take memory.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    taken = f"Another agent is using {options.state}. Give each its own --state."
    try:
        options.state.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (
            holding(options.state / "lock", taken),
            contextlib.suppress(KeyboardInterrupt, asyncio.CancelledError),
        ):
            run(options)
    except (InputError, OSError) as error:
        sys.exit(f"{parser.prog}: {error}")


def _run(options: argparse.Namespace) -> None:
    # Imported late so that NumPy sees the thread setting, and --help is quick.
    from sensors_agent import systemd
    from sensors_agent.agent import Agent
    from sensors_agent.enrolment import load_or_enrol
    from sensors_agent.sources import open_source

    source = open_source(options.source, options.speed)
    if not systemd.is_supervised():  # unattended, it waits for its microphone and says so
        source.check()
    identity = load_or_enrol(options.state, options.server, options.enrol)
    if options.enrol_only:
        print(f"Enrolled with {identity.server}.")
        return

    async def run_until_terminated() -> None:
        running = asyncio.create_task(Agent(identity, options.state, source).run())
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, running.cancel)
        await running

    asyncio.run(run_until_terminated())
