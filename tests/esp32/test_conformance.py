"""What every agent must do, as a real process against a real server."""

import contextlib
import json
import shutil
import signal
import time

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from sensors_agent.esp32.virtual.build import library
from tests.live import conftest as live
from tests.live.processes import wait_for
from tests.live.test_agent import roll_out

PROGRAMS = {"python": ("escnas-agent",), "esp32": ("escnas-virtual-esp32",)}

page = live.page
server = pytest.fixture(live.site_with_models, scope="module", name="server")


@pytest.fixture(params=PROGRAMS)
def program(request, monkeypatch):
    monkeypatch.setattr(live.Installation, "agent_program", PROGRAMS[request.param])
    return request.param


@pytest.fixture
def site(server, program):
    """Each test gets it with no sensors."""
    server.environment["XDG_CACHE_HOME"] = str(library().parents[1])
    started = len(server.processes)
    yield server
    for process in server.processes[started:]:
        if "serve" not in process.args:
            process.kill()
            process.wait()
    for sensor in server.api("sensors/")["results"]:
        server.api(f"sensors/{sensor['id']}/", method="DELETE")
    for log in server.folder.glob("*.log"):
        if log.stem != "server":
            log.unlink()
            shutil.rmtree(log.with_suffix(""), ignore_errors=True)


@pytest.fixture
def installation(tmp_path, program):
    with contextlib.closing(live.Installation(tmp_path)) as fresh:
        fresh.environment["XDG_CACHE_HOME"] = str(library().parents[1])
        yield fresh


@pytest.fixture
def siren(sound_folder):
    return sound_folder / "siren"


def test_a_tampered_bundle_is_refused_and_a_good_one_switches_without_a_restart(site, siren):
    agent = site.agent("gate", site.add_sensor("gate")["enrol_code"], siren)
    assert roll_out(site, "street-v1", "gate")["state"] == "done"

    stored = site.data / "files/bundles/street-v2.bundle"
    genuine = stored.read_bytes()
    agent.send_signal(signal.SIGSTOP)  # so that it is altered after the server has looked at it
    rollout = site.command("rollout", "street-v2", "--sensor", "gate")
    stored.write_bytes(genuine[:5000] + bytes([genuine[5000] ^ 1]) + genuine[5001:])
    agent.send_signal(signal.SIGCONT)
    refused = site.finished(f"rollouts/{rollout['id']}/")
    stored.write_bytes(genuine)
    assert refused["state"] == "failed"
    assert "signature is wrong" in refused["reason"]
    count = len(site.readings("gate"))
    wait_for(lambda: len(site.readings("gate")) > count)
    assert site.readings("gate")[0]["model"] == "street-v1"

    assert roll_out(site, "street-v2", "gate")["state"] == "done"
    wait_for(lambda: site.readings("gate")[0]["model"] == "street-v2")
    readings = site.readings("gate")
    assert len({reading["boot"] for reading in readings}) == 1
    assert {reading["label"] for reading in readings} == {"siren"}


def test_the_hello_lists_the_supported_front_ends(site, siren):
    sensor = site.add_sensor("gate")
    site.agent("gate", sensor["enrol_code"], siren)
    wait_for(lambda: site.api(f"sensors/{sensor['id']}/")["status"] == "online")
    [(abilities,)] = site.query(
        f"SELECT CAST(abilities_data AS TEXT) FROM devices_sensor WHERE id = {sensor['id']}"
    )
    assert {"waveform", "log_mel", "kaldi_mel"} <= set(json.loads(abilities)["front_ends"])


def test_wrong_and_used_codes_stop_the_agent_with_the_reason(site, siren):
    invitation = site.add_sensor("park")
    first = site.agent("park", invitation["enrol_code"], siren)
    wait_for(lambda: site.api(f"sensors/{invitation['id']}/")["status"] == "online")
    for name, code, cause in [
        ("guess", "NOT-A-CODE", "code is wrong"),
        ("copy", invitation["enrol_code"], "already been used"),
        ("park", invitation["enrol_code"], "Another agent is using"),
    ]:
        assert site.agent(name, code, siren).wait(30) == 1
        assert cause in site.log(f"{name}.log")
    assert first.poll() is None

    site.api(f"sensors/{invitation['id']}/", method="DELETE")
    assert first.wait(30) == 1
    assert "no longer knows this sensor" in site.log("park.log")


def test_beyond_loopback_the_server_speaks_tls_and_the_code_pins_it(installation, siren):
    installation.serve()
    early = installation.add_sensor("early")
    enrolled_before_tls = installation.agent("early", early["enrol_code"], siren)
    wait_for(lambda: installation.api(f"sensors/{early['id']}/")["status"] == "online")
    for process in (enrolled_before_tls, installation.server):
        process.terminate()
        assert process.wait(20) == 0

    installation.url = installation.url.replace("http", "https")
    installation.serve("--host", "0.0.0.0")
    installation.agent("early", early["enrol_code"], siren)
    wait_for(lambda: installation.api(f"sensors/{early['id']}/")["status"] == "online")
    invitation = installation.add_sensor("roof")
    assert "--server https://" in invitation["command"]

    other_pin = invitation["enrol_code"].split("-")[0] + "-" + "A" * 24
    assert installation.agent("misled", other_pin, siren).wait(30) == 1
    assert "certificate verify failed" in installation.log("misled.log")

    installation.agent("roof", invitation["enrol_code"], siren)
    wait_for(lambda: installation.api(f"sensors/{invitation['id']}/")["status"] == "online")


def test_one_click_puts_it_on_the_map_and_a_rollback_takes_it_back(site, siren, page):
    sensor = site.add_sensor("pier")
    site.agent("pier", sensor["enrol_code"], siren)
    page.goto(site.command("sign_in_link")["link"])
    page.goto(f"{site.url}/models/street-v1/")
    page.get_by_role("button", name="Roll out").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Rollout")
    page.get_by_role("link", name="Map", exact=True).click()
    expect(page.locator(".marker")).to_contain_text("siren")
    second = roll_out(site, "street-v2", "pier")
    site.command("change_rollout", second["id"], "roll-back")
    wait_for(lambda: site.api(f"sensors/{sensor['id']}/")["running_model"] == "street-v1")

    measured = site.command("benchmark", "street-v2", "--sensor", "pier")
    assert measured["agreement"] >= 0.9
    assert measured["largest_difference"] < 0.1
    assert not site.api("models/street-v2/")["device_times"]["esp32-s3"]["measured"]
    count = len(site.readings("pier"))
    wait_for(lambda: len(site.readings("pier")) > count)
    assert (site.readings("pier")[0]["model"], site.readings("pier")[0]["clock"]) == (
        "street-v1",
        "right",
    )


def test_it_keeps_readings_through_an_outage_and_its_model_through_a_kill(site, siren):
    code = site.add_sensor("quay")["enrol_code"]
    agent = site.agent("quay", code, siren)
    roll_out(site, "street-v1", "quay")
    before = wait_for(lambda: site.readings("quay"))
    site.server.kill()
    time.sleep(5.5)
    site.serve()
    wait_for(lambda: len(site.readings("quay")) >= len(before) + 3)
    numbers = [reading["seq"] for reading in site.readings("quay")]
    assert numbers[::-1] == list(range(len(numbers)))
    agent.kill()
    agent.wait()
    site.agent("quay", code, siren)
    wait_for(lambda: site.readings("quay")[0]["boot"] != before[0]["boot"])
    assert site.readings("quay")[0]["label"] == "siren"


def test_it_reads_a_tone_at_its_level_and_says_when_it_is_deaf(site, tmp_path):
    tone = 0.1 * np.sin(2 * np.pi * 1000 * np.arange(48_000 * 5) / 48_000)
    for name, sound in (("tone", tone), ("flat", 0 * tone)):
        soundfile.write(tmp_path / f"{name}.wav", sound, 48_000)
        site.agent(name, site.add_sensor(name)["enrol_code"], tmp_path / f"{name}.wav")
    roll_out(site, "street-v1", "tone")
    assert wait_for(lambda: site.readings("tone"))[0]["level_db"] == pytest.approx(-20, abs=0.11)
    wait_for(lambda: [s["name"] for s in site.api("sensors/?status=deaf")["results"]] == ["flat"])
