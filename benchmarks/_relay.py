"""The link between one agent and the server. It sees what passes, and can break it."""

import contextlib
import socket
import threading
from collections.abc import Callable, Iterator

from websockets.frames import Frame, Opcode
from websockets.protocol import Protocol, Side

from sensors_agent import protocol

Spoil = Callable[[bytes], bytes]


class Relay:
    def __init__(self, server_port: int) -> None:
        self._server_port = server_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self._open: set[socket.socket] = set()
        self._is_cut = False
        self.acknowledged: set[protocol.Reading] = set()
        self.hellos: list[protocol.Hello] = []
        # Called before the bytes that mark a phase are passed on.
        self.on_phase: Callable[[str], None] = lambda phase: None
        self.spoil_next_download: Spoil | None = None
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self) -> None:
        self._is_cut = True
        for end in list(self._open):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def mend(self) -> None:
        self._is_cut = False

    def _accept(self) -> None:
        while True:
            threading.Thread(
                target=self._carry, args=self._listener.accept()[:1], daemon=True
            ).start()

    def _carry(self, agent: socket.socket) -> None:
        with (
            contextlib.suppress(OSError),
            agent,
            socket.create_connection(("127.0.0.1", self._server_port)) as server,
        ):
            self._open |= {agent, server}
            try:
                if self._is_cut:
                    return
                server.sendall(request := agent.recv(2**16))
                if protocol.SOCKET_PATH.encode() in request:
                    self._carry_socket(agent, server)
                else:
                    self._carry_download(agent, server)
            finally:
                self._open -= {agent, server}

    def _carry_download(self, agent: socket.socket, server: socket.socket) -> None:
        head, gap, body = b"".join(iter(lambda: server.recv(2**16), b"")).partition(b"\r\n\r\n")
        agent.sendall(head + gap + body[: len(body) // 2])
        self.on_phase("downloading")
        spoil, self.spoil_next_download = self.spoil_next_download, None
        agent.sendall((spoil or bytes)(body[len(body) // 2 :]))
        agent.shutdown(socket.SHUT_WR)
        self.on_phase("switching")

    def _carry_socket(self, agent: socket.socket, server: socket.socket) -> None:
        unanswered: dict[int, list[protocol.Reading]] = {}

        def upwards() -> None:
            for frame in _passing(agent, server, Side.SERVER):
                match message := protocol.decode(frame, protocol.from_sensor):
                    case protocol.Hello():
                        self.hellos.append(message)
                    case protocol.Readings():
                        unanswered[message.id] = message.readings
                    case protocol.Report(state="done"):
                        self.on_phase("reporting")

        agent.sendall(server.recv(2**16))  # the handshake: no message comes before the hello
        threading.Thread(target=upwards, daemon=True).start()
        for frame in _passing(server, agent, Side.CLIENT):
            match message := protocol.decode(frame, protocol.from_server):
                case protocol.Ack():
                    self.acknowledged.update(unanswered.pop(message.id))
                case protocol.Assign():
                    self.on_phase("assigning")


def _passing(source: socket.socket, sink: socket.socket, reader: Side) -> Iterator[bytes]:
    """Each text message, just before it is passed on."""
    parser = Protocol(reader)
    with contextlib.suppress(OSError):
        while received := source.recv(2**16):
            parser.receive_data(received)
            for frame in parser.events_received():
                if isinstance(frame, Frame) and frame.opcode is Opcode.TEXT:
                    yield bytes(frame.data)
            sink.sendall(received)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
