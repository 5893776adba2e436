"""A real installation: the server, its workers and agents, as separate processes on loopback."""

import contextlib
import json
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import httpx
import psycopg

BIN = Path(sys.executable).parent

# Whatever could lead a throwaway installation to a real one's services.
ELSEWHERE = ("REDIS_URL", "ESCNAS_S3_BUCKET", "ESCNAS_PUBLIC_URL", "ESCNAS_TILE_URL")


def wait_for[Found](
    condition: Callable[[], Found], seconds: float = 60, pause: float = 0.1
) -> Found:
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(pause)
    return result


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


class Site:
    server: subprocess.Popen[bytes]
    agent_program: tuple[str, ...] = ("escnas-agent",)

    def __init__(self, folder: Path, database_url: str = "") -> None:
        self.folder = folder
        self.data = folder / "data"
        self.environment = os.environ | {
            "ESCNAS_DATA_DIR": str(self.data),
            "DATABASE_URL": database_url,  # never the one that the user works with
            **dict.fromkeys(ELSEWHERE, ""),
            "HOME": str(folder),
        }
        self.processes: list[subprocess.Popen[bytes]] = []
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._token = ""

    def start(self, program: str, *arguments: object, log: str) -> subprocess.Popen[bytes]:
        with (self.folder / log).open("ab") as output:
            process = subprocess.Popen(
                [BIN / program, *map(str, arguments)],
                env=self.environment, cwd=self.folder, stdout=output, stderr=output,
            )  # fmt: skip
        self.processes.append(process)
        return process

    def log(self, name: str = "server.log") -> str:
        return (self.folder / name).read_text()

    def serve(self, *arguments: str) -> None:
        self.server = self.start(
            "escnas", "serve", "--port", self.port, *arguments, log="server.log"
        )

        def answers() -> bool:
            assert self.server.poll() is None, self.log()
            try:
                return httpx.get(f"{self.url}/healthz", verify=False).status_code == 200
            except httpx.TransportError:
                return False

        wait_for(answers)

    def command(self, *arguments: object) -> Any:
        finished = subprocess.run(
            [BIN / "escnas", *map(str, arguments), "--json"],
            env=self.environment, input="", capture_output=True, text=True, timeout=600,
        )  # fmt: skip
        assert finished.stdout, finished.stderr
        result = json.loads(finished.stdout)
        assert bool(finished.returncode) == bool(result.get("error")), finished.stderr
        return result

    def api(self, path: str, body: object = None, method: str | None = None) -> Any:
        self._token = self._token or self.command("api_token")["token"]
        response = httpx.request(
            method or ("GET" if body is None else "POST"),
            f"{self.url}/api/v1/{path}",
            json=body,
            headers={"Authorization": f"Token {self._token}"},
            verify=False,
            timeout=30,
        )
        assert response.is_success, response.text
        return response.content and response.json()

    def query(self, sql: str) -> list[Any]:
        url = self.environment["DATABASE_URL"]
        opened = psycopg.connect(url) if url else sqlite3.connect(self.data / "escnas.sqlite3")
        with contextlib.closing(opened):
            return list(opened.execute(sql))

    def finished(self, path: str) -> Any:
        wait_for(lambda: self.api(path)["state"] not in ("queued", "running", "pending"), 180)
        return self.api(path)

    def train(self, sounds: Path, count: int, **settings: object) -> list[str]:
        """Imports the sounds as "street", and returns the names of that many models."""
        dataset = self.api("datasets/", {"name": "street", "path": str(sounds)})
        self.finished(f"datasets/{dataset['id']}/")
        runs = [
            self.api("searches/train/", {"dataset": "street", "seed": seed, **settings})
            for seed in range(count)
        ]
        return [self.finished(f"searches/{run['id']}/")["model"] for run in runs]

    def add_sensor(self, name: str, **fields: object) -> Any:
        return self.api("sensors/", {"name": name, "latitude": 52.37, "longitude": 4.89, **fields})

    def agent(self, name: str, code: str, source: Path, *more: object) -> subprocess.Popen[bytes]:
        options = ["--server", self.url, "--enrol", code, "--state", name, "--source", source]
        return self.start(
            self.agent_program[0], *self.agent_program[1:], *options, *more, log=f"{name}.log"
        )

    def readings(self, sensor: str, limit: int = 1000) -> Any:
        return self.api(f"readings/?sensor={sensor}&limit={limit}")["results"]

    def close(self) -> None:
        for process in self.processes:
            process.send_signal(signal.SIGTERM)
        for process in self.processes:
            try:
                process.wait(20)
            finally:
                process.kill()


@contextlib.contextmanager
def running_site(database_url: str = "") -> Iterator[Site]:
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(Site(Path(folder), database_url)) as site,
    ):
        site.serve()
        yield site
