"""uvicorn, made to stop in good order whatever its connections are in the middle of."""

import asyncio
import socket
from typing import Any

import uvicorn
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.protocol import State

HANG_UP_SECONDS = 2  # for requests to finish and peers to say goodbye
CANCEL_SECONDS = 4  # for whatever runs on without its connection


class WebSocket(WebSocketsSansIOProtocol):
    def shutdown(self) -> None:
        # uvicorn raises for one that is opening or closing, which would cut the whole stop short.
        if self.conn.state is State.OPEN:
            super().shutdown()
        else:
            self.transport.abort()


class Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        hanging_up = asyncio.get_running_loop().call_later(HANG_UP_SECONDS, self._hang_up)
        await super().shutdown(sockets)
        hanging_up.cancel()

    def _hang_up(self) -> None:
        """Each task then ends as it does when its peer leaves, so it need not be cancelled."""
        connection: Any
        for connection in list(self.server_state.connections):
            connection.transport.abort()
