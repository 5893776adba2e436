import asyncio
import json
import time
from importlib import import_module
from unittest.mock import AsyncMock, Mock

from django.core.management import call_command
from django.db import OperationalError, connection
from django.db.migrations import RunPython
from django.db.migrations.executor import MigrationExecutor

from devices import sensors
from devices.live.hub import Hub
from devices.live.map_socket import MapSocket
from devices.readings import filing, records
from devices.readings.records import Layouts
from sensors_agent.protocol import Reading


def test_a_viewer_that_falls_behind_gets_everything_and_holds_nobody_up(version):
    one, two = (sensors.register(name, 0, 0)[0].pk for name in ("one", "two"))
    layout, hub = Layouts()[version.pk], Hub()
    hub.viewers = 2

    def hear(sensor):
        reading = Reading(1, 0, 0, version.pk, b"\0\0\xff", -40)
        hub.add(layout, records.pack(sensor, reading, time.time(), 0))
        hub.digest()

    async def watch():
        slow = quick = (await hub.next_update(None))[0]
        for sensor in (one, two):
            hear(sensor)
            quick, text = await hub.next_update(quick)
            assert [heard[0] for heard in json.loads(text)["heard"]] == [sensor]
        return json.loads((await hub.next_update(slow))[1])

    caught_up = asyncio.run(watch())
    assert caught_up["complete"]
    assert [heard[0] for heard in caught_up["heard"]] == [one, two]


def test_a_map_whose_updates_fail_is_closed_so_that_it_connects_again(database, admin_client):
    cookies = admin_client.cookies.output(attrs=[], header="", sep=";").encode()
    headers = {b"origin": b"http://here", b"host": b"here", b"cookie": cookies}
    hub = Mock(viewers=0, next_update=AsyncMock(side_effect=OperationalError))

    async def watch():
        incoming, sent = asyncio.Queue(), asyncio.Queue()
        incoming.put_nowait({"type": "websocket.connect"})
        socket = MapSocket(hub, {"headers": headers}, incoming.get, sent.put)
        running = asyncio.create_task(socket.run())
        events = [await asyncio.wait_for(sent.get(), 5) for _ in range(2)]
        incoming.put_nowait({"type": "websocket.disconnect"})
        await running
        return events[-1]["code"]

    assert asyncio.run(watch()) == (1011 if connection.vendor == "sqlite" else 1013)
    assert hub.viewers == 0


def test_readings_that_were_stored_as_rows_survive_the_migration(
    version, admin_client, monkeypatch
):
    # Going back would lose readings, so only this test may.
    for step in import_module("devices.migrations.0003_blocks_and_alerts").Migration.operations:
        monkeypatch.setattr(step, "reverse_code", RunPython.noop, raising=False)
    sensor, before = sensors.register("one", 0, 0)[0], ("devices", "0002_fleet")
    try:
        call_command("migrate", *before, verbosity=0)
        old = MigrationExecutor(connection).loader.project_state(before).apps
        old.get_model("devices", "Reading").objects.create(
            sensor_id=sensor.pk, model_id=version.pk, boot=9, seq=3, time_ms=10**12,
            score_steps=b"\x10\xe0\x10", level_tenths=-415,
        )  # fmt: skip
    finally:
        call_command("migrate", verbosity=0)
    filing.file_everything()
    [row] = admin_client.get("/api/v1/readings/").json()["results"]
    assert [row[name] for name in ("boot", "seq", "time", "label", "level_db")] == [
        9, 3, "2001-09-09T01:46:40Z", "engine", -41.5,
    ]  # fmt: skip
