"""Telling systemd that the agent is ready and alive. Run by hand, it tells nobody."""

import contextlib
import os
import socket

from sensors_agent.service_unit import TRIAL


def is_supervised() -> bool:
    return "NOTIFY_SOCKET" in os.environ


def is_on_trial() -> bool:
    """Whether the installer is still judging this release."""
    return is_supervised() and TRIAL.exists()


def notify(*lines: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
            named = "\0" + address[1:] if address.startswith("@") else address
            link.sendto("\n".join(lines).encode(), socket.MSG_DONTWAIT, named)
