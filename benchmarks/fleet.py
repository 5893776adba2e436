"""How fast a model reaches one real agent, and then a fleet of simulated sensors.

The simulated ones speak the real protocol: they enrol, send heartbeats and readings, fetch the
bundle and check its signature. They do not run it. They share the machine with the server.
"""

import argparse
import asyncio
import contextlib
import itertools
import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
from websockets.asyncio.client import ClientConnection, connect

from benchmarks._processes import Site, running_site, wait_for
from escnas_web.demo import sounds
from nas.engine.architectures.compact import THOROUGH
from sensors_agent import protocol
from sensors_agent.bundle import unpack
from sensors_agent.enrolment import Identity, load_or_enrol
from sensors_agent.frontend import window_seconds
from sensors_agent.manifest import Manifest
from sensors_agent.tasks import until_first_failure

SWITCHES = 12


class SimulatedSensor:
    def __init__(self, identity: Identity) -> None:
        self._identity = identity
        self._manifest: Manifest | None = None
        self.is_connected = False

    async def run(self) -> None:
        identity = self._identity
        await asyncio.sleep(random.uniform(0, protocol.HEARTBEAT_SECONDS))
        async with connect(
            "ws" + identity.server.removeprefix("http") + protocol.SOCKET_PATH,
            additional_headers=identity.headers,
            open_timeout=60,
        ) as socket:
            await socket.send(protocol.encode(protocol.Hello(1, "simulated", "simulated", None)))
            self.is_connected = True
            await until_first_failure(self._obey(socket), self._beat(socket), self._read(socket))

    async def _obey(self, socket: ClientConnection) -> None:
        async for frame in socket:
            order = protocol.decode(frame, protocol.from_server)
            assert not isinstance(order, protocol.Refusal), order
            if isinstance(order, protocol.Assign):
                await socket.send(protocol.encode(protocol.Report(order.delivery, "started")))
                content = await asyncio.to_thread(self._identity.request, order.path)
                self._manifest = unpack(content, self._identity.public_key).manifest
                assert self._manifest.model == order.model
                await socket.send(protocol.encode(protocol.Report(order.delivery, "done", "", 1)))

    async def _beat(self, socket: ClientConnection) -> None:
        while True:
            await socket.send(protocol.encode(protocol.Heartbeat()))
            await asyncio.sleep(protocol.HEARTBEAT_SECONDS)

    async def _read(self, socket: ClientConnection) -> None:
        for seq in itertools.count():
            await asyncio.sleep(window_seconds(self._manifest.front_end) if self._manifest else 1)
            if manifest := self._manifest:
                scores = random.randbytes(len(manifest.labels))
                reading = protocol.Reading(1, seq, time.time(), manifest.model, scores, -40)
                await socket.send(protocol.encode(protocol.Readings(seq, [reading])))


def seconds_to_roll_out(site: Site, model: str, pause: float, **audience: object) -> float:
    """From the request until the server says that it is done."""
    started = time.monotonic()
    rollout = site.api("rollouts/", {"model": model, "at_once": True, **audience})["id"]
    wait_for(lambda: len(site.api(f"history/?rollout={rollout}")["results"]) > 1, 300, pause)
    seconds = time.monotonic() - started
    assert {row["state"] for row in site.api(f"rollouts/{rollout}/")["deliveries"]} == {"done"}
    return seconds


def time_one_sensor(site: Site, models: list[str], company: str) -> None:
    turns = itertools.islice(itertools.cycle(models), SWITCHES)
    times = [seconds_to_roll_out(site, model, 0.05, sensors=["real"]) for model in turns]
    print(
        f"One sensor, {company}: median {statistics.median(times):.2f} s, worst {max(times):.2f} s"
    )


async def time_the_fleet(site: Site, models: list[str], count: int) -> None:
    def enrolled(number: int) -> SimulatedSensor:
        code = site.add_sensor(f"simulated {number}", groups=["simulated"])["enrol_code"]
        (state := site.folder / str(number)).mkdir()
        return SimulatedSensor(load_or_enrol(state, site.url, code))

    def measure() -> None:
        wait_for(lambda: all(sensor.is_connected for sensor in sensors), 120)
        for model in models:
            seconds = seconds_to_roll_out(site, model, 0.25, groups=["simulated"])
            print(f"{count:,} sensors fetch and verify {model}: {seconds:.1f} s", flush=True)
        time_one_sensor(site, models, f"among {count:,}")
        print(f"The server holds {psutil.Process(site.server.pid).memory_info().rss / 1e6:.0f} MB")

    sensors = list(map(enrolled, range(count)))
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(count + 1))
    running = asyncio.create_task(until_first_failure(*(sensor.run() for sensor in sensors)))
    await asyncio.to_thread(measure)
    running.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await running


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sensors", type=int, default=1000)
    options = parser.parse_args()
    with running_site() as site:
        sounds.write_dataset(folder := site.folder / "sounds", 5)
        # Three, so that each is in neither of the real agent's slots when its turn comes.
        models = site.train(folder, 3, architecture=THOROUGH.name, epochs=1)
        invitation = site.add_sensor("real")
        site.agent("real", invitation["enrol_code"], folder)
        wait_for(lambda: site.api(f"sensors/{invitation['id']}/")["status"] == "online")
        time_one_sensor(site, models, "alone")
        asyncio.run(time_the_fleet(site, models, options.sensors))


if __name__ == "__main__":
    main()
