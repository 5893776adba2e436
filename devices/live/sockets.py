"""A websocket as plain ASGI. A Channels consumer hops to a thread for every message."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from nas.support.outages import is_outage

SERVER_ERROR, TRY_AGAIN_LATER = 1011, 1013


class Socket:
    def __init__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        self._headers = dict(scope["headers"])
        self._receive, self._send = receive, send
        self._beside: list[asyncio.Task[None]] = []
        self.is_closed = False

    async def run(self) -> None:
        await self._receive()
        try:
            await self._attempt(self.converse)
        finally:
            for task in self._beside:
                task.cancel()

    async def converse(self) -> None:
        raise NotImplementedError

    def header(self, name: str) -> str:
        return str(self._headers.get(name.encode(), b"").decode("latin-1"))

    def beside(self, job: Callable[[], Awaitable[None]]) -> None:
        """Run this for as long as the socket is open."""
        self._beside.append(asyncio.create_task(self._attempt(job)))

    async def _attempt(self, job: Callable[[], Awaitable[None]]) -> None:
        """If it fails, the socket closes, so that the other end connects again."""
        try:
            await job()
        except ConnectionError:
            pass
        except Exception as error:
            if not is_outage(error):
                await self.close(SERVER_ERROR)
                raise
            await self.close(TRY_AGAIN_LATER, "The database is away.")

    async def accept(self) -> None:
        await self._emit({"type": "websocket.accept"})

    async def receive(self) -> str | bytes:
        """Raises ConnectionError once it has closed."""
        event = await self._receive()
        if event["type"] != "websocket.receive" or self.is_closed:
            raise ConnectionError
        return event.get("text") or event.get("bytes") or b""

    async def send(self, text: str) -> None:
        await self._emit({"type": "websocket.send", "text": text})

    async def close(self, code: int = 1000, reason: str = "") -> None:
        await self._emit({"type": "websocket.close", "code": code, "reason": reason})
        self.is_closed = True

    async def _emit(self, event: dict[str, Any]) -> None:
        if not self.is_closed:
            try:
                await self._send(event)
            except OSError, RuntimeError:
                # The other end has gone, which `receive` is about to say.
                self.is_closed = True
