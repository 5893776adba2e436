import asyncio
import contextlib
import gc
import resource
import signal
import socket
from typing import Any

import uvicorn
from django.conf import settings
from django.core.management.base import CommandError, CommandParser
from filelock import FileLock, Timeout

from devices import address
from devices.models import Sensor
from escnas_web import stopping
from escnas_web.children import Child
from escnas_web.demo.contents import demo_exists
from escnas_web.demo.running import add_demo_sensors
from escnas_web.team.signing_in import administrator, sign_in_link
from nas.datasets.models import Dataset
from nas.registry.signing import public_key
from nas.support.commands import PlainCommand
from sensors_agent.errors import InputError
from sensors_agent.protocol import MAX_MESSAGE_BYTES


class Command(PlainCommand):
    help = "Run the site and its workers, until Ctrl-C."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--host",
            default=address.DEFAULT_HOST,
            help="0.0.0.0 lets other machines in, over TLS (default: %(default)s)",
        )
        parser.add_argument("--port", type=int, default=address.DEFAULT_PORT)
        parser.add_argument(
            "--no-workers", action="store_true", help="only the site, as one of several processes"
        )
        parser.add_argument("--demo", action="store_true", help="add a synthetic city")
        parser.add_argument(
            "--demo-if-new", action="store_true", help="--demo, on the first start with no data"
        )

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            public_key()  # refuses the wrong secret now, and not at the first rollout
        except InputError as error:
            raise CommandError(error) from error
        is_new = not (address.has_served() or Dataset.objects.exists() or Sensor.objects.exists())
        demo = options["demo"] or (options["demo_if_new"] and is_new)
        try:
            with FileLock(settings.DATA_DIR / ".serve.lock", timeout=0):
                self._serve(options["host"], options["port"], demo, options["no_workers"])
        except Timeout:
            raise CommandError(f"Another server is using {settings.DATA_DIR}.") from None

    def _serve(self, host: str, port: int, demo: bool, no_workers: bool) -> None:
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            listener = socket.create_server((host, port), family=family, backlog=4096)
        except (OSError, OverflowError) as error:
            raise CommandError(
                f"Cannot listen on {host}:{port} ({error}). "
                "Choose another port: --port 8001, or make run PORT=8001."
            ) from error
        port = listener.getsockname()[1]
        uses_tls = not address.is_loopback(host) and not settings.PUBLIC_URL
        everywhere = host in ("0.0.0.0", "::", "")
        name = f"[{host}]" if ":" in host else host
        local_name = ("[::1]" if ":" in host else "127.0.0.1") if everywhere else name
        scheme = "https" if uses_tls else "http"
        address.remember_address(
            f"{scheme}://{socket.gethostname() if everywhere else name}:{port}"
        )
        # Under TLS it is the certificate that names the server, whichever address reaches it.
        settings.ALLOWED_HOSTS = ["*"] if uses_tls else [*settings.ALLOWED_HOSTS, local_name]
        if uses_tls:
            settings.SESSION_COOKIE_SECURE = settings.CSRF_COOKIE_SECURE = True
        config = uvicorn.Config(
            "escnas_web.asgi:application",
            lifespan="on",
            log_config=None,
            access_log=False,
            ssl_certfile=address.tls_file() if uses_tls else None,
            ws=stopping.WebSocket,
            ws_max_size=MAX_MESSAGE_BYTES,
            ws_per_message_deflate=False,  # it would hold hundreds of KiB for every sensor
            timeout_graceful_shutdown=stopping.CANCEL_SECONDS,
        )
        config.load()
        commands = [] if no_workers else [("worker", "training"), ("worker", "short")]
        if demo:
            try:
                add_demo_sensors()  # now, so that the sign-in link already leads to the map
            except InputError as error:
                raise CommandError(f"Cannot add the demo. {error}") from error
        if demo_exists() and not no_workers:
            commands.append(("run_demo", f"{scheme}://{local_name}:{port}"))
        if no_workers:  # its output goes to a log that others may read, so it prints no link
            self.stdout.write(f"ESC-NAS is running at {address.server_address()}/")
        else:
            self._announce(uses_tls)

        _make_room_for_sockets()
        server = stopping.Server(config)
        # Also outside uvicorn's own run, which ends by raising the signal again.
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, server.handle_exit)
        with contextlib.ExitStack() as stack:
            children = []
            for command in commands:
                children.append(Child(*command))
                stack.callback(children[-1].stop)
            with asyncio.Runner(loop_factory=config.get_loop_factory()) as runner:
                runner.run(_serve_and_watch(server, listener, children))

    def _announce(self, uses_tls: bool) -> None:
        lines = [
            f"ESC-NAS is running at {address.server_address()}/",
            f"Sign in with this link, which works once: {sign_in_link(administrator())}",
            f"Data is in {settings.DATA_DIR}. Ctrl-C stops everything.",
        ]
        if uses_tls:
            lines.append("Browsers will warn once about its own certificate. Sensors pin it.")
        self.stdout.write("\n".join(lines))
        self.stdout.flush()


def _make_room_for_sockets() -> None:
    # The usual limit of 1,024 open files would be the limit on sensors.
    allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with contextlib.suppress(ValueError):  # macOS allows less than it says
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, allowed))
    # Each full collection walks every socket's objects, and pauses them all meanwhile.
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)


async def _serve_and_watch(
    server: uvicorn.Server, listener: socket.socket, children: list[Child]
) -> None:
    serving = asyncio.create_task(server.serve([listener]))
    while not (await asyncio.wait([serving], timeout=1))[0]:
        for child in children:
            child.restart_if_crashed()
    await serving
