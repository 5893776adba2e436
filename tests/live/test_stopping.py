"""The server stops in good order, whatever its connections are in the middle of."""

import contextlib
import socket
import sqlite3
import ssl
import time

import psycopg
import pytest
from websockets.client import ClientProtocol
from websockets.uri import parse_uri

from sensors_agent.protocol import MAX_MESSAGES_PER_SECOND
from tests.live.test_sockets import HELLO, credential

SERVICE_RESTART = 1012


class Peer:
    """A connection that does only what it is told, so it never ends TLS by itself."""

    def __init__(self, site):
        trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        trusting.check_hostname, trusting.verify_mode = False, ssl.CERT_NONE
        self.wire = trusting.wrap_socket(socket.create_connection(("127.0.0.1", site.port), 10))
        self.protocol = ClientProtocol(parse_uri(f"wss://127.0.0.1:{site.port}/ws/sensor/"))

    def flush(self):
        self.wire.sendall(b"".join(self.protocol.data_to_send()))

    def hear(self):
        self.protocol.receive_data(self.wire.recv(65536))
        return self.protocol.events_received()

    def knock(self, headers):
        request = self.protocol.connect()
        request.headers.update(headers)
        self.protocol.send_request(request)
        self.flush()

    def greet(self, headers):
        self.knock(headers)
        assert self.hear()[0].status_code == 101
        for _ in range(2):  # the second is refused, which shows that the first was stored
            self.protocol.send_text(HELLO.encode())
        self.flush()
        assert b"only once" in self.hear()[0].data


@contextlib.contextmanager
def sensors_locked(site):
    url = site.environment["DATABASE_URL"]
    database = psycopg.connect(url) if url else sqlite3.connect(site.data / "escnas.sqlite3")
    with contextlib.closing(database):
        database.execute("LOCK TABLE devices_sensor" if url else "BEGIN IMMEDIATE")
        yield


@contextlib.contextmanager
def says_goodbye(site, peer):
    peer.greet(credential(site, "leaving"))
    peer.protocol.send_close(1000)
    peer.flush()
    peer.hear()
    yield


@contextlib.contextmanager
def awaits_its_handshake(site, peer):
    headers = credential(site, "arriving")
    with sensors_locked(site):
        peer.knock(headers)
        time.sleep(0.3)
        yield
        peer.wire.recv(1)  # the stop has reached it


@contextlib.contextmanager
def uploads(site, peer):
    peer.wire.sendall(
        b"POST /sign-in/ HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 9\r\n\r\nhalf"
    )
    time.sleep(0.3)
    yield


@contextlib.contextmanager
def is_silent(site, peer):
    peer.greet(credential(site, "silent"))
    yield


@pytest.fixture
def site(installation):
    installation.url = installation.url.replace("http", "https")
    installation.serve("--host", "0.0.0.0", "--no-workers")
    return installation


@pytest.mark.parametrize("meanwhile", [says_goodbye, awaits_its_handshake, uploads, is_silent])
def test_a_stop_is_quiet_and_complete(site, meanwhile):
    bystander, peer = Peer(site), Peer(site)
    before_tls = socket.create_connection(("127.0.0.1", site.port))
    with bystander.wire, peer.wire, before_tls:
        bystander.greet(credential(site, "bystander"))
        with meanwhile(site, peer):
            site.server.terminate()
        assert site.server.wait(20) == 0
        bystander.hear()
    assert bystander.protocol.close_rcvd.code == SERVICE_RESTART
    assert "ERROR" not in site.log()
    assert site.query("SELECT name FROM devices_sensor WHERE connection <> ''") == []
    assert site.query("SELECT * FROM support_process") == []


def test_work_that_outlasts_its_connection_is_cancelled(site):
    peer = Peer(site)
    with peer.wire:
        peer.greet(credential(site, "flooding"))
        for _ in range(12 * MAX_MESSAGES_PER_SECOND):  # in one TLS record, so all are read at once
            peer.protocol.send_text(b'{"type":"heartbeat"}')
        peer.flush()
        time.sleep(0.3)
        site.server.terminate()
        assert site.server.wait(20) == 0
    assert "Cancel 1 running task" in site.log()
    assert site.query("SELECT * FROM support_process") == []
