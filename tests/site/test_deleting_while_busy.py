"""One transaction deletes a row while another adds one that refers to it."""

import asyncio
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager, suppress
from functools import partial

import pytest
from django.db import connections
from django.utils import timezone

from devices import health, sensors
from devices.alerts import notices, rules
from devices.clocks import Clocks
from devices.database import GroupCommit, in_database
from devices.live.hub import Hub
from devices.models import Arrival, Destination, Notice, Rule, Sensor
from devices.readings import raw
from devices.readings.filing import file_everything
from escnas_web.demo.contents import remove_demo
from nas.datasets.models import Dataset
from nas.registry.models import ModelVersion
from nas.searches.models import Search
from nas.searches.starting import create_training
from sensors_agent.errors import InputError
from sensors_agent.protocol import Heartbeat
from tests.site.fleet import online, submit
from tests.site.test_history import windows


@contextmanager
def meanwhile(statement, rival):
    """Before each such statement, on any thread, `rival` gets as far as it can on another."""
    started = []

    def elsewhere():
        with closing(connections["default"]):
            rival()

    def interrupt(execute, sql, *others):
        if sql.startswith(statement):
            started.append(threads.submit(elsewhere))
            wait(started, timeout=0.5)
        return execute(sql, *others)

    sockets = asyncio.run(in_database(connections.__getitem__, "default"))
    with (
        ThreadPoolExecutor() as threads,
        connections["default"].execute_wrapper(interrupt),
        sockets.execute_wrapper(interrupt),
    ):
        yield
    assert started, "it never ran that statement"
    for each in started:
        each.result()


def commit(store, items):
    async def together():
        commits = GroupCommit(store)
        await asyncio.gather(*map(commits.submit, items))

    asyncio.run(together())


def test_removing_the_demo_costs_no_other_sensor_its_readings(publish_trained):
    demo, own = publish_trained(), publish_trained()
    ModelVersion.objects.filter(pk=demo.pk).update(synthetic=True)
    [made_up], [real] = online(1, "demo"), online(1, "real")
    Sensor.objects.filter(pk=made_up.pk).update(synthetic=True)
    with meanwhile('INSERT INTO "devices_arrival"', remove_demo):
        submit((made_up.pk, windows(demo, 1e9, 3)), (real.pk, windows(own, 1e9, 2)))
    file_everything()
    assert [found.place[1] for found in raw.newest(None)] == [real.pk] * 2
    assert list(ModelVersion.objects.all()) == [own]


def test_the_demo_goes_while_its_readings_keep_coming(version):
    ModelVersion.objects.update(synthetic=True)
    demo = sensors.register("demo", 0, 0, synthetic=True)[0]
    readings = demo.pk, windows(version, 1e9, 1)
    with meanwhile('DELETE FROM "registry_modelversion"', lambda: submit(readings)):
        assert remove_demo() == []
    assert not ModelVersion.objects.exists()
    assert not Arrival.objects.exists()


@pytest.mark.parametrize("is_urgent", [True, False])
def test_a_deleted_sensor_costs_no_other_its_heartbeat(database, is_urgent):
    gone, stays = online(2)
    hub = Hub()
    hub.heartbeats = {s.pk: (Heartbeat(), Clocks(s.pk, None)) for s in (gone, stays)}
    with meanwhile("UPDATE devices_sensor", lambda: sensors.delete(gone, "ada")):
        if is_urgent:
            commit(health.record_heartbeats, hub.heartbeats.values())
        else:
            asyncio.run(hub.save())
    assert [sensor.samples.count() for sensor in Sensor.objects.all()] == [1]


def test_a_sensor_goes_while_it_keeps_reporting(database):
    [sensor] = online(1)
    report = partial(commit, health.record_heartbeats, [(Heartbeat(), Clocks(sensor.pk, None))])
    with meanwhile('DELETE FROM "devices_sensor" ', report):
        sensors.delete(sensor, "ada")
    assert not Sensor.objects.exists()


@pytest.fixture
def alert_all(database):
    destination = notices.add_destination("Desk", "json://127.0.0.1/", "ada")
    rule = rules.add_rule("ada", "Silence", "outage", 600, destinations=[destination]).pk
    episodes = [rules.Episode(s.pk, timezone.now(), "has been offline") for s in online(2)]
    return lambda: rules.raise_alerts(rule, episodes)


def test_a_deleted_sensor_costs_no_other_its_alert(alert_all):
    gone, stays = Sensor.objects.all()
    with meanwhile('INSERT INTO "devices_alert"', lambda: sensors.delete(gone, "ada")):
        alert_all()
    assert Notice.objects.get().alert.sensor == stays


@pytest.mark.parametrize("kind", [Rule, Destination])
def test_a_rule_or_a_destination_goes_while_alerts_are_raised(alert_all, kind):
    with meanwhile(f'DELETE FROM "{kind._meta.db_table}" ', alert_all):
        rules.remove(kind.objects.get(), "ada")
    assert not kind.objects.exists()


def test_a_dataset_goes_while_training_on_it_is_started(dataset):
    def start():
        with suppress(InputError):
            create_training(dataset, "compact-w8-d2-t20")

    with meanwhile('DELETE FROM "datasets_dataset"', start):
        dataset.discard()
    assert not Dataset.objects.exists()
    assert not Search.objects.exists()
