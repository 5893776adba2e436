from datetime import timedelta
from random import Random

import pytest
from django.core.management import CommandError
from django.db.models import F
from django.utils import timezone

from devices import sensors
from devices.management.commands.rollout import summary_of
from devices.models import Delivery, Event, Rollout, Sensor
from devices.rollouts import controls, shadows
from devices.rollouts.reports import record_report
from devices.serializers import RolloutSerializer
from nas.registry.device_times import record_measurement
from sensors_agent import protocol
from sensors_agent.errors import InputError
from tests.site.fleet import (
    beat,
    behave,
    connect,
    desired,
    disconnect,
    fresh,
    online,
    report,
    roll_out,
    tick,
)

V1, V2 = "street-v1", "street-v2"


@pytest.fixture
def fleet(version):
    """Four sensors that run v1."""
    made = online(4)
    roll_out(version, made)
    behave()
    return made


@pytest.fixture
def v2(version, publish_trained):
    return publish_trained()


def state_of(rollout):
    rollout.refresh_from_db()
    return rollout.state


def canary_of(rollout):
    return rollout.deliveries.get(wave=1).sensor


def let_pass(minutes):
    """For every deadline, while connected sensors go on sending heartbeats."""
    span = timedelta(minutes=minutes)
    Delivery.objects.update(changed_at=F("changed_at") - span)
    Sensor.objects.update(
        **{name: F(name) - span for name in ("active_since", "started_at", "heard_at")}
    )


def test_a_canary_for_each_kind_of_hardware_goes_first_and_each_wave_waits(version):
    made = online(40)
    connect(made[7], hardware="other board")
    beat(made[8], microphone="missing")
    disconnect(made[9])
    rollout = roll_out(version, watch_seconds=0)
    assert rollout.deliveries.get(sensor=made[7]).wave == 1
    assert {d.wave for d in rollout.deliveries.filter(sensor__in=made[8:10])} == {4}
    reached = []
    while state_of(rollout) == "pending":
        reached.append(desired().count(V1))
        tick()
        assert desired().count(V1) == reached[-1], "nothing moves until its sensors have"
        behave()
    assert reached == [2, 4, 20, 40]
    assert (rollout.state, rollout.counts) == ("done", {"done": 39, "pending": 1})
    connect(made[9])
    behave()
    assert rollout.counts == {"done": 40}


def test_a_wave_is_watched_for_its_time_and_a_restart_begins_that_again(fleet, v2):
    rollout = roll_out(v2, watch_seconds=60)
    behave()
    assert rollout.counts == {"watched": 1, "waiting": 3}
    let_pass(1.1)
    connect(canary_of(rollout), boot=2)
    behave()
    assert rollout.counts == {"watched": 1, "waiting": 3}
    let_pass(1.1)
    behave()
    assert rollout.counts == {"done": 1, "pending": 1, "waiting": 2}


def fails_its_self_test(sensor):
    report(sensor, "failed", "Self-test failed.")


def drops_audio(sensor):
    report(sensor, "done")
    beat(sensor, dropped_windows=1)


def stops_reporting(sensor):
    report(sensor, "done")
    let_pass(2.1)


def falls_silent(sensor):
    report(sensor, "started")
    disconnect(sensor)
    let_pass(3.1)


def never_answers(sensor):
    let_pass(3.1)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (fails_its_self_test, "Self-test failed"),
        (drops_audio, "did not keep real time"),
        (stops_reporting, "stopped reporting"),
        (falls_silent, "fell silent"),
        (never_answers, "did not finish installing"),
    ],
)
def test_a_failed_gate_halts_and_rolls_back_the_waves_before_it(fleet, v2, fault, reason):
    rollout = roll_out(v2, watch_seconds=0)
    behave()
    second = rollout.deliveries.get(wave=2).sensor
    assert desired().count(V2) == 2
    fault(second)
    tick()
    assert state_of(rollout) == "failed"
    assert rollout.reason.startswith(f"{second}: ")
    assert reason in rollout.reason
    assert rollout.counts == {"rolled back": 1, "failed": 1, "cancelled": 2}
    assert desired() == [V1] * 4


def test_the_servers_own_absence_fails_nobody_and_opens_no_gate(fleet, v2):
    rollout = roll_out(v2, watch_seconds=0)
    report(canary_of(rollout), "done")
    disconnect(*fleet)
    let_pass(60)
    tick(awake_since=timezone.now())
    assert rollout.counts == {"watched": 1, "waiting": 3}
    connect(canary_of(rollout))
    Sensor.objects.update(heard_at=timezone.now())
    tick(awake_since=timezone.now())
    disconnect(*fleet)
    tick()
    assert (state_of(rollout), rollout.counts) == (
        "pending",
        {"done": 1, "pending": 1, "waiting": 2},
    )


def test_an_offline_canary_stays_pending_and_another_stands_in(fleet, v2):
    rollout = roll_out(v2, watch_seconds=0)
    disconnect(canary_of(rollout))
    let_pass(600)
    Sensor.objects.update(active_since=timezone.now())
    tick()
    assert (state_of(rollout), rollout.wave) == ("pending", 1)
    assert rollout.counts == {"pending": 2, "waiting": 2}


def test_a_straggler_that_fails_goes_back_alone(fleet, v2):
    disconnect(fleet[3])
    rollout = roll_out(v2, watch_seconds=0)
    for _ in range(3):
        behave()
    assert state_of(rollout) == "done"
    drops_audio(connect(fleet[3]))
    tick()
    assert desired() == [V2, V2, V2, V1]


def test_pause_resume_cancel_retry_and_roll_back_with_their_history(fleet, v2, admin_client):
    def press(rollout, action):
        return admin_client.post(f"/api/v1/rollouts/{rollout}/{action}/").json()

    body = {"model": V2, "all": True, "watch_seconds": 0}
    first = admin_client.post("/api/v1/rollouts/", body, "application/json").json()["id"]
    behave()
    assert press(first, "pause")["actions"] == ["resume", "cancel", "roll-back"]
    behave()
    assert desired().count(V2) == 1
    assert "is paused, and cannot pause" in press(first, "pause")["detail"]
    press(first, "resume")
    behave()
    assert press(first, "cancel")["state"] == "cancelled"
    behave()
    assert desired().count(V2) == 2, "what has passed stays"
    second = press(first, "retry")
    assert len(second["deliveries"]) == 2
    behave()
    behave()
    assert desired() == [V2] * 4
    press(second["id"], "roll-back")
    assert desired().count(V2) == 2
    history = admin_client.get(f"/api/v1/history/?rollout={first}").json()["results"][::-1]
    assert [row["what"] for row in history if row["who"] == "admin"] == [
        "Started street-v2 on all sensors.", "Paused it.", "Resumed it.", "Cancelled the rest.",
        "Retried it.",
    ]  # fmt: skip


def test_a_late_report_does_not_revive_what_was_rolled_back(fleet, v2):
    rollout = roll_out(v2, fleet[:1])
    controls.apply(rollout.pk, "roll-back", "ada")
    record_report(fleet[0].pk, protocol.Report(rollout.deliveries.get().pk, "done"))
    assert (fresh(fleet[0]).running_model, desired()[0]) == (v2, V1)
    with pytest.raises(InputError, match="not one of this sensor's"):
        record_report(fleet[1].pk, protocol.Report(rollout.deliveries.get().pk, "done"))


def test_a_stuck_rollout_does_not_block_a_later_one(fleet, version, v2):
    stuck = roll_out(v2)
    report(canary_of(stuck), "started")
    later = roll_out(version, at_once=True)
    behave()
    assert (state_of(stuck), state_of(later), desired()) == ("superseded", "done", [V1] * 4)


def test_a_pinned_sensor_is_left_alone_by_rollouts_and_roll_backs(fleet, v2, escnas):
    assert escnas("change_sensor", "s0", "pin")["pinned"]
    rollout = roll_out(v2, at_once=True)
    behave()
    assert desired() == [V1, V2, V2, V2]
    sensors.pin(fleet[1], "ada")
    assert escnas("change_rollout", rollout.pk, "roll-back")["state"] == "rolled back"
    assert desired() == [V1, V2, V1, V1]


def test_sensors_that_cannot_run_it_are_named_beforehand_and_skipped(version, escnas, admin_client):
    made, needed = online(5, groups=["park"]), version.graph.operator_names
    connect(made[0], memory_bytes=1024)
    connect(made[1], operators=sorted(needed - {"SOFTMAX"}))
    connect(made[2], sample_rate=8000)
    record_measurement(version, made[3].key, "slow board", 9000)
    connect(made[3], hardware="slow board")
    connect(made[4], memory_bytes=10**8, operators=list(needed), sample_rate=44_100)
    reasons = ["has 1.0 KiB free", "operators SOFTMAX.", "gives 8,000 Hz", "9,000 ms (measured)"]
    named = escnas("rollout", V1, "--group", "park", "--check")["obstacles"]
    page = admin_client.get(f"/models/{V1}/").text
    for row, reason in zip(named, reasons, strict=True):
        assert reason in row["reason"]
        assert reason in page
    assert not Rollout.objects.exists()
    with pytest.raises(CommandError, match="No chosen sensor can take street-v1"):
        escnas("rollout", V1, "--sensor", "s0")
    unknown = sensors.register("unknown", 0, 0)[0]
    rollout = roll_out(version, at_once=True)
    assert rollout.counts == {"skipped": 4, "pending": 2}
    connect(unknown, sample_rate=8000)
    assert rollout.counts == {"skipped": 5, "pending": 1}


def test_the_api_checks_a_shadow_run_as_the_command_does(version, escnas, admin_client):
    connect(online(1)[0], microcontroller=protocol.Microcontroller(10**7, 10**7, 100))
    asked = {"model": V1, "all": True, "shadow": True}
    assert (
        admin_client.post("/api/v1/rollouts/check/", asked, "application/json").json()
        == escnas("rollout", V1, "--all", "--shadow", "--check")["obstacles"]
        == [{"sensor": "s0", "reason": "It has room for only one model at a time."}]
    )


def test_a_retry_leaves_out_the_sensors_that_a_later_rollout_has_reached(fleet, version, v2):
    cancelled = controls.apply(roll_out(v2, fleet).pk, "cancel", "ada")
    roll_out(version, fleet[:1])
    controls.apply(cancelled.pk, "retry", "ada")
    assert desired() == [V1, V2, V2, V2]


def test_a_shadow_is_tallied_once_and_ends_when_its_model_goes_live(fleet, v2):
    rollout = roll_out(v2, fleet[:1], shadow=True)
    delivery = fresh(fleet[0]).desired_shadow_id
    record_report(fleet[0].pk, protocol.Report(delivery, "done"))
    assert (fresh(fleet[0]).running_model.name, desired()[0]) == (V1, V1)
    for run, windows in [(1, 2), (1, 6), (2, 4)]:
        tally = protocol.Comparison(delivery, run, windows, 2, {"birds": windows}, {"birds": 2})
        shadows.record_comparison(fleet[0].pk, tally)
    assert shadows.summarise(rollout) == shadows.Summary(
        10, 0.4, [{"name": "birds", "active": 10, "shadow": 4}]
    )
    assert not controls.apply(rollout.pk, "promote", "ada").shadow
    assert (fresh(fleet[0]).desired_shadow, desired()[0]) == (None, V2)


def test_the_command_says_whether_a_shadow_runs(fleet, v2):
    rollout = roll_out(v2, fleet[:1], shadow=True)
    record_report(fleet[0].pk, protocol.Report(fresh(fleet[0]).desired_shadow_id, "done"))
    tick()
    rollout.refresh_from_db()
    assert summary_of(RolloutSerializer(rollout).data).endswith(": running.")
    ended = controls.apply(rollout.pk, "end", "ada")
    assert summary_of(RolloutSerializer(ended).data).endswith(": ended.")


@pytest.mark.parametrize("seed", range(4))
def test_after_any_sequence_every_rollout_ends_and_the_fleet_converges(fleet, version, v2, seed):
    random = Random(seed)
    for _ in range(40):
        sensor = fresh(random.choice(fleet))
        step = random.choice(["start", "control", "control", "behave", "behave", "link", "fail"])
        if step == "start":
            named = random.choice([[], [sensor]])
            roll_out(random.choice([version, v2]), named, watch_seconds=0)
        elif step == "control":
            rollout = random.choice(list(Rollout.objects.all()[:2]))
            if (
                actions := [a for a in controls.available(rollout) if a != "retry"]
            ) and rollout.pk > 1:
                controls.apply(rollout.pk, random.choice(actions), "ada")
        elif step == "behave":
            behave()
        elif step == "link":
            (disconnect if sensor.connection else connect)(sensor)
        elif sensor.desired and sensor.desired.state in Delivery.UNDER_WAY:
            report(sensor, "failed")
        early = Delivery.objects.filter(wave__gt=F("rollout__wave"), state__in=Delivery.STANDING)
        assert not early.exists()
    for rollout in Rollout.objects.filter(state="paused"):
        controls.apply(rollout.pk, "resume", "ada")
    for sensor in fleet:
        connect(sensor)
    for _ in range(5):
        behave()
    assert not Rollout.objects.filter(state__in=Rollout.ACTIVE).exists()
    assert not Delivery.objects.filter(state__in=["waiting", *Delivery.UNDER_WAY]).exists()
    assert [sensor.running_model.name for sensor in Sensor.objects.all()] == [
        wanted or fresh(sensor).running_model.name
        for sensor, wanted in zip(fleet, desired(), strict=True)
    ]
    assert Event.objects.count() >= 2 * Rollout.objects.count()
