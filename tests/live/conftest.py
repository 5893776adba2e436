import contextlib
import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.live.processes import Installation


@pytest.fixture
def installation(tmp_path):
    with contextlib.closing(Installation(tmp_path)) as fresh:
        yield fresh


def site_with_models(tmp_path_factory, sound_folder):
    """A running server whose workers have imported a dataset and trained two models."""
    with contextlib.closing(Installation(tmp_path_factory.mktemp("site"))) as running:
        running.serve()
        models = running.train(sound_folder, 2, architecture="compact-w8-d2-f8", epochs=200)
        assert models == ["street-v1", "street-v2"]
        yield running


site = pytest.fixture(site_with_models, scope="session", name="site")


@pytest.fixture
def page(sound_folder):
    """A Chromium page that fails its test on any console error, or any request beyond loopback."""
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("chromium is not on the PATH")
    faults = []

    def check_console(line):
        # Chromium itself logs each attempt to reconnect to a server that a test has stopped.
        if line.type == "error" and not line.text.startswith("WebSocket connection to"):
            faults.append(line.text)

    def check_host(request):
        if urlsplit(request.url).hostname not in ("127.0.0.1", None):
            faults.append(request.url)

    microphone = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={sound_folder / 'siren/siren-0.wav'}",
    ]
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=microphone)
        opened = browser.new_page()
        opened.on("console", check_console)
        opened.on("pageerror", lambda error: faults.append(str(error)))
        opened.on("request", check_host)
        yield opened
        browser.close()
    assert faults == []
