import asyncio
import contextlib
import os
from typing import Any

from django.core.asgi import get_asgi_application
from django.db import Error

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "escnas_web.settings")
site = get_asgi_application()

# Their models need the apps to be loaded.
from devices.database import in_database  # noqa: E402
from devices.live.map_socket import MapSocket  # noqa: E402
from devices.live.sensor_socket import SensorSocket  # noqa: E402
from devices.live.services import Services  # noqa: E402
from escnas_web.uploads import serve_within_limits  # noqa: E402
from nas.support import presence  # noqa: E402
from sensors_agent.protocol import SOCKET_PATH  # noqa: E402

services = Services()


async def application(scope: Any, receive: Any, send: Any) -> None:
    if scope["type"] == "http":
        await serve_within_limits(site, scope, receive, send)
    elif scope["type"] == "lifespan":
        await _run_the_chores(receive, send)
    elif scope["path"] == SOCKET_PATH:
        await SensorSocket(services, scope, receive, send).run()
    elif scope["path"] == "/ws/map/":
        await MapSocket(services.hub, scope, receive, send).run()
    else:
        await send({"type": "websocket.close"})


async def _run_the_chores(receive: Any, send: Any) -> None:
    await receive()
    chores = asyncio.create_task(services.run())
    await send({"type": "lifespan.startup.complete"})
    await receive()
    chores.cancel()
    with contextlib.suppress(Error):
        await in_database(presence.withdraw)
    await send({"type": "lifespan.shutdown.complete"})
