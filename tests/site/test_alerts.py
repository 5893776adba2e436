import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest
from django.db import connections, transaction
from django.utils import timezone

from devices import sensors
from devices.alerts import notices, outages, rules
from devices.alerts.sounds import SoundWatch
from devices.live.hub import Hub
from devices.models import Alert, Group, Notice, Sensor
from devices.readings import calendar
from devices.readings.calibration import calibrate
from sensors_agent.errors import InputError
from tests.site.fleet import LONG_AGO, beat, online, submit
from tests.site.test_history import BIRDS, SIREN, WINDOW, windows


@pytest.fixture
def hear(version):
    watch, start = SoundWatch(), time.time() - 25

    def play(sensor, first, count, scores=SIREN, level=-40, ago=0):
        """Returns the number of alerts so far."""
        hub = Hub()
        run = windows(version, start - ago + first * WINDOW, count, level, scores)
        submit((sensor.pk, run), hub=hub)
        watch.load_rules()
        watch.raise_alerts(watch.hear(hub.digest()))
        return Alert.objects.count()

    return play


def test_a_class_must_last_in_its_group_and_alerts_once(hear):
    [inside], [outside] = online(1, groups=["park"]), online(1, "other")
    rules.add_rule("ada", "Sirens", "sound", 7, "siren", group=Group.objects.get())
    assert hear(outside, 0, 5) == hear(inside, 0, 2) == hear(inside, 0, 2) == 0
    assert hear(inside, 2, 1, BIRDS) == hear(inside, 3, 2) == 0, "birds broke the run"
    assert hear(inside, 5, 1) == hear(inside, 6, 3) == 1
    assert Alert.objects.get().message.startswith("Sirens: s0 has heard siren since")


@pytest.mark.parametrize(("minutes", "alerts"), [(15, 1), (0, 2)])
def test_a_new_episode_waits_for_the_cool_down(hear, minutes, alerts):
    [sensor] = online(1)
    rules.add_rule("ada", "Sirens", "sound", 0, "siren", cool_down_minutes=minutes)
    assert hear(sensor, 0, 1) == 1
    time.sleep(0.01)
    assert hear(sensor, 15, 1) == hear(sensor, 16, 1) == alerts


def test_a_backlog_raises_nothing(hear):
    rules.add_rule("ada", "Sirens", "sound", 0, "siren")
    assert hear(online(1)[0], 0, 50, ago=600) == 0


def test_a_rule_keeps_to_its_hours(hear, settings):
    hour = calendar.local(calendar.now_ms()).hour
    settings.DAY_HOURS = [21, 22, 23] if 1 <= hour <= 19 else [5, 6, 7]  # so that it is night
    for hours in ("day", "evening", "night"):
        rules.add_rule("ada", hours, "sound", 0, "siren", hours=hours)
    hear(online(1)[0], 0, 1)
    assert Alert.objects.get().rule.name == "night"


def test_only_a_calibrated_level_can_pass_a_limit(hear):
    calibrated, uncalibrated = online(2)
    calibrate(calibrated, "ada", -26)
    rules.add_rule("ada", "Loud", "level", level_db=70)
    assert hear(uncalibrated, 0, 1, level=80) == hear(calibrated, 0, 1, level=-50.1) == 0
    assert hear(calibrated, 1, 1, level=-49.9) == 1


def test_offline_and_deaf_sensors_alert_once_for_each_outage(database, admin_client):
    gone, deaf, briefly_deaf, _ = online(4)
    rules.add_rule("ada", "Down", "outage", 600, cool_down_minutes=0)
    for sensor in (deaf, briefly_deaf):
        beat(sensor, microphone="missing")
    Sensor.objects.filter(pk=gone.pk).update(seen_at=timezone.now() - timedelta(minutes=11))
    Sensor.objects.filter(pk=deaf.pk).update(deaf_since=timezone.now() - timedelta(minutes=11))
    outages.check(awake_since=timezone.now())
    assert not Alert.objects.exists(), "the server itself has only just returned"
    for _ in range(2):
        outages.check(LONG_AGO)
    listed = admin_client.get("/api/v1/alerts/?open=true").json()["results"]
    assert sorted(row["message"].split(" since")[0] for row in listed) == [
        "Down: s0 has been offline",
        "Down: s1 has been deaf",
    ]
    done = admin_client.post(f"/api/v1/alerts/{listed[0]['id']}/acknowledge/").json()
    assert done["acknowledged_by"] == "admin"
    assert len(admin_client.get("/api/v1/alerts/?open=true").json()["results"]) == 1


def test_a_storm_is_one_message_and_a_failed_delivery_is_retried(database, receiver, admin_client):
    destination = notices.add_destination("hook", receiver.url, "ada")
    rules.add_rule("ada", "Down", "outage", 600, destinations=[destination])
    online(25)
    Sensor.objects.update(seen_at=LONG_AGO)
    outages.check(LONG_AGO)
    receiver.status = 500
    for _ in range(2):
        asyncio.run(notices.send_due())
    assert len(receiver.messages) == 1
    page = admin_client.get("/alerts/").text
    assert "hook: retrying" in page
    assert "127.0.0.1" not in page + admin_client.get("/api/v1/destinations/").text
    receiver.status = 200
    Notice.objects.update(due_at=timezone.now())
    asyncio.run(notices.send_due())
    assert receiver.messages[1]["title"] == "25 ESC-NAS alerts"
    assert receiver.messages[1]["message"].endswith("And 5 more.")
    assert not Notice.objects.exists()


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"kind": "sound", "label": "sirne"}, "No class is called 'sirne'"),
        ({"kind": "level"}, "Give a level"),
        ({"kind": "outage", "seconds": 1}, "needs 30 to"),
    ],
)
def test_a_rule_that_could_never_be_right_is_refused(version, fields, cause):
    with pytest.raises(InputError, match=cause):
        rules.add_rule("ada", "Rule", **fields)


@pytest.mark.parametrize(
    "add",
    [
        lambda: rules.add_rule("ada", "Twice", "outage", 600),
        lambda: notices.add_destination("Twice", "json://127.0.0.1/", "ada"),
        lambda: sensors.register("Twice", 0, 0),
    ],
    ids=["rule", "destination", "sensor"],
)
def test_the_second_of_a_double_click_is_refused_by_name(database, add):
    def add_elsewhere():
        with closing(connections["default"]):
            add()

    with ThreadPoolExecutor(1) as thread:
        with transaction.atomic():
            add()
            second = thread.submit(add_elsewhere)
            time.sleep(0.3)  # for it to get as far as it can before this commit
        with pytest.raises(InputError, match="called 'Twice' exists"):
            second.result()
