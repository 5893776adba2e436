"""Two web processes and three workers, each with a data folder of its own."""

import shutil
import time
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect

from benchmarks._services import Cluster
from tests.live import conftest as live
from tests.live.processes import wait_for

page = live.page
RUN = {"dataset": "street", "architecture": "compact-w8-d2"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, sound_folder):
    folder = tmp_path_factory.mktemp("cluster")
    with Cluster(folder) as services:
        east, west, *others = map(services.machine, ("east", "west", "one", "two", "short"))
        # All at once, on an empty database.
        workers = [
            machine.start("escnas", "worker", queue, log="worker.log")
            for machine, queue in zip(others, ("training", "training", "short"), strict=True)
        ]
        for web in (east, west):
            web.serve("--no-workers")
        headers = {"Authorization": f"Token {west.command('api_token')['token']}"}
        with Path(shutil.make_archive(folder / "street", "zip", sound_folder)).open("rb") as file:
            upload = {"data": {"name": "street"}, "files": {"upload": file}, "headers": headers}
            started = httpx.post(f"{east.url}/api/v1/datasets/", **upload, timeout=30).json()
        assert west.finished(f"datasets/{started['id']}/")["clips"] == 30
        runs = [west.api("searches/train/", RUN | {"epochs": 150, "seed": seed}) for seed in (1, 2)]
        assert {east.finished(f"searches/{run['id']}/")["model"] for run in runs} == {
            "street-v1",
            "street-v2",
        }
        yield SimpleNamespace(
            services=services, east=east, west=west, one=others[0], workers=workers
        )
        for log in folder.glob("*/*.log"):
            print(f"--- {log}\n{log.read_text()[-3000:]}")


def test_sensors_maps_and_rollouts_cross_between_web_processes(cluster, page, sound_folder):
    east, west = cluster.east, cluster.west
    agents = [
        east.agent("e", west.add_sensor("e")["enrol_code"], sound_folder / "siren"),
        west.agent("w", east.add_sensor("w", latitude=52.38)["enrol_code"], sound_folder / "birds"),
    ]
    for through, name in ((west, "e"), (east, "w")):
        rollout = through.api("rollouts/", {"model": "street-v1", "sensors": [name]})
        assert through.finished(f"rollouts/{rollout['id']}/")["state"] == "done"
    page.goto(west.command("sign_in_link")["link"])
    for web in (west, east):
        page.goto(f"{web.url}/map/")
        for label in ("siren", "birds"):
            expect(page.locator(".marker", has_text=label)).to_be_visible()
    status = east.api("status/")
    assert status["troubles"] == []
    assert sorted(p["role"] for p in status["processes"]) == [
        "short",
        "training",
        "training",
        "web",
        "web",
    ]
    for machine in ("east", "west", "one", "two", "short"):
        assert not (east.folder.parent / machine / "data/files").exists()
        assert not (east.folder.parent / machine / "data/escnas.sqlite3").exists()
    for agent in agents:
        agent.terminate()


@pytest.mark.parametrize("victim", ["worker", "web", "redis", "postgres"])
def test_a_kill_in_the_middle_of_everything_loses_nothing_and_repeats_nothing(
    cluster, sound_folder, victim
):
    east, west, services = cluster.east, cluster.west, cluster.services
    agent = east.agent(
        victim, west.add_sensor(victim)["enrol_code"], sound_folder / "siren", "--speed", 5
    )
    first = west.api("rollouts/", {"model": "street-v1", "sensors": [victim]})
    west.finished(f"rollouts/{first['id']}/")
    models = len(west.api("models/")["results"])
    search = west.api("searches/train/", RUN | {"budget": 5, "folds": "1,2,3"})["id"]
    trials = (
        f"SELECT state, attempt, progress FROM searches_trial WHERE search_id = {search} ORDER BY 2"
    )
    wait_for(
        lambda: sum(state == "running" and done > 0 for state, _, done in west.query(trials)) == 2
    )
    rollout = west.api("rollouts/", {"model": "street-v2", "sensors": [victim]})["id"]

    if victim == "worker":
        cluster.workers[0].kill()
        cluster.one.start("escnas", "worker", "training", log="worker.log")
    elif victim == "web":
        east.server.kill()
        time.sleep(3)
        east.serve("--no-workers")
    else:
        getattr(services, victim).kill()
        time.sleep(7)  # past the end of both trials
        assert httpx.get(f"{west.url}/healthz").status_code == (
            503 if victim == "postgres" else 200
        )
        getattr(services, victim).start()

    assert west.finished(f"searches/{search}/")["state"] == "done"
    again = 2 if victim == "worker" else 1
    assert [row[:2] for row in west.query(trials)] == [("done", 1), ("done", 1), ("done", again)]
    assert len(west.api("models/")["results"]) == models + 1
    assert west.finished(f"rollouts/{rollout}/")["state"] == "done"
    assert west.query(
        f"SELECT count(*) FROM devices_event WHERE rollout_id = {rollout} AND what = 'Finished.'"
    ) == [(1,)]
    wait_for(
        lambda: (
            time.time() - datetime.fromisoformat(west.readings(victim)[0]["time"]).timestamp() < 2
        )
    )
    agent.terminate()
    agent.wait()
    wait_for(lambda: west.query("SELECT count(*) FROM devices_arrival") == [(0,)])
    numbers = sorted(reading["seq"] for reading in west.readings(victim))
    assert numbers == list(range(len(numbers)))
    own = f"SELECT id FROM devices_sensor WHERE name = '{victim}'"
    filed = f"SELECT sum(count) FROM devices_block WHERE sensor_id = ({own})"
    assert west.query(filed) == [(len(numbers),)]
    wait_for(lambda: west.api("status/")["troubles"] == [])
