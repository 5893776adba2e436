"""Pages with real content: WCAG 2 A and AA by axe, a phone's width, and a viewer's links."""

import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.live.conftest import site_with_models
from tests.live.processes import wait_for

site = pytest.fixture(site_with_models, scope="module", name="site")

WCAG = {"runOnly": ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa"], "resultTypes": ["violations"]}
SCREENS = {"light": {"width": 1280, "height": 800}, "dark": {"width": 390, "height": 800}}

FOR_EVERYONE = """
    / /map/?sensor=gate /reports/ /reports/?sensor=gate /alerts/ /account/ /status/
    /datasets/ /datasets/catalogue/ /datasets/1/ /datasets/1/clips/?fold=1 /datasets/1/review/
    /searches/ /searches/1/ /searches/3/ /assessments/1/ /models/ /models/street-v1/
    /models/street-v1/try/ /models/street-v1/mistakes/
    /models/compare/?model=street-v1&model=street-v2
    /sensors/ /sensors/1/ /sensors/2/ /rollouts/ /rollouts/1/ /rollouts/2/ /rollouts/3/
    /rollouts/history/
"""
FOR_ADMINISTRATORS = """
    /map/plans/ /alerts/rules/new/ /alerts/destinations/new/ /team/ /audit/ /storage/
    /datasets/import/ /datasets/combine/ /datasets/2/columns/
    /searches/new/ /searches/train/ /searches/target/ /models/import/ /models/street-v1/score/
    /models/street-v1/calibrate/ /starter-models/new/
    /sensors/new/ /sensors/import/ /sensors/1/calibrate/ /sensors/2/ssh/ /sensors/2/esp32/
    /sensors/1/move/ /sensors/1/ssh/ /visits/1/ /api/v1/docs/
"""
# States that would take a device, a full disk or the demo to reach.
ROWS = """
from datetime import timedelta
from django.utils import timezone
from devices.models import Login, Rollout, Sensor, Visit
from nas.support.models import Process

Login.objects.create(sensor_id=1, host="gate", port=22, user="pi", fingerprint="SHA256:" + "k" * 43)
Visit.objects.create(sensor_id=1, action="logs", state="failed", error="No.", log="A line\\n" * 99)
halted = Rollout.objects.create(model_id=2, state="failed", reason="Too slow.", watch_seconds=30)
halted.deliveries.create(sensor_id=2, state="failed", reason="It did not keep real time.")
soon = timezone.now() + timedelta(hours=1)
Process.objects.create(id="full", role="web", host="b", seen_at=soon, free_bytes=0, disk_bytes=9)
Sensor.objects.filter(pk=2).update(synthetic=True)
"""


@pytest.fixture(scope="module", autouse=True)
def content(site, sound_folder, tmp_path_factory):
    site.api("searches/", {"dataset": "street", "target": "esp32-s3", "budget": 4})
    site.agent("gate", site.add_sensor("gate")["enrol_code"], sound_folder / "siren")
    site.add_sensor("not installed", latitude=52.38, groups=["north"])
    site.api("sensors/1/calibrate/", {"sensitivity_dbfs": -26})
    site.api("rules/", {"name": "Loud", "kind": "level", "level_db": 1})
    site.api("destinations/", {"name": "unused", "url": f"json://127.0.0.1:{site.port}/"})
    site.api("datasets/1/review/", {})
    site.api("assessments/", {"model": "street-v1", "dataset": "street"})

    # Either column could hold the labels, so this import waits to be told.
    folder = tmp_path_factory.mktemp("trip")
    rows = ["Name,Heard,Wind"]
    for path in sound_folder.glob("*/*.wav"):
        (folder / path.name).write_bytes(path.read_bytes())
        rows.append(f"{path.name},{path.parent.name},calm")
    (folder / "trip.csv").write_text("\n".join(rows))
    site.api("datasets/", {"name": "trip", "path": str(folder)})

    site.api("rollouts/", {"model": "street-v1", "sensors": ["gate"]})
    site.finished("rollouts/1/")
    site.api("rollouts/", {"model": "street-v2", "sensors": ["gate"], "shadow": True})
    states = [
        site.finished(job)["state"] for job in ("searches/3/", "assessments/1/", "datasets/2/")
    ]
    assert states == ["done", "done", "waiting"]
    wait_for(lambda: site.api("alerts/")["results"])
    wait_for(lambda: (site.api("rollouts/2/")["comparison"] or {}).get("windows"))
    assert site.start("escnas", "shell", "--command", ROWS, log="rows.log").wait() == 0


def visit(site, page, path):
    assert page.goto(site.url + path).ok, path
    if path.startswith("/map/?"):
        expect(page.locator(".marker")).to_have_count(2)
        expect(page.locator("#panel .chart svg").first).to_be_visible()
    if path == "/api/v1/docs/":
        page.locator(".opblock-summary-control").first.click()
        expect(page.get_by_role("button", name="Try it out")).to_be_visible()


def hide_status(page, path):
    """Chromium logs an error status to its console, which would fail the test."""
    page.route(f"**{path}", lambda route: route.fulfill(response=route.fetch(), status=200))


def faults_of(page):
    page.evaluate("document.querySelectorAll('details').forEach((part) => (part.open = true))")
    for violation in Axe().run(page, options=WCAG).response["violations"]:
        yield f"{page.url}: {violation['id']} in {violation['nodes'][0]['html']}"
    if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
        yield f"{page.url} scrolls sideways"
    for box in page.locator(".scrolls:has(> .records, > .entries)").all():
        if box.evaluate("(box) => box.scrollWidth > box.clientWidth"):
            yield f"{page.url} has a table that scrolls sideways"


@pytest.mark.parametrize("scheme", SCREENS)
def test_every_page_passes_axe_and_fits_the_screen(site, page, scheme):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size(SCREENS[scheme])
    # A part that is replaced while axe reads it has no colours to judge.
    page.add_init_script(
        "addEventListener('htmx:beforeRequest', (event) => event.preventDefault())"
    )
    visit(site, page, "/sign-in/")
    faults = list(faults_of(page))
    page.goto(site.command("sign_in_link")["link"])
    for path in (FOR_EVERYONE + FOR_ADMINISTRATORS).split():
        visit(site, page, path)
        faults += faults_of(page)

    visit(site, page, "/sensors/import/")
    expect(page.get_by_label("Troubles")).to_contain_text("nearly full")
    expect(page.get_by_label("Demo")).to_be_visible()
    table = b"name,latitude,longitude\nnot installed,52.38,4.89"
    page.get_by_label("CSV").set_input_files({"name": "a.csv", "mimeType": "", "buffer": table})
    page.get_by_role("button", name="Import").click()
    expect(page.get_by_role("link", name="Download the commands")).to_be_visible()
    faults += faults_of(page)

    hide_status(page, "/sign-out/")
    page.context.clear_cookies(name="csrftoken")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading")).to_have_text("Nothing was changed")
    faults += faults_of(page)

    hide_status(page, "/nowhere/")
    visit(site, page, "/nowhere/")
    expect(page.get_by_role("heading")).to_have_text("Not found")
    faults += faults_of(page)
    assert not faults, "\n".join(faults)


def test_a_chart_is_printed_for_white_paper_from_a_dark_phone(site, page):
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size(SCREENS["dark"])
    page.goto(site.command("sign_in_link")["link"])
    visit(site, page, "/reports/")
    chart = page.locator("#timeline-chart")
    title, picture = chart.locator(".ytitle"), chart.locator(".main-svg").first
    expect(title).to_have_css("fill", "rgb(154, 164, 180)")
    width = picture.get_attribute("width")

    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    expect(title).to_have_css("fill", "rgb(88, 98, 115)")
    expect(picture).to_have_attribute("width", "640")
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    expect(title).to_have_css("fill", "rgb(154, 164, 180)")
    expect(picture).to_have_attribute("width", width)


def test_a_viewer_can_follow_every_link_that_they_see(site, page):
    page.goto(site.command("sign_in_link")["link"])
    page.goto(f"{site.url}/team/")
    page.get_by_label("Username").fill("vera")
    page.get_by_role("button", name="Add a user").click()
    page.goto(page.locator("#link").inner_text())
    assert list(faults_of(page)) == []
    page.get_by_role("button", name="Sign in as vera").click()
    expect(page.locator("body")).to_have_class("viewer")
    hide_status(page, "/team/")
    for path, words in {"/datasets/2/": "waits for an operator", "/team/": "Not allowed"}.items():
        visit(site, page, path)
        expect(page.get_by_role("main")).to_contain_text(words)
        assert list(faults_of(page)) == []

    links = set()
    for path in FOR_EVERYONE.split():
        visit(site, page, path)
        links.update(page.locator("a:visible").evaluate_all("all => all.map((a) => a.href)"))
    # One of each kind will do: the rest differ only in their query.
    own = {re.sub(r"[?#].*", "", link): link for link in links if link.startswith(site.url)}
    assert len(own) > 30
    assert [link for link in own.values() if not page.request.get(link).ok] == []
