"""Rollouts, shadows and benchmarks with real agents."""

import signal

import pytest
from playwright.sync_api import expect

from tests.live.processes import wait_for


def start_agents(site, names, source, group):
    invitations = [site.add_sensor(name, groups=[group]) for name in names]
    agents = {
        name: site.agent(name, invitation["enrol_code"], source, "--speed", 20)
        for name, invitation in zip(names, invitations, strict=True)
    }
    wait_for(
        lambda: len(site.api(f"sensors/?group={group}&status=online")["results"]) == len(names)
    )
    done = site.command("rollout", "street-v1", "--group", group, "--at-once", "--wait")
    assert done["state"] == "done"
    return agents


def running(site, group):
    return {row["running_model"] for row in site.api(f"sensors/?group={group}")["results"]}


@pytest.fixture
def siren(sound_folder):
    return sound_folder / "siren"


def test_a_shadow_is_compared_promoted_in_waves_and_rolled_back_from_the_pages(site, siren, page):
    agents = start_agents(site, ["a", "b"], siren, "park")
    page.goto(site.command("sign_in_link")["link"])
    page.goto(f"{site.url}/sensors/?search=a&group=park")
    page.get_by_role("link", name="a", exact=True).click()
    expect(page.locator("[data-health=cpu_percent] .point").first).to_be_attached()
    page.get_by_label("Model to benchmark").select_option("street-v2")
    page.get_by_role("button", name="Benchmark on this sensor").click()
    expect(page.locator("#benchmarks")).to_contain_text("100.0%")
    page.locator("#benchmarks").get_by_role("link", name="street-v2").click()
    expect(page.locator("#benchmarks")).to_contain_text("Linux")

    page.get_by_label("Sensors to roll out to").select_option("group:park")
    page.get_by_label("How long to watch").evaluate("select => select.options[0].value = 1")
    page.get_by_role("button", name="Try in shadow").click()
    expect(page.locator("#rollout-state")).to_have_text("running")
    expect(page.locator("#comparison")).to_contain_text("agree on")
    assert running(site, "park") == {"street-v1"}
    assert {reading["model"] for reading in site.readings("a")} == {"street-v1"}

    page.get_by_role("button", name="Switch to this model").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Rollout")
    expect(page.get_by_text("Wave 1 of 2 passed.")).to_be_visible()
    expect(page.locator("#rollout-state")).to_have_text("done")
    assert running(site, "park") == {"street-v2"}
    page.get_by_role("button", name="Roll back").click()
    wait_for(
        lambda: site.readings("b")[0]["model"] == site.readings("a")[0]["model"] == "street-v1"
    )
    for agent in agents.values():
        agent.terminate()


def test_a_crashing_model_is_abandoned_with_no_server_and_fails_its_rollout(site, siren):
    agents = start_agents(site, ["c", "d"], siren, "bridge")
    rollout = site.command("rollout", "street-v2", "--group", "bridge", "--watch", 600)
    canary = rollout["deliveries"][0]["sensor"]
    wait_for(lambda: site.api(f"rollouts/{rollout['id']}/")["deliveries"][0]["state"] == "watched")
    site.server.terminate()
    site.server.wait(20)
    for crashes in (1, 2, 3):
        agents[canary].send_signal(signal.SIGSEGV)
        agents[canary].wait(20)
        agents[canary] = site.agent(canary, "", siren)
        wait_for(lambda count=crashes: site.log(f"{canary}.log").count("Running") == count)
    assert "Running street-v1" in site.log(f"{canary}.log").rpartition("Abandoned model")[2]

    site.serve()
    ended = site.finished(f"rollouts/{rollout['id']}/")
    assert (ended["state"], "crashed 3 times" in ended["reason"]) == ("failed", True)
    assert running(site, "bridge") == {"street-v1"}
    for agent in agents.values():
        agent.terminate()
