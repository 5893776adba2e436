"""Installs or upgrades the agent as a service. It is the main program of the server's archive.

It runs as root on the system's own Python, so it uses only the standard library. Each release gets
a folder, and `current` points at it only once it has worked as well as the one before.
"""

from __future__ import annotations  # so that an old Python gets as far as the check

import argparse
import contextlib
import ctypes.util
import hashlib
import importlib.util
import os
import pwd
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path
from typing import Any

from sensors_agent import service_unit as service
from sensors_agent.errors import InputError
from sensors_agent.files import holding, write_atomically
from sensors_agent.service_unit import ARGUMENTS, CURRENT, HOME, NAME, STATE, TRIAL, UNIT

TRIAL_SECONDS, STEADY_SECONDS = 90, 6
# Words of the agent's status. A new release must reach each that the old one had.
_ACHIEVEMENTS = ("model loaded", "classifying", "microphone ok")


def main() -> None:
    parser = argparse.ArgumentParser(description="Install or upgrade the ESC-NAS agent.")
    parser.add_argument("--server", metavar="URL")
    parser.add_argument("--enrol", metavar="CODE", help="leave it out to upgrade")
    parser.add_argument("--source", help="a microphone's name, or a folder to replay; remembered")
    options = parser.parse_args()
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # a lost SSH link must not leave it half done
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.umask(0o022)
    try:
        _check_the_device(options)
        HOME.mkdir(parents=True, exist_ok=True)
        with holding(HOME / "lock", "Another installation is running here."):
            _prepare_the_system()
            _switch_to(_unpack(Path(sys.argv[0])), options)
    except (InputError, OSError) as error:
        _say(f"Failed: {error}")
        sys.exit(1)


def _check_the_device(options: argparse.Namespace) -> None:
    if not (3, 11) <= sys.version_info < (3, 15):  # LiteRT has no build for 3.15
        raise InputError("The agent needs Python 3.11 to 3.14. Raspberry Pi OS Bookworm has 3.11.")
    if sys.maxsize < 2**32:
        raise InputError("The agent needs a 64-bit system. Flash the 64-bit Raspberry Pi OS.")
    if not shutil.which("systemctl"):
        raise InputError("This system has no systemd. Run the agent by hand instead.")
    if os.geteuid():
        raise InputError("Run this as root, with sudo.")
    if not (options.enrol or CURRENT.exists()):
        raise InputError("No agent is installed here, so there is nothing to upgrade.")


def _prepare_the_system() -> None:
    present = {
        "python3-venv": importlib.util.find_spec("ensurepip"),
        "libportaudio2": ctypes.util.find_library("portaudio"),
    }
    if missing := [package for package, found in present.items() if not found]:
        _say(f"Installing {' and '.join(missing)}.")
        os.environ["DEBIAN_FRONTEND"] = "noninteractive"
        _run("apt-get", "update", "-qq")
        _run("apt-get", "install", "-y", "-qq", "--no-install-recommends", *missing)
    try:
        pwd.getpwnam(NAME)
    except KeyError:
        _say(f"Adding the user {NAME}.")
        _run("useradd", "--system", "--user-group", "-d", STATE, "-s", "/usr/sbin/nologin", NAME)
    STATE.mkdir(mode=0o700, exist_ok=True)
    shutil.chown(STATE, NAME, NAME)


def _unpack(archive: Path) -> Path:
    release = HOME / "releases" / _digest(archive.read_bytes())
    if not _is_whole(release):
        shutil.rmtree(release, ignore_errors=True)
        with zipfile.ZipFile(archive) as files:
            files.extractall(release)
        (release / "env").symlink_to(_environment(release / "requirements.txt"))
        _mark_whole(release)
    return release


def _environment(requirements: Path) -> Path:
    """Releases with the same requirements share one, so most upgrades download nothing."""
    folder = HOME / "envs" / _digest(requirements.read_bytes())
    if not _is_whole(folder):
        _say("Creating a virtual environment. On a Raspberry Pi this takes a few minutes.")
        _run(sys.executable, "-m", "venv", "--clear", folder)
        pip = [f"{folder}/bin/python", "-m", "pip", "--disable-pip-version-check", "--no-cache-dir"]
        _run(*pip, "install", "--only-binary=:all:", "--progress-bar=off", "-r", requirements)
        _mark_whole(folder)
    return folder


def _is_whole(folder: Path) -> bool:
    """A system upgrade can take away the Python that an environment was made with."""
    return (folder / f"whole-{sys.version_info.minor}").exists()


def _mark_whole(folder: Path) -> None:
    os.sync()
    (folder / f"whole-{sys.version_info.minor}").touch()


def _digest(content: bytes) -> str:
    return hashlib.sha256(content + sys.version.encode()).hexdigest()[:12]


def _switch_to(release: Path, options: argparse.Namespace) -> None:
    had = _status()["StatusText"].split(", ")
    wanted = ["connected"]
    if not options.enrol:  # it may become another server's sensor, which has no model yet
        wanted += [word for word in _ACHIEVEMENTS if word in had]
    earlier = {path: path.read_text() for path in (UNIT, ARGUMENTS) if path.exists()}
    try:
        _write(UNIT, service.unit_text())
        if options.source or ARGUMENTS not in earlier:
            source = [f"--source={options.source}"] if options.source else []
            _write(ARGUMENTS, "\n".join([f"--state={STATE}", *source]))
        _write(TRIAL, service.trial_text(release))
        _run("systemctl", "daemon-reload")
        _run("systemctl", "stop", NAME)
        if options.enrol:
            _enrol(release, options)
        _say("Starting the agent on trial.")
        _run("systemctl", "restart", NAME)
        _say(f"The agent says: {_wait_for(wanted)}.")
    except BaseException:
        _go_back(earlier)
        raise
    _commit(release)


def _enrol(release: Path, options: argparse.Namespace) -> None:
    _say(f"Enrolling with {options.server}.")
    _run(
        *service.command(release),
        *(f"--server={options.server or ''}", f"--enrol={options.enrol}", "--enrol-only"),
        cwd=release,
        user=NAME,
        group=NAME,
        extra_groups=["audio"],
        env={"HOME": str(STATE)},
    )


def _wait_for(wanted: list[str]) -> str:
    started, process = time.monotonic(), _status()["MainPID"]
    while True:
        status, waited = _status(), time.monotonic() - started
        if status["ActiveState"] != "active" or status["MainPID"] != process:
            raise InputError("The new agent stopped.")
        lacking = [word for word in wanted if word not in status["StatusText"].split(", ")]
        if not lacking and waited > STEADY_SECONDS:
            return status["StatusText"]
        if waited > TRIAL_SECONDS:
            raise InputError(f"After {TRIAL_SECONDS} s, the new agent has not said: {lacking[0]}.")
        time.sleep(0.5)


def _go_back(earlier: dict[Path, str]) -> None:
    with contextlib.suppress(InputError, OSError):
        _run("journalctl", "--unit", NAME, "--lines", "15", "--no-pager", "--output", "cat")
    # First, or it would find its trial over and refuse the good model that the server offers.
    with contextlib.suppress(InputError, OSError):  # there may be no unit yet
        _run("systemctl", "stop", NAME)
    TRIAL.unlink(missing_ok=True)
    for path, text in earlier.items():
        with contextlib.suppress(OSError):  # a full disk must not keep the old agent stopped
            _write(path, text)
    _run("systemctl", "daemon-reload")
    if CURRENT.exists():
        _run("systemctl", "restart", NAME)
        _say("Went back to the earlier agent.")


def _commit(release: Path) -> None:
    kept = {release, CURRENT.resolve()}
    draft = HOME / "next"
    draft.unlink(missing_ok=True)
    draft.symlink_to(release)
    draft.replace(CURRENT)
    TRIAL.unlink()
    _run("systemctl", "daemon-reload")
    _run("systemctl", "enable", "--quiet", NAME)
    os.sync()
    kept |= {(folder / "env").resolve() for folder in kept}
    for folder in {*HOME.glob("releases/*"), *HOME.glob("envs/*")} - kept:
        shutil.rmtree(folder, ignore_errors=True)
    _say("Installed. The agent starts with the system.")


def _status() -> dict[str, str]:
    asked = ["systemctl", "show", "--property=ActiveState,MainPID,StatusText", NAME]
    lines = subprocess.run(asked, capture_output=True, text=True).stdout.splitlines()
    found = {name: value for name, _, value in (line.partition("=") for line in lines)}
    return {"ActiveState": "", "MainPID": "", "StatusText": ""} | found


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, text.encode(), mode=0o644)


def _run(*command: str | Path, **options: Any) -> None:
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        **options,
    ) as process:
        line = ""
        for line in process.stdout or ():
            _say(f"  {line.rstrip()}")
    if process.returncode:
        raise InputError(
            f"{Path(command[0]).name} ended with status {process.returncode}. {line.strip()}"
        )


def _say(text: str) -> None:
    with contextlib.suppress(OSError):  # nobody is listening any more
        os.write(1, f"{text}\n".encode())
