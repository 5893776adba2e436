"""Real PostgreSQL, Redis and S3 servers on loopback, in folders that are thrown away.

Run as a module, it runs a command with ESCNAS_TEST_DATABASE_URL set to such a PostgreSQL.
"""

import contextlib
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import httpx
import psutil

from benchmarks._processes import Site, free_port, wait_for

_SEARCHED = [os.environ["PATH"], *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]


def program(name: str) -> str | None:
    return shutil.which(name, path=os.pathsep.join(_SEARCHED))


class Service:
    def __init__(self) -> None:
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="escnas-service-")), free_port()
        self._options: dict[str, Any] = {
            "cwd": self.folder,
            "stdout": subprocess.DEVNULL,
            "stderr": subprocess.DEVNULL,
        }

    def command(self) -> list[object]:
        raise NotImplementedError

    def is_ready(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def start(self) -> None:
        self._process = subprocess.Popen(list(map(str, self.command())), **self._options)
        wait_for(self.is_ready)

    def kill(self) -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            parent = psutil.Process(self._process.pid)
            parent.suspend()  # so that it starts no more
            family = [*parent.children(recursive=True), parent]
            for process in family:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
        self._process.wait()

    def __enter__(self) -> Any:
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._process.send_signal(signal.SIGINT)  # on SIGTERM, PostgreSQL waits for its clients
        self._process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)


class Postgres(Service):
    def __init__(self) -> None:
        super().__init__()
        if os.geteuid() == 0:  # which it refuses to run as
            self._options["user"] = "postgres"
            shutil.chown(self.folder, "postgres")
        self.url = f"postgres://escnas@127.0.0.1:{self.port}/postgres"
        setup = [
            str(program("initdb")),
            "--no-sync",
            "-U",
            "escnas",
            "-E",
            "UTF8",
            "--locale=C.UTF-8",
            "data",
        ]
        subprocess.run(setup, check=True, **self._options)

    def command(self) -> list[object]:
        return [program("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", self.port, "-k", ""]

    def is_ready(self) -> bool:
        asking = [str(program("pg_isready")), "-h", "127.0.0.1", "-p", str(self.port)]
        return subprocess.run(asking, **self._options).returncode == 0


class Redis(Service):
    def command(self) -> list[object]:
        return [program("redis-server"), "--bind", "127.0.0.1", "--port", self.port, "--save", ""]


class S3(Service):
    def __init__(self) -> None:
        super().__init__()
        secret = secrets.token_hex(16)
        self._options["env"] = os.environ | {
            "MINIO_ROOT_USER": "escnas", "MINIO_ROOT_PASSWORD": secret, "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off", "HOME": str(self.folder),
        }  # fmt: skip
        self.environment = {
            "ESCNAS_S3_BUCKET": "escnas",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": "escnas",
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        (self.folder / "data/escnas").mkdir(parents=True)  # a folder there is a bucket

    def command(self) -> list[object]:
        return [program("minio"), "server", "data", "--address", f"127.0.0.1:{self.port}"]

    def is_ready(self) -> bool:
        address = f"{self.environment['AWS_ENDPOINT_URL']}/minio/health/cluster"
        return super().is_ready() and httpx.get(address).is_success


class Cluster(contextlib.ExitStack):
    """Its machines have nothing in common but the three services and a secret."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder, self._secret = folder, secrets.token_hex(32)
        self.postgres, self.redis, self.s3 = (
            self.enter_context(kind()) for kind in (Postgres, Redis, S3)
        )

    def machine(self, name: str) -> Site:
        (self._folder / name).mkdir()
        site = self.enter_context(contextlib.closing(Site(self._folder / name, self.postgres.url)))
        site.environment |= self.s3.environment | {
            "REDIS_URL": f"redis://127.0.0.1:{self.redis.port}",
            "ESCNAS_SECRET_KEY": self._secret,
            "OMP_NUM_THREADS": "1",
        }
        return site


if __name__ == "__main__":
    with Postgres() as postgres:
        environment = os.environ | {"ESCNAS_TEST_DATABASE_URL": postgres.url}
        sys.exit(subprocess.run(sys.argv[1:], env=environment).returncode)
