import time

import psutil
import pytest

from tests.live.processes import is_alive, wait_for


@pytest.fixture
def siren(sound_folder):
    return sound_folder / "siren"


def roll_out(site, model, sensor):
    return site.command("rollout", model, "--sensor", sensor, "--wait")


def test_nothing_is_lost_or_doubled_when_the_server_is_killed(site, siren):
    code = site.add_sensor("bridge")["enrol_code"]
    assert site.command("rollout", "street-v1", "--sensor", "bridge")["state"] == "pending"
    agent = site.agent("bridge", code, siren)
    before = wait_for(lambda: site.readings("bridge"))

    workers = psutil.Process(site.server.pid).children()
    site.server.kill()
    wait_for(lambda: not any(map(is_alive, workers)), 10)
    time.sleep(5.5)  # two more windows, heard with no server
    agent.terminate()
    assert agent.wait(30) == 0
    site.agent("bridge", code, siren)
    wait_for(lambda: "Running street-v1" in site.log("bridge.log"))
    site.serve()

    wait_for(lambda: len({reading["boot"] for reading in site.readings("bridge")}) == 2)
    numbers = [r["seq"] for r in site.readings("bridge") if r["boot"] == before[0]["boot"]]
    assert sorted(numbers) == list(range(len(numbers)))
    assert len(numbers) >= len(before) + 2


def test_a_trial_that_a_stop_cuts_off_resumes_and_a_waveform_model_rolls_out(site, siren):
    run = site.api(
        "searches/train/", {"dataset": "street", "architecture": "escnas-k4-c2", "budget": 5}
    )
    wait_for(lambda: site.api(f"searches/{run['id']}/")["trials"][0]["curve"])
    site.server.terminate()
    assert site.server.wait(20) == 0
    assert site.query("SELECT state, crashes FROM searches_trial ORDER BY id DESC")[0] == (
        "queued",
        0,
    )
    site.serve()
    model = site.finished(f"searches/{run['id']}/")["model"]
    site.agent("wave", site.add_sensor("wave")["enrol_code"], siren)
    assert roll_out(site, model, "wave")["state"] == "done"
    assert wait_for(lambda: site.readings("wave"))[0]["model"] == model


def test_a_wrong_argument_is_still_answered_in_json(installation):
    assert (
        "--lat" in installation.command("add_sensor", "x", "--lat", "52,3", "--lon", "4")["error"]
    )
