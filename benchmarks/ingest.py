"""Readings a second from 1,000 sockets, one to a message, against a textbook Channels consumer.

Each socket sends its next reading when the last is acknowledged. The load shares the machine.
Set BENCHMARK_DATABASE_URL to an empty database for PostgreSQL.
"""

import asyncio
import socket
import time
from pathlib import Path

import uvloop

from benchmarks._crowd import CheapSensor, filed_readings, site_with_sensors
from benchmarks._processes import wait_for

SOCKETS, SECONDS = 1000, 30


async def load(port: int, model: int) -> tuple[float, int]:
    """Acknowledgements a second, and their number in all."""
    sensors = [CheapSensor(number, model) for number in range(SOCKETS)]
    for sensor in sensors:
        await sensor.connect(port)
    while not all(sensor.is_connected for sensor in sensors):  # noqa: ASYNC110
        await asyncio.sleep(0.1)
    started, before = time.monotonic(), sum(sensor.acknowledged for sensor in sensors)
    await asyncio.sleep(SECONDS)
    rate = (sum(sensor.acknowledged for sensor in sensors) - before) / (time.monotonic() - started)
    for sensor in sensors:
        sensor.is_stopped = True
    await asyncio.sleep(3)
    return rate, sum(sensor.acknowledged for sensor in sensors)


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


def main() -> None:
    with site_with_sensors(SOCKETS) as (site, model):
        from devices.models import Block

        ours, acknowledged = uvloop.run(load(site.port, model))
        early = sum(Block.objects.values_list("count", flat=True))
        assert filed_readings() == acknowledged
        print(
            f"Ours: {ours:,.0f} a second; {early / acknowledged:.0%} were rolled up during the run"
        )
        site.server.terminate()
        site.server.wait()
        site.environment["PYTHONPATH"] = str(Path(__file__).parents[1])
        site.start("python", "-m", "benchmarks._textbook", site.port, log="textbook.log")
        wait_for(lambda: is_listening(site.port))
        theirs, _ = uvloop.run(load(site.port, model))
        print(f"Textbook: {theirs:,.0f} a second\n{ours / theirs:.1f} times as many (target: 8)")


if __name__ == "__main__":
    main()
