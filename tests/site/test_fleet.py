import csv
import io
import time
from datetime import timedelta
from unittest.mock import Mock
from urllib.parse import unquote

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError
from django.utils import timezone
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from devices import benchmarks, esp32, sensor_table, sensors
from devices.alerts import rules
from devices.management.commands import benchmark as benchmark_command
from devices.models import Benchmark, Group, HealthSample, Sensor
from devices.retiring import delete_model
from escnas_web.demo.contents import remove_demo
from sensors_agent import protocol
from sensors_agent.errors import InputError
from tests.site.fleet import LONG_AGO, beat, behave, disconnect, fresh, online, roll_out

pytestmark = pytest.mark.usefixtures("database")
CLEAN = "name,latitude,longitude,groups\nCafé,52.5,-4.25,parks; west\nDam,-1.5,3,Parks\n"


def imported(text):
    sensor_table.import_sensors(io.BytesIO(text.encode()), "sensors.csv", "ada")
    return [
        (sensor.name, sensor.latitude, sensor.longitude, [str(g) for g in sensor.groups.all()])
        for sensor in Sensor.objects.all()
    ]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeffOur sensors\r\n\r\nName;Lat;Lon;Group\r\nCafe\u0301;52,5;-4,25;parks, west\r\n"
        ";;;\r\n Dam ;−1,5;3,0;parks\r\n",
        "LNG\tLAT\tNAME\tGROUPS\tNotes\n4.25° W\t52.5°N\tCafé\tparks|west\tx\n"
        "3E\t1.5 s\tDam\tparks",
    ],
    ids=["clean", "european", "typed"],
)
def test_a_table_gives_the_same_sensors_however_it_was_saved(text):
    expected = [("Café", 52.5, -4.25, ["parks", "west"]), ("Dam", -1.5, 3, ["parks"])]
    assert imported(text) == imported(text) == expected
    assert Sensor.objects.first().placements.count() == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN + "Far,95,0,", "line 4: Latitude runs"),
        (CLEAN + "Dam,1,1,", "line 4: Dam is on line 3 too"),
        (CLEAN + "Odd,52°22'N,1,", "line 4: The latitude .* is not in decimal degrees"),
        (CLEAN + "Swapped,4.9 E,52.3 N,", "line 4: The latitude"),
        ("name,lat\na,1", "needs a longitude column"),
        ("name,lat,lon\n" + "a,1,1\n" * 10_001, "1 to 10,000 sensors"),
        (CLEAN + f"Long,{'1' * 100_000}x,1,", "line 4: The latitude"),
    ],
    ids=["range", "twice", "minutes", "swapped", "column", "size", "long"],
)
def test_a_bad_table_names_the_cause_and_imports_nothing(text, cause):
    with pytest.raises(InputError, match=cause):
        imported(text)
    assert not Sensor.objects.exists()
    assert not Group.objects.exists()


def test_a_large_table_adds_moves_and_invites_in_a_few_queries(django_assert_max_num_queries):
    kept, moved = online(2, groups=["old"])
    rows = ["name,lat,lon,group", f"{kept},0,0,new", f"{moved},1,2,old"]
    rows += [f"n{number},5,{number / 10},New" for number in range(1200)]
    with django_assert_max_num_queries(150):
        codes = dict(sensor_table.import_sensors(io.BytesIO("\n".join(rows).encode()), "a", "ada"))
    assert (codes[kept], codes[moved], len(set(codes.values()))) == ("", "", 1201)
    assert [[*map(str, one.groups.all())] for one in (kept, moved)] == [["new", "old"], ["old"]]
    assert (kept.placements.count(), moved.placements.count(), fresh(moved).longitude) == (1, 2, 2)
    last = sensors.enrol(list(codes.values())[-1], "t" * 40)
    assert (last.name, last.placements.get().longitude) == ("n1199", 119.9)
    assert Group.objects.get(name="new").sensors.count() == 1201


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)
@given(st.floats(-90, 90), st.sampled_from(".,"))
def test_any_latitude_survives_a_table(latitude, mark):
    [(_, stored, _, _)] = imported(f"name;lat;lon\na;{str(latitude).replace('.', mark)};0")
    assert stored == pytest.approx(latitude)


def test_the_page_offers_the_install_commands_with_names_kept_as_text(admin_client):
    upload = SimpleUploadedFile("sensors.csv", b"name,lat,lon\n=1+1,0,0")
    link = admin_client.post("/sensors/import/", {"file": upload}).context["download"]
    [row] = csv.DictReader(io.StringIO(unquote(link.partition(",")[2]).lstrip("\ufeff")))
    assert row["name"] == "'=1+1"
    assert sensors.enrol(row["install_command"].split()[-1], "t" * 40).name == "=1+1"


def test_the_fleet_is_filtered_by_status_group_model_and_text(version, admin_client):
    well, deaf, dropping, stopped, gone = online(5, groups=["park"])
    sensors.register("new", 0, 0)
    roll_out(version, [well, stopped])
    behave()
    beat(deaf, microphone="silent")
    beat(dropping, dropped_windows=3, dropped_readings=1234)
    Sensor.objects.filter(pk=stopped.pk).update(heard_at=LONG_AGO, active_since=LONG_AGO)
    disconnect(gone)
    for query, names in {
        "status=online": ["s0"],
        "status=deaf": ["s1"],
        "status=late": ["s2", "s3"],
        "status=offline&group=park": ["s4"],
        "status=late&model=street-v1": ["s3"],
        "search=NE": ["new"],
    }.items():
        assert [s.name for s in admin_client.get(f"/sensors/?{query}").context["page_obj"]] == names
        listed = admin_client.get(f"/api/v1/sensors/?{query}").json()["results"]
        assert sorted(row["name"] for row in listed) == names
    Sensor.objects.filter(pk=well.pk).update(seen_at=LONG_AGO)
    for sensor in Sensor.objects.all():
        assert sensor.is_connected == (sensor.status not in ("offline", "not enrolled"))
    page = admin_client.get(f"/sensors/{dropping.pk}/").text
    assert "3 windows unheard, 1,234 readings unsent" in page


def test_health_samples_never_outgrow_a_week(admin_client, monkeypatch):
    [sensor], start = online(1), timezone.now()
    for minutes, cpu in [(0, 1), (5, 2), (7 * 24 * 60, 3)]:
        monkeypatch.setattr(timezone, "now", lambda m=minutes: start + timedelta(minutes=m))
        beat(sensor, cpu_percent=cpu)
    assert HealthSample.objects.count() == 2
    samples = admin_client.get(f"/api/v1/sensors/{sensor.pk}/health/").json()
    assert [sample["cpu_percent"] for sample in samples] == [2, 3]


def test_a_benchmark_shows_disagreement_and_is_listed_by_hardware(version, admin_client):
    for sensor, network_ms in zip(online(3), (10, 20, 90), strict=True):
        asked = benchmarks.request_benchmark(sensor, version, "ada")
        scores = [asked.expected[start : start + 3] for start in range(0, 96, 3)]
        if network_ms == 90:
            scores[:8] = [bytes(255 - step for step in row) for row in scores[:8]]
        figures = protocol.Figures((1, 2), (network_ms, 99), 50_000_000, scores)
        benchmarks.record_result(sensor.pk, protocol.Measured(asked.pk, figures))
    [row] = benchmarks.by_hardware(version)
    assert (row["hardware"], row["runs"], row["network_p50_ms"]) == ("board", 3, 20)
    assert row["agreement"] == 0.75
    assert "20 ms / 99 ms" in admin_client.get("/models/street-v1/").text
    with pytest.raises(InputError, match="not one of this sensor's"):
        benchmarks.record_result(sensor.pk - 1, protocol.Measured(asked.pk))


@pytest.mark.parametrize("deleted", ["sensor", "model"])
def test_a_benchmark_that_can_no_longer_run_is_cancelled(version, escnas, monkeypatch, deleted):
    [sensor] = online(1)
    delete, what = (sensors.delete, sensor) if deleted == "sensor" else (delete_model, version)
    monkeypatch.setattr(benchmark_command, "time", Mock(monotonic=time.monotonic))
    benchmark_command.time.sleep = lambda _: delete(what, "ada")
    with pytest.raises(CommandError, match="was deleted"):
        escnas("benchmark", version.name, "--sensor", "s0", "--timeout", 5)
    assert Benchmark.objects.get().state == "cancelled"


def test_a_group_goes_with_its_last_sensor_or_rule():
    own = sensors.register("own", 0, 0, ["park"])[0]
    sensors.register("demo", 0, 0, ["park", "centre"], synthetic=True)
    rule = rules.add_rule("ada", "Down", "outage", 600, group=own.groups.get())
    remove_demo()
    assert Group.objects.get().name == "park"
    sensors.delete(own, "ada")
    assert Group.objects.get().name == "park"
    rules.remove(rule, "ada")
    assert not Group.objects.exists()


@pytest.mark.parametrize(
    ("host", "ssid", "cause"),
    [
        ("a." * 2500, "park", "at most 300"),
        ("\udcff", "park", "must look like"),
        ("a", "\udcff", "32 bytes"),
    ],
    ids=["long", "broken host", "broken network"],
)
def test_settings_that_an_image_cannot_hold_are_refused(host, ssid, cause):
    with pytest.raises(InputError, match=cause):
        esp32.nvs_image(sensors.register("Gate", 0, 0)[0], "ada", f"https://{host}", ssid)


def test_ending_the_input_at_a_prompt_is_an_interruption(escnas, monkeypatch):
    monkeypatch.setattr("sys.stdin", Mock(isatty=lambda: True))
    monkeypatch.setattr("getpass.getpass", Mock(side_effect=EOFError))
    with pytest.raises(CommandError, match="Interrupted"):
        escnas("esp32_image", *online(1), "--ssid", "net")


def test_letter_case_is_ignored_in_any_alphabet():
    first, _ = sensors.register("Østport (1)", 0, 0, ["Østerbro"])
    sensors.register("Ostport 1", 0, 0, ["østerbro", "ØSTERBRO"])
    assert [(group.name, group.sensors.count()) for group in Group.objects.all()] == [
        ("Østerbro", 2)
    ]
    for typed in ("østp", "øSTPORT (1", ")"):
        assert list(sensors.matching(Sensor.objects.all(), typed)) == [first]
    assert not sensors.matching(Sensor.objects.all(), "ø[" * 50_000)
