"""The socket of a browser that shows the map: everything at first, and then what changes."""

import asyncio
import contextlib
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib import auth
from django.contrib.sessions.backends.db import SessionStore
from django.db import Error
from django.http import HttpRequest
from django.http.cookie import parse_cookie

from devices.database import in_database
from devices.live.hub import Hub
from devices.live.sockets import Socket

CLOSE_SIGNED_OUT = 4403
SIGN_IN_CHECK_SECONDS = 5


class MapSocket(Socket):
    def __init__(self, hub: Hub, *asgi: Any) -> None:
        super().__init__(*asgi)
        self._hub = hub

    async def converse(self) -> None:
        # Browsers attach cookies to sockets that other sites open, even on another port here.
        origin = self.header("origin")
        same_site = urlsplit(origin).netloc == self.header("host") or origin == settings.PUBLIC_URL
        if not (origin and same_site):
            return await self.close()
        await self.accept()
        if not await self._check_sign_in():
            return None
        self._hub.viewers += 1
        try:
            self.beside(self._send_updates)
            self.beside(self._keep_checking)
            await self.receive()  # a map has nothing to say, so this waits for its end
        finally:
            self._hub.viewers -= 1
        return await self.close()

    async def _send_updates(self) -> None:
        version = None
        while not self.is_closed:
            version, update = await self._hub.next_update(version)
            await self.send(update)

    async def _keep_checking(self) -> None:
        """So that signing out also ends an open map."""
        while True:
            await asyncio.sleep(SIGN_IN_CHECK_SECONDS)
            with contextlib.suppress(Error):  # it asks again when the database is back
                await self._check_sign_in()

    async def _check_sign_in(self) -> bool:
        if not (await in_database(user_of, self.header("cookie"))).is_authenticated:
            await self.close(CLOSE_SIGNED_OUT, "Sign in first.")
        return not self.is_closed


def user_of(cookies: str) -> Any:
    request = HttpRequest()
    request.session = SessionStore(parse_cookie(cookies).get(settings.SESSION_COOKIE_NAME))
    return auth.get_user(request)
