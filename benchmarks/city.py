"""5,000 simulated sensors at a reading every 2 s, with 20 map viewers, a restart and Chromium.

Set BENCHMARK_DATABASE_URL to an empty database for PostgreSQL.
"""

import argparse
import asyncio
import contextlib
import random
import shutil
import time

import httpx
import msgspec
import numpy as np
import psutil
import uvloop
from playwright.sync_api import sync_playwright
from websockets.asyncio.client import connect

from benchmarks._crowd import CheapSensor, filed_readings, site_with_sensors
from benchmarks._processes import Site
from sensors_agent.link import MAX_BACKOFF_SECONDS

VIEWERS, PAUSE_SECONDS, SECONDS = 20, 2, 60
PAGES = (
    "",
    "sensors/",
    "sensors/?status=online",
    "reports/",
    "api/v1/readings/",
    "api/v1/frames/?{}",
)
PAN = """async () => {
  const { map } = await import("/static/map/ground.js");
  const gaps = [];
  let last = performance.now();
  for (let frame = 0; frame < 240; frame++) {
    if (frame % 30 === 0) map.panBy(frame % 60 ? [-300, -100] : [300, 100], { duration: 0.4 });
    await new Promise(requestAnimationFrame);
    gaps.push(-last + (last = performance.now()));
  }
  return gaps;
}"""


async def stay_connected(sensor: CheapSensor, port: int) -> None:
    """With the agent's own back-off."""
    backoff = 1.0
    while True:
        with contextlib.suppress(OSError):
            await sensor.connect(port)
            await sensor.closed.wait()
            backoff = 1
        await asyncio.sleep(random.uniform(0.5, 1) * backoff)
        backoff = min(2 * backoff, MAX_BACKOFF_SECONDS)


async def watch(site: Site, cookie: str, delays: list[float] | None) -> None:
    """One viewer times every reading. The others only take the updates."""
    address, headers = (
        site.url.replace("http", "ws") + "/ws/map/",
        {"Origin": site.url, "Cookie": cookie},
    )
    async with connect(address, additional_headers=headers, max_size=None) as socket:
        await socket.recv()
        async for text in socket:
            if delays is not None:
                now = time.time()
                delays += [now - heard[1] / 1000 for heard in msgspec.json.decode(text)["heard"]]


def look_with_chromium(site: Site) -> None:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(site.command("sign_in_link")["link"])
        started = time.monotonic()
        page.goto(f"{site.url}/map/")
        page.locator(".cluster").first.wait_for()
        print(f"The map is usable after {time.monotonic() - started:.1f} s (target: 2)")
        median, tail = np.percentile(page.evaluate(PAN), [50, 95])
        print(f"Frames while panning: median {median:.0f} ms, p95 {tail:.0f} ms")


def time_pages(browser: httpx.Client) -> None:
    span = [time.strftime("%FT%TZ", time.gmtime(time.time() - ago)) for ago in (900, 0)]
    for page in PAGES:
        address = "/" + page.format(f"since={span[0]}&until={span[1]}")
        times = [browser.get(address).raise_for_status().elapsed.total_seconds() for _ in range(5)]
        print(f"/{page}: median {np.median(times) * 1000:.0f} ms under this load")


async def run(site: Site, model: int, count: int, browser: httpx.Client) -> int:
    async def all_connected(what: str) -> None:
        started = time.monotonic()
        while not all(sensor.is_connected for sensor in sensors):  # noqa: ASYNC110
            await asyncio.sleep(0.2)
        print(f"{what}: all are sending after {time.monotonic() - started:.0f} s")

    sensors = [CheapSensor(number, model, PAUSE_SECONDS) for number in range(count)]
    tasks = [asyncio.create_task(stay_connected(sensor, site.port)) for sensor in sensors]
    await all_connected("Connecting at once")
    await asyncio.sleep(10)
    cookie, delays = (
        "; ".join(f"{name}={value}" for name, value in browser.cookies.items()),
        list[float](),
    )
    viewers = [
        asyncio.create_task(watch(site, cookie, None if n else delays)) for n in range(VIEWERS)
    ]
    server = psutil.Process(site.server.pid)
    server.cpu_percent()
    await asyncio.sleep(SECONDS)
    median, tail = np.percentile(delays, [50, 95]) * 1000
    print(f"To a viewer, {len(delays):,} readings: median {median:.0f} ms, p95 {tail:.0f} ms")
    everything = sum(process.memory_info().rss for process in [server, *server.children()])
    print(
        f"Server: {server.cpu_percent():.0f}% of a core, {server.memory_info().rss / 1e6:.0f} MB; "
        f"with its workers {everything / 1e6:.0f} MB"
    )
    for viewer in viewers:
        viewer.cancel()
    await asyncio.to_thread(time_pages, browser)
    await asyncio.to_thread(look_with_chromium, site)
    site.server.kill()
    await asyncio.to_thread(site.serve)
    await all_connected("After the server was killed and restarted")
    for sensor in sensors:
        sensor.is_stopped = True
    while any(sensor.sent > sensor.acknowledged for sensor in sensors):  # noqa: ASYNC110
        await asyncio.sleep(0.2)
    for task in tasks:
        task.cancel()
    return sum(sensor.acknowledged for sensor in sensors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sensors", type=int, default=5000)
    count = parser.parse_args().sensors
    with (
        site_with_sensors(count) as (site, model),
        httpx.Client(base_url=site.url, timeout=60, headers={"Connection": "close"}) as browser,
    ):
        # A fresh server, whose worker has not loaded the libraries for training.
        site.server.terminate()
        site.server.wait()
        site.serve()
        browser.get(site.command("sign_in_link")["link"])
        acknowledged = uvloop.run(run(site, model, count, browser))
        print(f"{acknowledged:,} readings were acknowledged, and {filed_readings():,} are stored")


if __name__ == "__main__":
    main()
