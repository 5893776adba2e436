"""From a zip and a spreadsheet to a model that can be questioned, in a real browser."""

import os
import re
import shutil
import socket

import pytest
from playwright.sync_api import expect

from tests.live.conftest import site_with_models
from tests.live.test_browser import MARKUP

own_site = pytest.fixture(site_with_models, scope="module", name="own_site")


@pytest.fixture
def signed_in(own_site, page):
    page.goto(own_site.command("sign_in_link")["link"])
    return page


def plays(page):
    return page.expect_response(lambda response: response.url.endswith("/wav/") and response.ok)


def click_in_plot(page, chart, x, y):
    page.locator(chart).scroll_into_view_if_needed()
    left, top = page.evaluate(
        """([chart, x, y]) => {
            const plot = document.querySelector(chart), box = plot.getBoundingClientRect();
            const { xaxis, yaxis } = plot._fullLayout;
            const along = (axis, value) => axis._offset + axis.l2p(value);
            return [box.left + along(xaxis, x), box.top + along(yaxis, y)];
        }""",
        [chart, x, y],
    )
    page.mouse.move(left + 1, top)
    page.mouse.click(left, top, delay=100)


def test_upload_pick_columns_find_the_wrong_label_and_hear_the_mistake(
    own_site, signed_in, sound_folder, tmp_path
):
    page, files = signed_in, sorted(sound_folder.glob("*/*.wav"))
    heard = {path.name: path.parent.name.replace("engine", "e " + MARKUP) for path in files}
    heard["siren-3.wav"] = "birds"
    lines = [f"{name};{label};calm" for name, label in heard.items()]
    (tmp_path / "trip.csv").write_text("\n".join(["My trip", "Name;Heard;Wind", *lines]))

    page.goto(f"{own_site.url}/datasets/import/")
    page.get_by_label("Name").fill("street")
    page.get_by_label("Audio").set_input_files(
        shutil.make_archive(tmp_path / "t", "gztar", sound_folder)
    )
    page.get_by_label("Spreadsheet").set_input_files(tmp_path / "trip.csv")
    page.get_by_role("button", name="Import").click()
    expect(page.get_by_role("status")).to_contain_text("'street' exists")
    page.get_by_label("Name").fill("trip")
    page.get_by_role("button", name="Import").click()
    expect(page.locator("#preview")).to_contain_text("birds-0.wav")
    page.get_by_label("Heard").check()
    page.get_by_role("button", name="Import", exact=True).click()
    expect(page.locator("#report")).to_contain_text("Fewer than 10 clips")
    dataset = own_site.api("datasets/?name=trip")["results"][0]["id"]
    [wrong] = own_site.api(f"datasets/{dataset}/clips/?search=siren-3")["results"]
    run = {
        "dataset": "trip",
        "architecture": "compact-w8-d2",
        "epochs": 300,
        "folds": str(wrong["fold"]),
    }
    search = own_site.api("searches/train/", run)["id"]

    page.get_by_role("link", name="Likely mislabelled").click()
    page.get_by_role("button", name="Check the labels").click()
    first = page.locator("#clips tbody tr").first
    expect(first).to_contain_text("siren-3.wav")
    expect(page.locator("#embedding .point")).to_have_count(30)
    with plays(page):
        click_in_plot(
            page,
            "#embedding",
            *own_site.api(f"datasets/{dataset}/review/")["points"][str(wrong["id"])],
        )
    expect(page.locator("#chosen")).to_contain_text("siren-3.wav")
    with plays(page):
        page.keyboard.press("Space")
    for keys, label in (("a", "siren"), ("u", "birds"), ("2", MARKUP), ("k l s i Enter", "siren")):
        for key in keys.split():
            page.keyboard.press(key)
        expect(first.locator(".labels")).to_contain_text(label)
    assert own_site.api(f"clips/{wrong['id']}/")["labels"] == ["siren"]
    page.get_by_role("link", name="Clips", exact=True).click()
    expect(page.locator("#clips [aria-current]")).to_contain_text("birds-0.wav")
    page.keyboard.press("x")
    expect(page.locator("#clips .dropped")).to_have_count(1)

    # The model was started before the correction, so it still has the wrong label.
    page.goto(f"{own_site.url}/models/{own_site.finished(f'searches/{search}/')['model']}/")
    expect(page.locator("#confusion-chart")).to_contain_text("siren")
    with plays(page):
        click_in_plot(page, "#confusion-chart", 2, 0)
    expect(page.locator("#chosen-mistakes")).to_contain_text("siren-3.wav")
    page.get_by_role("link", name="Score it on a dataset").click()
    page.get_by_label("Dataset", exact=True).select_option(label="trip")
    page.get_by_role("button", name="Score").click()
    expect(page.locator("#overlap")).to_contain_text("It trained on")

    page.get_by_role("link", name="Models").click()
    for name in ("street-v1", "trip-v1"):
        page.get_by_label(f"Compare {name}").check()
    page.get_by_role("button", name="Compare").click()
    expect(page.locator("#comparison")).to_contain_text("trained on some")


def test_try_a_file_and_the_microphone(own_site, signed_in, sound_folder):
    page = signed_in
    page.goto(f"{own_site.url}/models/street-v1/")
    page.get_by_role("link", name="Try it").click()
    page.get_by_label("Audio file").set_input_files(sound_folder / "birds/birds-0.wav")
    expect(page.locator("#lanes")).to_contain_text("birds")
    assert page.get_by_alt_text("Spectrogram").evaluate("image => image.naturalWidth") > 100
    page.get_by_role("button", name="Use the microphone").click()
    expect(page.locator("#said")).to_contain_text(re.compile(r"whole of it: siren"))
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_role("button", name="Use the microphone")).to_be_visible()


def test_a_large_upload_is_refused_unread_from_a_stranger_and_leaves_nothing_if_cut_off(own_site):
    token = f"Authorization: Token {own_site.command('api_token')['token']}\r\n"

    def sent(headers, size):
        link = socket.create_connection(("127.0.0.1", own_site.port), timeout=20)
        start = "POST /api/v1/datasets/ HTTP/1.1\r\nHost: localhost\r\n"
        link.sendall(f"{start}{headers}Content-Length: {size}\r\n\r\n".encode())
        return link

    for headers, size, status in (("", 10**8, b" 401 "), (token, 10**15, b" 413 ")):
        with sent(headers, size) as link:
            assert status in link.recv(100)
    before = own_site.api("datasets/")["results"]
    with sent(token, 10**8) as link:
        link.sendall(bytes(10**7))
    assert own_site.api("datasets/")["results"] == before
    assert not [
        entry for entry in os.scandir(own_site.data / "scratch") if entry.stat().st_size > 10**6
    ]
