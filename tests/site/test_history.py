import csv
import io
import json
import math
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest
from asgiref.sync import async_to_sync
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext
from hypothesis import HealthCheck, given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from msgspec import structs

from devices import sensors
from devices.models import Arrival, Block, Day, Placement
from devices.readings import calendar, exports, filing, frames, raw, report, storage
from devices.readings.calibration import calibrate
from nas.registry.models import ModelVersion
from sensors_agent.protocol import Reading
from tests.site.fleet import submit

WINDOW = 2.512  # of the test's model
BIRDS, SIREN, NOTHING = b"\xff\0\0", b"\0\0\xff", b"\x10\x10\x10"
NOON = datetime(2026, 6, 1, 12, tzinfo=UTC).timestamp()  # a Monday
DAY = {"first": date(2026, 6, 1), "last": date(2026, 6, 1)}


@pytest.fixture
def gate(version):
    return sensors.register("Gate", 52, 4, ["park"])[0]


def windows(model, start, count, level=-40.0, scores=BIRDS, peak=None):
    ends = [start + WINDOW * (number + 1) for number in range(count)]
    return [Reading(1, round(end * 10), end, model.pk, scores, level, max_db=peak) for end in ends]


def store(sensor, *runs):
    submit(*((sensor.pk, run) for run in runs))
    filing.file_everything()


def answer(sensor=None, label="", part="", **period):
    return report.answer(report.Question.of(sensor, **(period or DAY)), label, part)


def exported(client, address):
    async def gather(response):
        return b"".join([piece async for piece in response.streaming_content])

    return async_to_sync(gather)(client.get(f"/api/v1/exports/{address}")).decode("utf-8-sig")


def test_levels_average_as_energy_and_a_gap_is_not_silence(gate, version):
    store(gate, windows(version, NOON, 80, -60), windows(version, NOON + 7200, 20, -40, SIREN, -30))
    found = answer(gate)
    levels = found["levels"]
    assert levels["laeq"] == levels["lday"] == round(10 * math.log10(0.8e-6 + 0.2e-4), 1) == -46.8
    assert (levels["la10"], levels["la50"], levels["la90"], levels["lafmax"]) == (
        -40,
        -60,
        -60,
        -30,
    )
    assert (levels["unit"], levels["lnight"], levels["lden"]) == ("dBFS", None, None)
    assert levels["covered"]["day"] == pytest.approx(100 * WINDOW / (12 * 3600), abs=1e-4)
    assert found["shares"] == {"birds": 0.8, "siren": 0.2}
    assert found["timeline"]["laeq"][47:50] == [None, -60, None]
    assert found["week"][0][12:15] == [-60, None, -40]
    assert answer(gate, label="siren")["week"][0][12:15] == [0, None, 1]


@pytest.mark.parametrize(
    ("zone", "day", "night_hours"),
    [
        ("Europe/Amsterdam", date(2026, 3, 29), 7),
        ("Europe/Amsterdam", date(2026, 10, 25), 9),
        ("Asia/Kathmandu", date(2026, 6, 1), 8),
    ],
)
def test_lden_follows_local_time_when_the_clocks_change(
    gate, version, settings, zone, day, night_hours
):
    settings.TIME_ZONE = zone
    calibrate(gate, "ada", -26, earlier_too=True)
    start = calendar.midnight_of(day) / 1000 - 3600

    def level_at(time):
        hour = calendar.local(round(time * 1000)).hour
        return -55 if 7 <= hour < 19 else -62 if 19 <= hour < 23 else -70

    every_tenth = windows(version, start, int(27 * 3600 / WINDOW))[::10]
    store(gate, [structs.replace(one, level_db=level_at(one.time)) for one in every_tenth])
    found = answer(gate, first=day, last=day)
    levels = found["levels"]
    assert [levels[name] for name in ("unit", "lday", "levening", "lnight")] == [
        "dB(A)",
        65,
        58,
        50,
    ]
    lden = 10 * math.log10((12 * 10**6.5 + 4 * 10**6.3 + 8 * 10**6.0) / 24)
    assert levels["lden"] == round(lden, 1) == 63.5
    assert len(found["timeline"]["times"]) == (16 + night_hours) * 4
    assert list(levels["covered"].values()) == pytest.approx([0.1] * 4, abs=5e-4)


@hypothesis_settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(
        st.lists(st.integers(0, 11), min_size=1, max_size=6) | st.sampled_from(["file", "crash"]),
        max_size=10,
    )
)
def test_roll_ups_are_right_however_late_or_often_readings_come(gate, version, steps):
    for kind in (Arrival, Block, Day):
        kind.objects.all().delete()
    # On both sides of quarters and of midnight.
    times = [NOON + hours * 3600 + shift for hours in (-12, 0, 11.75, 12) for shift in (-1, 0.5, 9)]
    sent = set()
    for attempt, step in enumerate(steps):
        if step == "file":
            filing.file_everything()
        elif step == "crash":  # after the blocks are written, and before the arrivals are cleared
            arrivals = list(Arrival.objects.all())
            filing.file_everything()
            Arrival.objects.bulk_create(arrivals)
        else:
            # Each time, a wrong clock is corrected a little differently.
            submit(
                (
                    gate.pk,
                    [Reading(1, n, times[n] + attempt / 4, version.pk, BIRDS, -n) for n in step],
                )
            )
            sent |= set(step)
        assert sorted(found.place[3] for found in raw.newest(gate.pk)) == sorted(sent)
    filing.file_everything()
    assert sum(Block.objects.values_list("count", flat=True)) == len(sent)
    levels = answer(gate, first=date(2026, 5, 31), last=date(2026, 6, 2))["levels"]
    energies = [10 ** (-n / 10) for n in sent]
    assert levels["laeq"] == (
        pytest.approx(10 * np.log10(np.mean(energies)), abs=0.051) if sent else None
    )


def test_a_model_that_is_deleted_while_its_readings_are_read_is_passed_over(gate, version):
    submit((gate.pk, windows(version, NOON, 3)))
    with transaction.atomic():  # where the arrival can outlive its model, as it does in memory
        Arrival.objects.update(model=version.pk + 99)
        assert raw.newest(gate.pk) == []
        filing.file_everything()
    assert (Arrival.objects.count(), Block.objects.count()) == (0, 0)


def test_reports_frames_and_exports_pass_over_what_has_just_been_deleted(gate, version):
    sensors.register("Gone", 0, 0)[0].placements.all().delete()
    store(gate, windows(version, NOON, 3), windows(version, NOON + 86_400, 3, -60, SIREN))
    question, noon = report.Question.of(first=DAY["first"], last=date(2026, 6, 2)), int(NOON * 1000)
    with transaction.atomic():  # where rows can outlive their model, as they do in memory
        for kind in (Block, Day):
            kind.objects.filter(start__lte=noon).update(model=version.pk + 99)
        found = report.answer(report.Question(gate, None, question.period))
        assert (found["levels"]["laeq"], found["shares"]) == (-60, {"siren": 1})
        assert [change["time"].day for change in found["model_changes"]] == [2]
        for span in (calendar.MINUTE, calendar.HOUR):
            assert frames.frame(noon, noon + span) == []
        table = b"".join(exports.export("levels", "csv", question.sensors, question.period))
        [row] = csv.DictReader(io.StringIO(table.decode("utf-8-sig")))
        assert (row["sensor"], row["laeq"]) == ("Gate", "-60.0")
        transaction.set_rollback(True)


def test_pages_of_readings_miss_and_repeat_nothing(gate, version, admin_client):
    other = sensors.register("Other", 0, 0)[0]
    store(gate, windows(version, NOON - 20, 15))
    store(other, windows(version, NOON - 20, 10))
    submit((other.pk, windows(version, NOON - 20, 15)))
    address, seen = "/api/v1/readings/?limit=7", []
    while address:
        page = admin_client.get(address).json()
        address, seen = (
            page["next"],
            [*seen, *((row["seq"], row["sensor"]) for row in page["results"])],
        )
    assert seen == sorted(set(seen), reverse=True)
    assert len(seen) == 30


def test_events_merge_across_days_and_models_with_other_classes(gate, version, publish_trained):
    second = publish_trained()
    labels = {"labels": ["siren", "chainsaw", "dog"]}
    ModelVersion.objects.filter(pk=second.pk).update(manifest_data=second.manifest_data | labels)
    start = NOON + 12 * 3600 - 3 * WINDOW - 1
    store(
        gate,
        windows(version, NOON, 2, scores=SIREN, peak=-5),
        windows(version, NOON + 3 * WINDOW, 1, scores=SIREN, peak=-20),  # after a missing window
        windows(version, NOON + 4 * WINDOW, 1, scores=NOTHING, peak=0),
        windows(version, start, 4, scores=SIREN, peak=-30),
        windows(second, start + 4 * WINDOW, 2, scores=b"\xff\0\0", peak=-10),
        windows(second, start + 6 * WINDOW, 1, scores=b"\0\xff\0", peak=-25),
    )
    period = {"first": date(2026, 6, 1), "last": date(2026, 6, 2)}
    found = answer(gate, **period)
    assert [(e["label"], e["seconds"], e["peak_db"]) for e in found["events"]] == [
        ("siren", 5, -5), ("siren", 15.1, -10), ("siren", 2.5, -20), ("chainsaw", 2.5, -25),
    ]  # fmt: skip
    [at_night] = answer(gate, "siren", "night", **period)["events"]
    assert at_night["start"].timestamp() == pytest.approx(start)
    assert found["shares"] == pytest.approx(
        {"siren": 9 / 11, "chainsaw": 1 / 11, "unknown": 1 / 11}, abs=1e-4
    )
    assert [change["model"] for change in found["model_changes"]] == ["street-v1", "street-v2"]


def test_events_are_exported_in_order_of_time(gate, version, admin_client):
    heard = {0: BIRDS, 1: SIREN, 2: SIREN, 24: SIREN, 48: BIRDS, 48.1: SIREN}
    store(gate, *(windows(version, NOON + 3600 * at, 2, scores=own) for at, own in heard.items()))
    table = exported(admin_client, "events/csv/?first=2026-06-01&last=2026-06-03")
    assert [(row["start"][8:16], row["label"]) for row in csv.DictReader(io.StringIO(table))] == [
        ("01T12:00", "birds"), ("01T13:00", "siren"), ("01T14:00", "siren"),
        ("02T12:00", "siren"), ("03T12:00", "birds"), ("03T12:06", "siren"),
    ]  # fmt: skip


def test_dbfs_is_never_mixed_with_dba(gate, version, admin_client):
    other = sensors.register("Other", 0, 0, ["park"])[0]
    store(other, windows(version, NOON, 10, -5))
    assert answer()["levels"] is None
    gate.calibrations.create(since=(NOON + 100) * 1000, offset_db=120)
    store(gate, windows(version, NOON, 10, -10), windows(version, NOON + 200, 30, -60))
    for levels in (answer(gate)["levels"], answer()["levels"]):
        assert [levels[name] for name in ("unit", "laeq", "la10", "lafmax")] == [
            "dB(A)",
            60,
            60,
            60,
        ]
    assert [(row["unit"], row["laeq"]) for row in answer()["sensors"]] == [
        ("dB(A)", 60),
        ("dBFS", -5),
    ]
    rows = admin_client.get("/api/v1/readings/?sensor=Gate").json()["results"]
    assert {(row["unit"], row["level_db"]) for row in rows} == {("dB(A)", 60), ("dBFS", -10)}
    admin_client.post(f"/api/v1/sensors/{gate.pk}/undo-calibration/")
    assert answer(gate)["levels"]["unit"] == "dBFS"


@pytest.mark.parametrize("kind", ["levels", "events"])
def test_one_sensors_export_reads_only_its_own_calibrations(gate, version, kind):
    for sensor in (gate, sensors.register("Other", 0, 0)[0]):
        calibrate(sensor, "ada", -26, earlier_too=True)
    question = report.Question.of(gate, **DAY)
    with CaptureQueriesContext(connection) as queries:
        list(exports.export(kind, "csv", question.sensors, question.period))
    with connection.cursor() as cursor:
        asked = {query["sql"] for query in queries if "devices_calibration" in query["sql"]}
        cursor.execute(" UNION ".join(f"SELECT * FROM ({sql}) AS own" for sql in asked))
        assert [row[0] for row in cursor.fetchall()] == [gate.pk]


def test_a_calibrator_must_be_heard_and_steady(gate, version, escnas):
    now = calendar.now_ms() / 1000
    with pytest.raises(CommandError, match="must be online"):
        escnas("calibrate", "Gate", "--calibrator")
    with pytest.raises(CommandError, match="reads -70 to 0 dBFS at 94 dB, not 26"):
        escnas("calibrate", "Gate", "--sensitivity", 26)
    submit((gate.pk, windows(version, now - 9, 3, -24.3, peak=-24.2)))
    assert escnas("calibrate", "Gate", "--calibrator")["offset_db"] == 118.3
    submit((gate.pk, windows(version, now - 2, 1, -24.3, peak=-20)))
    with pytest.raises(CommandError, match="not steady"):
        escnas("calibrate", "Gate", "--calibrator")


@pytest.mark.parametrize(
    ("until", "share", "level"), [("12:01", 0, -60), ("12:30", 0.25, -45.9), ("15:00", 0.25, -45.9)]
)
def test_a_frame_has_each_sensor_where_it_then_stood(
    gate, version, admin_client, until, share, level
):
    Placement.objects.update(since=datetime(2026, 1, 1, tzinfo=UTC))
    sensors.place(gate, 1, 2)
    store(
        gate,
        windows(version, NOON - 600, 5, 0),
        windows(version, NOON, 15, -60),
        windows(version, NOON + 1000, 5, -40, SIREN),
    )
    query = f"since=2026-06-01T12:00Z&until=2026-06-01T{until}Z&label=siren"
    [found] = admin_client.get(f"/api/v1/frames/?{query}").json()["results"]
    assert (found["latitude"], found["labels"][0], found["share"], found["level_db"]) == (
        52,
        "birds",
        share,
        level,
    )


def test_a_frame_applies_a_calibration_only_from_its_minute(gate, version):
    noon = int(NOON * 1000)
    gate.calibrations.create(since=noon + 5 * calendar.MINUTE, offset_db=120)
    store(gate, windows(version, NOON, 9, -10, SIREN), windows(version, NOON + 400, 3, -60))
    [found] = frames.frame(noon, noon + calendar.QUARTER, "siren")
    assert (found["level_db"], found["calibrated"], found["share"]) == (60, True, 0.75)


def test_exports_keep_names_as_text_and_positions_as_they_were(
    version, admin_client, escnas, tmp_path
):
    sensor = sensors.register("=cmd|calc", 52, 4)[0]
    Placement.objects.update(since=datetime(2026, 1, 1, tzinfo=UTC))
    sensor.placements.create(latitude=1, longitude=2, since=datetime(2026, 6, 1, 13, tzinfo=UTC))
    store(sensor, windows(version, NOON, 3000))
    query = "?first=2026-06-01&last=2026-06-01"
    rows = list(csv.DictReader(io.StringIO(exported(admin_client, f"readings/csv/{query}"))))
    assert len(rows) == 3000
    wanted = ("sensor", "time", "level_db", "score siren", "latitude")
    assert [rows[0][name] for name in wanted] == [
        "'=cmd|calc",
        "2026-06-01T12:00:02.512+00:00",
        "-40.0",
        "0.0",
        "52.0",
    ]
    features = json.loads(exported(admin_client, f"readings/geojson/{query}"))["features"]
    assert (len(features), features[-1]["geometry"]["coordinates"]) == (3000, [2, 1])
    [event] = json.loads(exported(admin_client, f"events/geojson/{query}"))["features"]
    assert (event["properties"]["sensor"], event["properties"]["seconds"]) == ("=cmd|calc", 7536)
    assert json.loads(exported(admin_client, "events/geojson/"))["features"] == []
    escnas("export_sound", "levels", "--last", "2026-06-01", "--out", tmp_path / "levels.csv")
    [levels] = csv.DictReader(io.StringIO((tmp_path / "levels.csv").read_text("utf-8-sig")))
    assert (levels["lday"], levels["lden"], levels["share birds"]) == ("-40.0", "", "1.0")


def test_a_fleets_levels_are_exported_each_apart_in_a_few_queries(
    gate, version, django_assert_max_num_queries
):
    others = [sensors.register(f"Lane {number:02}", 0, 0)[0] for number in range(30)]
    calibrate(gate, "ada", -26, earlier_too=True)
    store(gate, windows(version, NOON, 3))
    store(others[1], windows(version, NOON, 3, -60, SIREN))
    question = report.Question.of(**DAY)
    with django_assert_max_num_queries(12):
        table = b"".join(exports.export("levels", "csv", question.sensors, question.period))
    rows = list(csv.DictReader(io.StringIO(table.decode("utf-8-sig"))))
    shown = [(row["sensor"], row["laeq"], row["unit"], row["share siren"]) for row in rows]
    assert shown[:3] == [
        ("Gate", "80.0", "dB(A)", ""),
        ("Lane 00", "", "dBFS", ""),
        ("Lane 01", "-60.0", "dBFS", "1.0"),
    ]
    assert (len(rows), rows[-1]["covered"]) == (31, "0.0")


def test_nothing_is_deleted_until_a_retention_is_set_and_roll_ups_outlast_it(
    gate, version, admin_client
):
    recent = (datetime.now(UTC) - timedelta(minutes=10)).timestamp()
    store(gate, windows(version, NOON, 5), windows(version, recent, 100))
    assert storage.expire_some() == 0
    usage = admin_client.post("/api/v1/storage/", {"retention_days": 1}).json()
    assert 100 * 19 <= usage["readings_per_day"] <= 100 * 24
    assert storage.expire_some() == 1
    assert len(raw.newest(gate.pk, limit=1000)) == 100
    assert answer(gate)["levels"]["laeq"] == -40


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("first=2026-06-02&last=2026-06-01", "must not be after"),
        ("first=2020-01-01&last=2026-06-01", "at most 400 days"),
        ("last=0001-01-01", "before 1971"),
        ("sensor=Gate&group=park", "not both"),
        ("sensor=gat", "No sensor is called"),
        ("first=soon", "first"),
    ],
)
def test_a_bad_question_names_its_fault(gate, admin_client, query, cause):
    for address in ("/reports/", "/api/v1/sound/", "/api/v1/exports/events/csv/"):
        response = admin_client.get(f"{address}?{query}")
        assert (response.status_code, cause in response.text) == (400, True)


def test_a_site_plan_must_be_an_image_that_cannot_run_scripts(database, admin_client):
    fields = {"name": "Yard", "latitude": 1, "longitude": 2, "width_metres": 80}
    refused = admin_client.post(
        "/map/plans/", fields | {"image": SimpleUploadedFile("a.png", b"<svg/>")}
    )
    assert "must be a PNG or JPEG" in refused.text
