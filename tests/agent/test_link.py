"""Reaching the server, with a proxy in front of it that answers in its place."""

import asyncio
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from unittest.mock import Mock

import pytest

from sensors_agent import link
from sensors_agent.enrolment import Identity, checked_address
from sensors_agent.errors import InputError


class Proxy(HTTPServer):
    status, body, missing_bytes = 502, b"", 0

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Answer)
        self.identity = Identity(f"http://127.0.0.1:{self.server_port}", "token", "code")
        self.requests = 0


class Answer(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        proxy = self.server
        proxy.requests += 1
        self.send_response(proxy.status)
        self.send_header("Location", f"wss://127.0.0.1:{proxy.server_port}/")
        self.send_header("X-Request-Id", str(proxy.requests))
        self.send_header("Content-Length", str(len(proxy.body) + proxy.missing_bytes))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(proxy.body)


@pytest.fixture
def proxy():
    with Proxy() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(("status", "cause"), [(502, "HTTP 502"), (308, "wss://")])
def test_the_link_keeps_trying_and_logs_an_outage_once(proxy, status, cause, monkeypatch, caplog):
    proxy.status = status
    jitter = Mock(side_effect=[0, 0, 0, asyncio.CancelledError])  # stopped at its fourth rest
    monkeypatch.setattr(link.random, "uniform", jitter)
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(link.Link(proxy.identity, *[None] * 4).stay_connected())
    [line] = caplog.messages
    assert (cause in line, proxy.requests) == (True, 4)


@pytest.mark.parametrize(
    ("status", "missing_bytes"), [(408, 0), (429, 0), (503, 0), (200, 9), (404, 9)]
)
def test_a_busy_server_or_a_broken_answer_is_worth_a_retry(proxy, status, missing_bytes):
    proxy.status, proxy.body, proxy.missing_bytes = status, b"{}", missing_bytes
    with pytest.raises(OSError, match=f"{status}|cut short|IncompleteRead"):
        proxy.identity.request("/bundle")


@pytest.mark.parametrize(
    ("body", "reason"), [(b'{"detail": "Gone."}', "Gone."), (b"<html>", "answered 404 Not Found")]
)
def test_a_refusal_gives_its_reason(proxy, body, reason):
    proxy.status, proxy.body = 404, body
    with pytest.raises(InputError, match=reason):
        proxy.identity.request("/bundle")


@pytest.mark.parametrize("address", ["host:8000", "http://host:0", "https://host..example:8000"])
def test_a_mistyped_address_is_refused(address):
    with pytest.raises(InputError, match="must look like"):
        checked_address(address)
