import re
import subprocess
import sys
from pathlib import Path

import httpx

from tests.live.processes import wait_for


def test_a_wheel_runs_the_demo_outside_the_checkout(installation, tmp_path):
    root, site = Path(__file__).parents[2], tmp_path / "site-packages"
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=root,
        check=True,
    )
    [wheel] = tmp_path.glob("*.whl")
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-index", "--no-deps"]
    subprocess.run([*pip, "--target", site, wheel], check=True)
    installation.environment["PYTHONPATH"] = str(site)
    asking = [sys.executable, "-P", "-c", "import escnas_web; print(escnas_web.__file__)"]
    assert str(site) in subprocess.check_output(asking, env=installation.environment, text=True)
    assert (site / "sensors_agent/esp32/core/agent.cc").exists()

    installation.serve("--demo")
    wait_for(
        lambda: len(installation.api("sensors/?status=online&model=demo-city-v1")["results"]) == 12,
        300,
        1,
    )
    wait_for(lambda: installation.readings("Demo Dam"))
    with httpx.Client(base_url=installation.url, follow_redirects=True, timeout=30) as browser:
        assert "leaflet" in browser.get(installation.command("sign_in_link")["link"]).text
        for path in (
            "static/map/main.js",
            "static/plotly/plotly.min.js",
            "models/demo-city-v1/",
            "api/v1/models/demo-city-v1/card/",
        ):
            assert browser.get(path).status_code == 200
        command = installation.add_sensor("mine")["install_command"]
        (tmp_path / "agent.pyz").write_bytes(
            browser.get(re.search(r"http\S+/agent/\S+", command)[0]).content
        )
    assert "--enrol" in subprocess.check_output(
        [sys.executable, "-I", tmp_path / "agent.pyz", "--help"], text=True
    )
