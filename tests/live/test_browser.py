import os
import re
import shlex
import shutil
import signal

import psutil
import pytest
from playwright.sync_api import expect

from tests.live.processes import is_alive, wait_for

MARKUP = '<img src=x onerror="throw 1"> & co'


def sign_in(page, installation):
    page.goto(re.search(r"http\S+/sign-in/\S+", installation.log())[0])


@pytest.fixture
def audio(request, tmp_path, sound_folder):
    """A folder of classes, and one class in it with the folder that the sensor will replay."""
    if os.environ.get("CI") or os.environ.get("ESCNAS_TEST_DATASETS"):
        folder = request.getfixturevalue("real_datasets") / "esc10"
        return folder, "Baby cry", folder / "004 - Baby cry"
    return sound_folder, "siren", sound_folder / "siren"


def test_the_whole_loop(installation, page, audio, tmp_path):
    folder, label, replayed = audio
    installation.serve()
    sign_in(page, installation)

    # 1. Import a zip.
    page.get_by_role("link", name="Import a dataset").click()
    page.get_by_label("Name").fill("city")
    page.get_by_label("Audio").set_input_files(
        shutil.make_archive(tmp_path / "city", "zip", folder)
    )
    page.get_by_role("button", name="Import").click()
    expect(page.get_by_role("cell", name=label)).to_be_visible()

    # 2. A search shows its trials and curves live, and can be cancelled. Another runs to its end.
    dataset_page = page.url
    for seconds in ("150", "30"):
        page.goto(dataset_page)
        page.get_by_role("link", name="Start a search").click()
        page.get_by_label("Target", exact=True).select_option("esp32-s3")
        page.get_by_label("Time in seconds").fill(seconds)
        page.get_by_role("button", name="Start").click()
        expect(page.locator("[data-curve=validation_score] .js-line").first).to_be_attached(
            timeout=90_000
        )
        if seconds == "150":
            page.get_by_role("button", name="Cancel").click()
            expect(page.locator("#trials")).to_contain_text("cancelled")
    expect(page.get_by_role("link", name="Open city-v1")).to_be_visible(timeout=120_000)
    expect(page.locator("#trials")).to_contain_text("winner")

    # 3. The winner is a model version.
    page.get_by_role("link", name="Open city-v1").click()
    assert float(page.locator("#score").inner_text().rstrip("%")) > 70
    expect(page.locator("#confusion-chart")).to_contain_text(label)
    model_page = page.url

    # 4. Register a sensor by clicking the map.
    page.get_by_role("link", name="Map").click()
    page.wait_for_load_state()  # the element is there before its scripts have run
    page.locator("#map.leaflet-container").click(position={"x": 500, "y": 200})
    page.get_by_role("link", name="Add a sensor here").click()
    assert float(page.get_by_label("Latitude").input_value()) > 25
    page.get_by_label("Name").fill(MARKUP)
    page.get_by_role("button", name="Add sensor").click()

    # 5. Run the command that it shows.
    command = shlex.split(page.locator("#command").inner_text())
    agent = installation.start(*command, "--source", replayed, log="agent.log")
    expect(page.locator("#status")).to_contain_text("online")

    # 6 and 7. One click in another tab, and the marker changes with no reload.
    page.get_by_role("link", name="Map").click()
    marker = page.locator(".marker")
    expect(marker).to_have_text("no model")
    page.evaluate("window.notReloaded = true")
    with page.expect_popup() as opened:
        page.evaluate("address => open(address)", model_page)
    opened.value.get_by_role("button", name="Roll out").click()
    expect(opened.value.locator("#rollout-state")).to_have_text("done")
    opened.value.close()
    expect(marker).to_have_text(label)
    marker.click()
    expect(page.locator(".leaflet-popup strong")).to_have_text(MARKUP)
    assert label in [reading["label"] for reading in installation.api("readings/")["results"]]
    assert agent.poll() is None
    agent.terminate()
    expect(marker).to_have_text("offline")
    assert page.evaluate("window.notReloaded")


def test_the_demo_fills_the_map_survives_a_restart_and_goes_in_one_click(installation, page):
    installation.serve("--demo-if-new")
    sign_in(page, installation)
    expect(page.locator(".marker:not(.idle)")).to_have_count(12, timeout=180_000)
    assert len(set(page.locator(".marker").all_inner_texts())) >= 3
    for kind in ("datasets", "models", "sensors", "readings"):
        assert {row["synthetic"] for row in installation.api(f"{kind}/")["results"]} == {True}

    page.goto("about:blank")
    started = psutil.Process(installation.server.pid).children(recursive=True)
    assert len(started) == 2 + 1 + 12
    installation.server.send_signal(signal.SIGINT)
    assert installation.server.wait(20) == 0
    wait_for(lambda: not any(map(is_alive, started)), 10)

    installation.serve()
    page.goto(f"{installation.url}/map/")
    expect(page.locator(".marker:not(.idle)")).to_have_count(12, timeout=120_000)
    page.get_by_role("button", name="Remove the demo").click()
    expect(page.get_by_text("Removed the demo.")).to_be_visible()
    for kind in ("datasets", "searches", "models", "sensors", "rollouts", "readings"):
        assert installation.api(f"{kind}/")["results"] == []
    server = psutil.Process(installation.server.pid)
    wait_for(lambda: sum(map(is_alive, server.children(recursive=True))) == 2)
    assert not (installation.data / "demo").exists()
    assert not [path for path in (installation.data / "files").rglob("*") if path.is_file()]


def test_a_multi_label_grid_from_the_pareto_plot_to_the_map(
    installation, page, mixed_folder, sound_folder
):
    installation.serve()
    for name, folder in [("mixed", mixed_folder), ("single", sound_folder)]:
        dataset = installation.api("datasets/", {"name": name, "path": str(folder)})
        installation.finished(f"datasets/{dataset['id']}/")
    installation.api(
        "targets/", {"name": "small", "processor": "esp32-s3", "ram_kib": 999, "flash_kib": 40}
    )
    sign_in(page, installation)
    page.get_by_role("link", name="Start a search").click()
    page.get_by_label("Dataset", exact=True).select_option(label="mixed")
    page.get_by_label("Target", exact=True).select_option("small")
    page.get_by_text("Further settings").click()
    page.get_by_label("Networks to try").select_option("compact")
    page.get_by_label("Strategy").select_option("grid")
    page.get_by_label("Epochs", exact=True).fill("120")
    page.get_by_label("single").check()
    page.get_by_label("Pretraining epochs").fill("20")
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_role("link", name=re.compile("Open mixed-v"))).to_be_visible(timeout=180_000)

    chart = page.locator("#front-chart")
    expect(chart).to_contain_text("real time")
    expect(chart.locator(".scatterlayer .point")).to_have_count(3)
    best = page.locator("#results tr", has_text="Pareto").last.get_by_role("link").inner_text()
    point = chart.locator(".scatterlayer .trace").first.locator(".point").last
    point.scroll_into_view_if_needed()
    point.click(force=True)
    expect(page.get_by_role("heading", level=1)).to_have_text(best)
    expect(page.locator("#classes")).to_contain_text("Threshold")

    installation.agent(
        "both", installation.add_sensor("both")["enrol_code"], mixed_folder / "5.wav"
    )
    assert installation.command("rollout", best, "--all", "--wait")["state"] == "done"
    page.get_by_role("link", name="Map").click()
    expect(page.locator(".marker")).to_have_text(re.compile(r"^(birds \+ siren|siren \+ birds)$"))
    expect(page.locator("#legend li")).to_have_count(2)
