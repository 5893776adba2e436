"""The map, reports and alerts in Chromium, with a real agent."""

import json
import re
import struct
import time
import zlib
from datetime import datetime
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from sensors_agent import protocol
from tests.live.conftest import site_with_models
from tests.live.processes import wait_for
from tests.live.test_browser import MARKUP
from tests.live.test_sockets import HELLO, answer, credential, open_socket

# Its own, because a map shows the sensors of every other test too.
site = pytest.fixture(site_with_models, scope="module", name="site")


def grey_png():
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 2, 1, 8, 0, 0, 0, 0))
    return (
        b"\x89PNG\r\n\x1a\n"
        + header
        + chunk(b"IDAT", zlib.compress(b"\0\x80\x80"))
        + chunk(b"IEND", b"")
    )


def test_from_a_siren_to_an_alert_the_map_and_a_report(site, page, sound_folder, receiver):
    site.add_sensor("far", latitude=52.38, groups=["north"])
    site.agent("loud", site.add_sensor(MARKUP)["enrol_code"], sound_folder / "siren")
    site.command("calibrate", MARKUP, "--sensitivity", -26)
    page.goto(site.command("sign_in_link")["link"])

    page.get_by_role("link", name="Alerts").click()
    page.get_by_role("link", name="Add a destination").click()
    page.get_by_label("Name").fill("hook")
    page.get_by_label("Apprise address").fill(receiver.url)
    page.get_by_role("button", name="Add").click()
    page.get_by_role("link", name="Add a rule").click()
    page.get_by_label("Name").fill("Sirens")
    page.get_by_label("Class").select_option("siren")
    page.get_by_label("For this many seconds").fill("5")
    page.get_by_label("hook").check()
    page.get_by_role("button", name="Add").click()
    site.command("rollout", "street-v1", "--sensor", MARKUP, "--wait")
    page.get_by_role("button", name="Acknowledge").click()
    expect(page.locator("#alerts")).to_contain_text("acknowledged by admin")
    assert f"Sirens: {MARKUP} has heard siren" in wait_for(lambda: receiver.messages)[0]["message"]

    # Zoomed out they are one cluster, which opens on a click.
    page.goto(f"{site.url}/map/?lat=52.375&lon=4.89&zoom=5")
    page.locator(".cluster").click()
    markers = page.locator(".marker")
    expect(markers).to_have_count(2)
    page.locator("#legend").get_by_role("button", name="siren").click()
    expect(markers).to_have_text(["siren"])
    page.get_by_label("Layer").select_option("level")
    expect(page.locator(".marker:not(.idle)")).to_have_text(re.compile(r"^\d+ dB\(A\)$"))
    page.get_by_label("Group").select_option("north")
    page.reload()  # the view is in the address
    expect(markers).to_have_text(["not enrolled"])
    page.get_by_label("Group").select_option("")
    page.get_by_label("Layer").select_option("share")
    page.get_by_label("Class").select_option("siren")
    expect(page.locator(".marker:not(.idle)")).to_have_text("100%")

    page.get_by_label("Layer").select_option("")
    page.get_by_text("Replay the past").click()
    page.get_by_role("button", name="Last day").click()
    expect(markers).to_have_text(["no readings"] * 2)
    slider = page.get_by_label("Time", exact=True)
    first = datetime.fromisoformat(page.get_by_label("From").input_value() + "Z").timestamp()
    heard = datetime.fromisoformat(site.readings(quote(MARKUP))[-1]["time"]).timestamp()
    slider.fill(str(int(heard // 900 - first // 900)))
    expect(page.locator(".marker:not(.idle)")).to_have_text("siren")
    page.get_by_role("button", name="Back to live").click()

    page.locator(".marker:not(.idle)").click()
    expect(page.locator("#panel h1")).to_have_text(MARKUP)
    expect(page.locator("#timeline-chart")).to_contain_text("LAFmax")
    expect(page.locator("#week-chart .heatmaplayer image")).to_be_attached()
    expect(page.locator("#events")).to_contain_text("dB(A)")
    page.get_by_role("link", name="Other periods, and export").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="GeoJSON").first.click()
    assert (
        json.loads(download.value.path().read_text())["features"][0]["properties"]["label"]
        == "siren"
    )

    page.goto(f"{site.url}/map/plans/?latitude=52.37&longitude=4.89")
    page.get_by_label("Name").fill("Yard")
    page.get_by_label("Image").set_input_files(
        {"name": "a.png", "mimeType": "image/png", "buffer": grey_png()}
    )
    page.get_by_label("Width in metres").fill("400")
    page.get_by_role("button", name="Add the plan").click()
    page.get_by_role("link", name="Map", exact=True).click()
    expect(page.get_by_alt_text("Yard")).to_be_visible()
    size = page.get_by_alt_text("Yard").bounding_box()
    assert 1.9 < size["width"] / size["height"] < 2.1


def test_the_map_outlives_a_restart_of_the_server(site, page):
    page.goto(site.command("sign_in_link")["link"])
    page.goto(f"{site.url}/map/?lat=10&lon=10&zoom=15")
    expect(page.locator("#link")).to_have_text("live")
    page.evaluate("window.notReloaded = true")
    site.server.kill()
    expect(page.locator("#link")).to_have_text("reconnecting")
    site.serve()
    site.add_sensor("after", latitude=10, longitude=10)
    expect(page.locator(".marker")).to_have_text("not enrolled")
    assert page.evaluate("window.notReloaded")


def test_a_flooding_sensor_is_slowed_and_loses_nothing(site):
    def message(seq):
        reading = protocol.Reading(1, seq, 1e9 + seq, 1, b"\0\0\xff", -30)
        return protocol.encode(protocol.Readings(seq, [reading]))

    with (
        open_socket(site, "/ws/sensor/", **credential(site, "flood")) as flood,
        open_socket(site, "/ws/sensor/", **credential(site, "calm")) as calm,
    ):
        for socket in (flood, calm):
            socket.send(HELLO)
        started = time.monotonic()
        for seq in range(300):
            flood.send(message(seq))
        assert answer(calm, message(0))["type"] == "ack"
        assert len(site.readings("flood")) < 300, "the calm one did not wait for it"
        assert [json.loads(flood.recv(30))["id"] for _ in range(300)] == list(range(300))
        assert time.monotonic() - started > 300 / protocol.MAX_MESSAGES_PER_SECOND - 2.1
    assert len(site.readings("flood")) == 300
