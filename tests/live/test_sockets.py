import json
import secrets

import httpx
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from sensors_agent import protocol

HELLO = json.dumps(
    {"type": "hello", "protocol": 1, "agent": "0", "hardware": "test", "model": None}
)


def open_socket(site, path, **headers):
    return connect(site.url.replace("http", "ws") + path, additional_headers=headers)


def credential(site, name):
    token = secrets.token_urlsafe(32)
    site.api("enrol/", {"code": site.add_sensor(name)["enrol_code"], "token": token})
    return {"Authorization": f"Sensor {token}"}


def answer(socket, frame):
    socket.send(frame)
    return json.loads(socket.recv(10))


def close_code(socket):
    def read_on():
        for _ in range(20):  # updates may still be on their way
            socket.recv(15)

    with pytest.raises(ConnectionClosed) as closed:
        read_on()
    return closed.value.rcvd.code


def test_malformed_messages_are_refused_and_the_socket_carries_on(site):
    reading = {"boot": 1, "seq": 0, "time": 1e9, "model": 1, "scores": "AAD/", "level_db": -30}
    good = json.dumps({"type": "readings", "id": 5, "readings": [reading]})
    with open_socket(site, "/ws/sensor/", **credential(site, "raw")) as socket:
        assert "hello first" in answer(socket, good)["reason"]
        socket.send(HELLO)
        for frame, cause in [
            ("{", "Malformed"),
            (b"\xff\x00", "Malformed"),
            (good.replace("-30", '"loud"'), "level_db"),
            ('{"type": "report", "delivery": 77, "state": "done"}', "not one of this sensor's"),
        ]:
            assert cause in answer(socket, frame)["reason"]
        assert answer(socket, good) == answer(socket, good) == {"type": "ack", "id": 5}
        assert [row["label"] for row in site.readings("raw")] == ["siren"]
        socket.send("x" * (protocol.MAX_MESSAGE_BYTES + 1))
        with pytest.raises(ConnectionClosed):
            socket.recv(10)


def test_sensor_sockets_are_closed_with_a_reason(site):
    with open_socket(site, "/ws/sensor/", Authorization="Sensor guess") as stranger:
        assert close_code(stranger) == protocol.CLOSE_UNKNOWN_SENSOR
    headers = credential(site, "twin")
    with open_socket(site, "/ws/sensor/", **headers) as future:
        future.send(HELLO.replace('"protocol": 1', '"protocol": 2'))
        assert close_code(future) == protocol.CLOSE_OTHER_VERSION
    with (
        open_socket(site, "/ws/sensor/", **headers) as old,
        open_socket(site, "/ws/sensor/", **headers) as new,
    ):
        old.send(HELLO)
        assert "only once" in answer(old, HELLO)["reason"]
        new.send(HELLO)
        assert close_code(old) == protocol.CLOSE_REPLACED


def test_the_map_socket_needs_a_sign_in_from_this_site(site):
    with open_socket(site, "/ws/map/", Origin=site.url) as stranger:
        assert close_code(stranger) == 4403
    with httpx.Client(base_url=site.url, follow_redirects=True) as browser:
        browser.get(site.command("sign_in_link")["link"])
        cookie = "; ".join(f"{name}={value}" for name, value in browser.cookies.items())
        with pytest.raises(InvalidStatus, match="403"):
            open_socket(site, "/ws/map/", Origin="http://127.0.0.1:1", Cookie=cookie)
        with open_socket(site, "/ws/map/", Origin=site.url, Cookie=cookie) as viewer:
            assert json.loads(viewer.recv(10))["complete"]
            browser.post("/sign-out/", headers={"X-CSRFToken": browser.cookies["csrftoken"]})
            assert close_code(viewer) == 4403
