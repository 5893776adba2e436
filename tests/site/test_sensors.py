import time
from contextlib import nullcontext
from datetime import datetime, timedelta

import pytest
from django.core.management import CommandError
from django.utils import timezone
from msgspec import structs

from devices import sensors
from devices.clocks import Clocks, load_earlier, save_current
from devices.models import Sensor
from devices.readings import raw
from devices.rollouts.reports import record_report
from escnas_web.demo import running
from escnas_web.demo.contents import demo_exists, remove_demo
from nas.datasets.models import Dataset
from nas.registry.models import ModelVersion
from nas.searches.starting import create_training
from sensors_agent import protocol
from sensors_agent.errors import InputError
from tests.site.fleet import roll_out, submit

pytestmark = pytest.mark.usefixtures("database")
TOKEN = "t" * 40


def enrol(client, code, token=TOKEN):
    return client.post("/api/v1/enrol/", {"code": code, "token": token}, "application/json")


def reading(model, seq, scores=b"\x10\xe0\x10"):
    return protocol.Reading(
        boot=9, seq=seq, time=1e9 + seq, model=model, scores=scores, level_db=-41.5
    )


def test_a_code_works_once(client):
    _, code = sensors.register("Gate", 1, 2)
    assert enrol(client, f" {code.lower()}\n").json()["sensor"] == "Gate"
    assert enrol(client, code).status_code == 200, "the same agent may ask again"
    assert "already been used" in enrol(client, code, "u" * 40).json()["detail"]
    assert sensors.authenticate(f"Sensor {TOKEN}").name == "Gate"
    assert sensors.authenticate(f"Sensor {'u' * 40}") is sensors.authenticate("Sensor ") is None


def test_wrong_replaced_and_expired_codes_are_refused(client):
    sensor, old = sensors.register("Gate", 1, 2)
    new = sensors.issue_code(sensor)
    Sensor.objects.update(code_expires_at=timezone.now() - timedelta(seconds=1))
    for code, cause in [("NONSENSE", "wrong"), (old, "replaced"), (new, "expired")]:
        response = enrol(client, code)
        assert (response.status_code, cause in response.json()["detail"]) == (400, True)
    assert Sensor.objects.get().status == "not enrolled"


@pytest.mark.parametrize(
    ("name", "lat", "lon", "cause"),
    [
        ("a", "91", "0", "Latitude"),
        ("a", "0", "nan", "Longitude"),
        (" ", "0", "0", "name"),
        ("a\x1b", "0", "0", "control"),
    ],
)
def test_bad_sensors_are_refused(escnas, name, lat, lon, cause):
    with pytest.raises(CommandError, match=cause):
        escnas("add_sensor", name, "--lat", lat, "--lon", lon)
    assert not Sensor.objects.exists()


def test_moving_keeps_the_earlier_placement(admin_client):
    sensor, _ = sensors.register("Gate", -33.9, 151.2)
    moved = admin_client.post(
        f"/api/v1/sensors/{sensor.pk}/move/", {"latitude": 3, "longitude": 4}
    ).json()
    assert [moved["latitude"], *(place["latitude"] for place in moved["placements"])] == [
        3,
        3,
        -33.9,
    ]


def test_resent_readings_are_stored_once_and_bad_ones_disturb_nothing(version, admin_client):
    one, two = (sensors.register(name, 0, 0)[0].pk for name in ("one", "two"))
    refusals = submit(
        (one, [reading(version.pk, 0), reading(version.pk, 1)]),
        (one, [reading(version.pk, 1), reading(999, 2), reading(version.pk, 3)]),
        (two, [reading(version.pk, 0, b"\x01")]),
        (12345, [reading(version.pk, 0)]),
    )
    assert refusals == [
        "",
        "Reading 2 names model 999, which does not exist.",
        "Reading 0 has 1 scores, but street-v1 has 3 classes.",
        "",
    ]
    first = admin_client.get("/api/v1/readings/?sensor=one&limit=2").json()
    [last] = admin_client.get(first["next"]).json()["results"]
    assert [row["seq"] for row in first["results"]] == [3, 1]
    assert last == {
        "sensor": "one", "synthetic": False, "boot": 9, "seq": 0, "time": "2001-09-09T01:46:40Z",
        "clock": "unchecked",
        "model": "street-v1", "label": "engine", "labels": ["engine"], "level_db": -41.5,
        "max_db": -41.5, "unit": "dBFS",
        "scores": {"birds": 0.0625, "engine": 0.875, "siren": 0.0625},
    }  # fmt: skip
    between = "since=2001-09-09T01:46:41Z&until=2001-09-09T01:46:43Z"
    assert [
        row["seq"] for row in admin_client.get(f"/api/v1/readings/?{between}").json()["results"]
    ] == [1]
    assert admin_client.get("/api/v1/readings/?sensor=typo").status_code == 400


def test_a_wrong_clock_is_corrected_and_flagged_even_for_an_earlier_boot(version, admin_client):
    sensor, _ = sensors.register("one", 0, 0)
    now, two_days = time.time(), 2 * 86_400
    earlier = Clocks(sensor.pk, current=1)
    earlier.observe(5000)
    save_current([earlier])
    clocks = Clocks(sensor.pk, current=2)
    load_earlier([clocks])
    for uptime in (100, 40):  # the second message was a minute on its way
        clocks.observe(uptime)
    assert clocks.error(now - two_days, 100) == pytest.approx(-two_days, abs=5)
    cases = [
        (2, 90, now - 10, "right", now - 10),
        (2, 90, now - two_days, "corrected", now - 10),
        (1, 1400, now - two_days, "corrected", now - 3600),
        (3, 90, now - two_days, "unchecked", now - two_days),
    ]
    readings = [
        structs.replace(reading(version.pk, seq), clock=clock, uptime=uptime, time=stated)
        for seq, (clock, uptime, stated, _, _) in enumerate(cases)
    ]
    submit((sensor.pk, readings, clocks))
    rows = sorted(admin_client.get("/api/v1/readings/").json()["results"], key=lambda r: r["seq"])
    assert [row["clock"] for row in rows] == [case[3] for case in cases]
    stored = [datetime.fromisoformat(row["time"]).timestamp() for row in rows]
    assert stored == pytest.approx([case[4] for case in cases], abs=5)


def test_a_backlog_neither_shows_as_live_nor_replaces_what_is(version):
    sensor, _ = sensors.register("one", 0, 0)
    Sensor.objects.update(credential_hash="x", connection="x", seen_at=timezone.now())
    old = reading(version.pk, 0)
    from_an_unseen_boot = structs.replace(old, seq=1, time=time.time(), clock=5, uptime=1)
    submit((sensor.pk, [old, from_an_unseen_boot]))
    assert not Sensor.objects.get().is_listening
    submit((sensor.pk, [structs.replace(old, seq=2, time=time.time(), scores=b"\0\0\xff")]))
    submit((sensor.pk, [structs.replace(old, seq=3)]))
    assert (Sensor.objects.get().is_listening, Sensor.objects.get().labels) == (True, ["siren"])


def test_revoking_cuts_one_sensor_off_and_keeps_its_readings(version, escnas, client):
    (one, code), (_, other_code) = sensors.register("one", 0, 0), sensors.register("two", 0, 0)
    sensors.enrol(code, TOKEN)
    sensors.enrol(other_code, "u" * 40)
    submit((one.pk, [reading(version.pk, 0)]))
    assert escnas("change_sensor", "one", "revoke")["status"] == "not enrolled"
    assert sensors.authenticate(f"Sensor {TOKEN}") is None
    assert enrol(client, code).status_code == 400
    assert sensors.authenticate(f"Sensor {'u' * 40}").name == "two"
    assert len(raw.newest(one.pk)) == 1


def test_the_api_refuses_misspelt_filters_and_addresses(admin_client):
    sensors.register("Caf\u00e9", 0, 0)
    assert admin_client.get("/api/v1/readings/?sensor=Cafe\u0301").status_code == 200
    assert (
        "Unknown parameter 'sensr'"
        in admin_client.get("/api/v1/readings/?sensr=x").json()["detail"]
    )
    assert "ends with a slash" in admin_client.post("/api/v1/sensors").json()["detail"]


def test_a_devices_measurement_replaces_the_estimate_everywhere(
    version, dataset, escnas, admin_client
):
    sensor, _ = sensors.register("pi", 0, 0)
    Sensor.objects.update(hardware="Raspberry Pi 3 Model B Plus Rev 1.3")
    assert "measured by a sensor" not in admin_client.get("/models/street-v1/").text
    delivery = roll_out(version, [sensor]).deliveries.get()
    record_report(sensor.pk, protocol.Report(delivery.pk, "done", latency_ms=5024))

    assert "5,024 ms, measured by a sensor" in admin_client.get("/models/street-v1/").text
    times = escnas("describe", "compact-w8-d2", "--classes", 3)["device_times"]
    assert times == admin_client.get("/api/v1/models/street-v1/").json()["device_times"]
    assert times["pi-3"] == {"ms_per_window": 5024, "ms_per_second": 2000, "measured": True}
    assert times["esp32-s3"]["measured"] is False
    with pytest.raises(InputError, match=r"2,000\.0 ms of measured time"):
        create_training(dataset, "compact-w8-d2", target="raspberry-pi")


def test_a_sensor_can_fetch_only_its_own_bundles(version, client):
    (one, code), (two, _) = sensors.register("one", 0, 0), sensors.register("two", 0, 0)
    sensors.enrol(code, TOKEN)
    own, other = (roll_out(version, [sensor]).deliveries.get().pk for sensor in (one, two))
    headers = {"Authorization": f"Sensor {TOKEN}"}
    assert (
        client.get(f"/api/v1/deliveries/{own}/bundle/", headers=headers).content
        == version.read_bundle()
    )
    assert client.get(f"/api/v1/deliveries/{other}/bundle/", headers=headers).status_code == 404
    assert client.get("/api/v1/readings/", headers=headers).status_code == 401


def test_waiting_for_an_offline_sensor_fails_and_says_why(version, escnas):
    sensors.register("Gate", 0, 0)
    assert escnas("rollout", "street-v1", "--all")["state"] == "pending"
    with pytest.raises(CommandError, match="Gate has not answered"):
        escnas("rollout", "street-v1", "--sensor", "Gate", "--wait", "--timeout", 0.1)


def test_removing_the_demo_keeps_what_the_users_own_sensor_needs(version):
    Dataset.objects.update(synthetic=True)
    ModelVersion.objects.update(synthetic=True)
    own, demo = sensors.register("own", 0, 0)[0], sensors.register("demo", 0, 0, synthetic=True)[0]
    submit((own.pk, [reading(version.pk, 0)]), (demo.pk, [reading(version.pk, 0)]))
    assert remove_demo() == ["street-v1"]
    assert not demo_exists()
    assert [found.place[1] for found in raw.newest(None)] == [own.pk]


def test_the_demo_runs_on_when_its_sensors_cannot_take_its_model(version, monkeypatch):
    ModelVersion.objects.update(synthetic=True)
    sensors.pin(sensors.register("demo", 0, 0, synthetic=True)[0], "ada")
    said = []
    monkeypatch.setattr(running, "_agent", lambda *_: nullcontext())
    monkeypatch.setattr(running, "demo_exists", lambda: not said)
    running.run_demo("http://127.0.0.1", said.append)
    assert said == [
        "nothing was rolled out. No chosen sensor can take street-v1. demo: It is pinned."
    ]


def test_lists_of_over_a_thousand_sensors(version, admin_client):
    fleet = Sensor.objects.bulk_create(
        Sensor(name=f"s{n}", latitude=0, longitude=0) for n in range(1100)
    )
    roll_out(version, fleet)
    submit(*((sensor.pk, [reading(version.pk, 0)]) for sensor in fleet))
    for kind in ("sensors", "readings"):
        assert len(admin_client.get(f"/api/v1/{kind}/?limit=1000").json()["results"]) == 1000
    [rollout] = admin_client.get("/api/v1/rollouts/").json()["results"]
    assert rollout["counts"] == {"pending": 1100}
    assert len(admin_client.get(f"/api/v1/rollouts/{rollout['id']}/").json()["deliveries"]) == 1100
