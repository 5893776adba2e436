import contextlib
import os
import secrets

import psutil
import psycopg

from benchmarks._processes import BIN, Site, wait_for
from tests.settings import SHARED_CACHE_DIR

__all__ = ["BIN", "Installation", "is_alive", "wait_for"]


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def new_database(server_url):
    with psycopg.connect(server_url, autocommit=True) as server:
        server.execute(f"CREATE DATABASE {(name := f'site_{secrets.token_hex(4)}')}")
    return f"{server_url.rpartition('/')[0]}/{name}"


class Installation(Site):
    """It fails its test if any process has logged a traceback."""

    def __init__(self, folder):
        server_url = os.environ.get("ESCNAS_TEST_DATABASE_URL", "")
        super().__init__(folder, server_url and new_database(server_url))

    def serve(self, *arguments):
        super().serve(*arguments)
        (self.data / "cache").mkdir(exist_ok=True)
        with contextlib.suppress(FileExistsError):
            (self.data / "cache/shared").symlink_to(SHARED_CACHE_DIR)

    def close(self):
        super().close()
        for log in self.folder.glob("*.log"):
            print(f"--- {log.name}\n{log.read_text()}")
            assert "Traceback" not in log.read_text()
