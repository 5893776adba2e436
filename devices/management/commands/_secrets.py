import getpass
import sys


def ask_secret(title: str) -> str:
    """Unseen at a terminal, or else a line from a pipe."""
    if sys.stdin.isatty():
        return getpass.getpass(f"{title}: ")
    return sys.stdin.readline().rstrip("\r\n")
