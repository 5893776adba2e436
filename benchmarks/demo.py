"""Seconds from `escnas serve --demo` on an empty data folder to readings from every demo sensor."""

import contextlib
import os
import sqlite3
import subprocess
import sys
import tempfile
import time

SENSORS = 12


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        started = time.monotonic()
        with subprocess.Popen(
            [sys.executable, "-m", "escnas_web", "serve", "--demo", "--port", "0"],
            env=os.environ | {"ESCNAS_DATA_DIR": folder, "DATABASE_URL": ""},
            stdout=subprocess.PIPE,
        ) as server:
            try:
                assert server.stdout is not None
                if not server.stdout.readline():
                    sys.exit("The site did not start.")
                print(f"The site is up after {time.monotonic() - started:.1f} s")
                with contextlib.closing(sqlite3.connect(f"{folder}/escnas.sqlite3")) as database:
                    query = "SELECT count(heard_at) FROM devices_sensor"
                    while database.execute(query).fetchone()[0] < SENSORS:
                        if server.poll() is not None or time.monotonic() - started > 300:
                            sys.exit("The demo did not start.")
                        time.sleep(0.2)
                print(f"The map moves after {time.monotonic() - started:.1f} s (target: 180)")
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
