"""One device, from a bare system to an upgrade that fails. The tests follow one another."""

import contextlib
import io
import os
import shutil
import subprocess
import zipfile
from importlib.metadata import version
from pathlib import Path

import pytest
from playwright.sync_api import expect

from devices.agent_archive import archive, requirements
from sensors_agent import service_unit
from tests.live.device import PASSWORD, WHEELS, Device, new_key
from tests.live.processes import BIN, wait_for

# As on a small board, the agent runs on for a while between the installer's steps.
SLOW_INSTALLER = """
TRIAL_SECONDS, _run_at_once = 8, _run
def _run(*command, **options):
    time.sleep(2)
    _run_at_once(*command, **options)
"""


@pytest.fixture(scope="module")
def device(tmp_path_factory, sound_folder):
    tools = all(map(shutil.which, ["/usr/sbin/sshd", "sudo", "curl", "systemd-analyze"]))
    if os.geteuid() or not tools or not WHEELS.exists():
        pytest.skip("needs root, sshd, sudo, curl, systemd, and the wheels that .ci/run downloads")
    made = Device(tmp_path_factory.mktemp("device"), sound_folder / "siren")
    made.start()
    yield made
    made.cut_the_power()


@pytest.fixture(scope="module")
def sensor(site):
    return f"sensors/{site.add_sensor('lamp')['id']}/"


def visit(site, action, **fields):
    started = site.api("visits/", {"sensor": "lamp", "action": action, **fields})
    return site.finished(f"visits/{started['id']}/")


def new_reading(site):
    count = len(site.readings("lamp"))
    return wait_for(lambda: len(readings := site.readings("lamp")) > count and readings[0])


def with_changes(device, **extras):
    """Puts a release on the device with lines added to some modules. Returns its command."""
    with (
        zipfile.ZipFile(io.BytesIO(archive())) as old,
        zipfile.ZipFile(device.folder / "opt/new.pyz", "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, old.read(name) + extras.get(Path(name).stem, "").encode())
    return "python3 /opt/new.pyz"


def test_installing_from_the_dashboard(site, device, sensor, page):
    page.goto(site.command("sign_in_link")["link"])
    page.goto(f"{site.url}/{sensor}")
    page.get_by_role("link", name="Install over SSH").click()
    page.get_by_label("Host").fill("127.0.0.1")
    page.get_by_label("User").fill("pi")
    page.get_by_label("Port").fill(str(device.port))
    page.get_by_role("button", name="Fetch its host key").click()
    expect(page.locator("#fingerprint")).to_have_text(device.fingerprint)
    page.get_by_label("Password").fill("mistyped")
    page.get_by_role("button", name="Trust this key").click()
    page.get_by_role("link", name="Try again").click()
    expect(page.get_by_label("User")).to_have_value("pi")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_text("Further settings").click()
    page.get_by_label("Microphone").fill("/opt/street sound")
    page.get_by_role("button", name="Start").click()
    expect(page.locator("#log")).to_contain_text("Creating a virtual environment")
    expect(page.locator("#visit-state")).not_to_have_text("running", timeout=240_000)
    assert "Installed." in page.locator("#log").inner_text()

    assert site.command("rollout", "street-v1", "--sensor", "lamp", "--wait")["state"] == "done"
    assert new_reading(site)["model"] == "street-v1"
    assert device.run("ps -C python -o user:20= -o cmd=")[1].split()[0] == "escnas-agent"
    assert (device.folder / "run/stand-in/enabled").exists()
    assert device.run(f"systemd-analyze verify {service_unit.UNIT}") == (0, "")


def test_repeating_it_is_safe(site, device, sensor):
    boot = new_reading(site)["boot"]
    again = visit(site, "install", password=PASSWORD)
    assert (again["state"], "virtual environment" in again["log"]) == ("done", False)
    assert new_reading(site)["boot"] != boot


def test_logs_and_a_restart_with_a_key_from_the_command_line(site, device, sensor):
    boot = new_reading(site)["boot"]
    key = {"key": (device.folder / "user").read_text(), "passphrase": "open sesame"}
    assert "sudo: a password is required" in visit(site, "restart", **key)["error"]
    assert "refused the password" in visit(site, "logs", user="po", password="guess")["error"]
    assert "refused the server's own key" in visit(site, "logs")["error"]
    assert "Switched to street-v1" in visit(site, "logs", password=PASSWORD, **key)["log"]
    subprocess.run(
        [BIN / "escnas", "ssh", "restart", "--sensor", "lamp", "--password"],
        input=f"{PASSWORD}\n", env=site.environment, text=True, check=True,
    )  # fmt: skip
    assert new_reading(site)["boot"] != boot


def test_neither_a_failed_upgrade_nor_a_good_one_leaves_its_archive(site, device, sensor):
    key = {"key": (device.folder / "user").read_text(), "passphrase": "open sesame"}
    assert "sudo: a password is required" in visit(site, "upgrade", **key)["error"]
    assert visit(site, "upgrade", password=PASSWORD)["state"] == "done"
    assert list((device.folder / "opt/tmp").iterdir()) == []


def test_a_failed_upgrade_goes_back_and_a_good_one_stays(site, device, sensor):
    before = site.api(sensor)["agent_version"]
    status, log = device.run(with_changes(device, agent="raise SystemExit('broken')"))
    assert (status, "Went back" in log) == (1, True), log
    assert new_reading(site)
    assert site.api(sensor)["agent_version"] == before

    assert device.run(with_changes(device, agent="# newer"))[0] == 0
    assert site.api(sensor)["agent_version"] != before
    assert visit(site, "upgrade", password=PASSWORD)["state"] == "done"
    assert site.api(sensor)["agent_version"] == before
    assert new_reading(site)["model"] == "street-v1"


def test_an_upgrade_that_can_no_longer_run_the_model_goes_back_and_keeps_it(site, device, sensor):
    assert f"ai-edge-litert=={version('ai-edge-litert')}" in requirements()
    command = with_changes(device, selftest="SCORE_TOLERANCE = -1", installer=SLOW_INSTALLER)
    status, log = device.run(command)
    assert (status, "has not said: model loaded" in log) == (1, True), log
    assert new_reading(site)["model"] == site.api(sensor)["desired_model"] == "street-v1"


def test_the_one_liner_checks_its_download(site, device, sensor):
    command = site.api(f"{sensor}code/", {})["install_command"].replace("sudo ", "")
    status, log = device.run(command.replace("&& echo", "&& echo >> $f && echo"))
    assert (status, "did NOT match" in log) == (1, True)
    status, log = device.run(command)
    assert status == 0, log
    assert new_reading(site)


def test_a_changed_host_key_is_refused_before_any_password_is_sent(site, device, sensor):
    device.cut_the_power()
    new_key(device.folder / "host")
    (device.folder / "sshd.txt").unlink()
    device.start()
    refused = visit(site, "logs", password=PASSWORD, fingerprint=device.fingerprint)
    assert f"is {device.fingerprint}, not SHA256:" in refused["error"]
    assert "password" not in (device.folder / "sshd.txt").read_text()
    site.api(f"{sensor}forget-host-key/", {})
    login = {"host": "pi@127.0.0.1", "port": device.port, "fingerprint": device.fingerprint}
    assert visit(site, "logs", password=PASSWORD, **login)["state"] == "done"


def test_the_password_was_never_stored_or_logged(site, device, sensor):
    assert len(site.api("visits/")["results"]) > 5
    places = [site.folder, *(device.folder / name for name in ("run", "var", "home"))]
    for file in (file for place in places for file in place.rglob("*") if file.is_file()):
        with contextlib.suppress(FileNotFoundError):
            assert b"raspberry" not in file.read_bytes().replace(b"raspberry-pi", b""), file
