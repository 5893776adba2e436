"""A newcomer's path: from an empty site to a sensor that names a real sound."""

import re

from playwright.sync_api import expect


def test_an_empty_site_names_a_real_sound(installation, page, pretrained_directory, real_datasets):
    installation.environment["ESCNAS_PRETRAINED_DIR"] = str(pretrained_directory)
    installation.serve()
    dog = next(real_datasets.glob("esc10/*/1-30226-A.ogg"))
    installation.agent("gate", installation.add_sensor("gate")["enrol_code"], dog)
    page.goto(re.search(r"http\S+/sign-in/\S+", installation.log())[0])
    page.goto(installation.url)
    page.get_by_role("button", name="Make a starter model").click()
    expect(page.get_by_role("heading", name="starter-v1")).to_be_visible(timeout=180_000)
    expect(page.locator("#rollout-false-alarms")).to_contain_text("never measured")
    page.get_by_role("button", name="Roll out").click()
    expect(page.locator("#rollout-state")).to_have_text("done")
    page.get_by_role("link", name="Open the map").click()
    expect(page.locator(".marker")).to_contain_text("bark")

    page.goto(f"{installation.url}/starter-models/new/")
    page.get_by_label("Search the classes").fill("chainsaw")
    expect(page.get_by_role("checkbox")).to_have_count(1)
    page.get_by_role("checkbox").check()
    page.get_by_role("button", name="Make the model").click()
    expect(page.locator("#thresholds tbody")).to_contain_text("Chainsaw", timeout=120_000)
    assert installation.api("datasets/")["results"] == []
