"""The core's protocol, slots and parsers. test_builds.py runs these again under the sanitizers."""

import json
import random
from collections import defaultdict
from dataclasses import replace

import msgspec
import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from sensors_agent import bundle, protocol
from sensors_agent.benchmark import probe_windows
from sensors_agent.esp32 import limits
from sensors_agent.manifest import score_bytes
from sensors_agent.protocol import Fetch, Heartbeat, Hello, Measured, Readings
from sensors_agent.ready import ReadyModel
from tests.esp32.conftest import STRICT
from tests.esp32.rig import KEY, SMALL, Rig, altered

pytestmark = STRICT


@pytest.fixture
def rig(tiny):
    """Running model 1, which has proved itself."""
    rig = Rig().boot()
    assert rig.assign(1, tiny).state == "done"
    rig.listen(11)
    return rig


def test_it_enrols_once_with_a_token_that_survives_a_lost_answer():
    rig = Rig()
    rig.is_reachable = False
    rig.boot()
    rig.is_reachable = True
    rig.boot().boot()
    assert len(rig.posts) == 2
    assert rig.posts[0] == rig.posts[1]
    assert rig.authorization == f"Sensor {rig.posts[0]['token']}"
    assert rig.sent(Hello)[0].abilities == SMALL.abilities
    assert rig.boot(code="ANOTHER").posts[2]["token"] != rig.posts[0]["token"]


def test_readings_are_sent_again_until_they_are_acknowledged(rig):
    rig.acknowledges, first = False, len(rig.readings)
    rig.listen(33)
    rig.acknowledges = True
    rig.listen(35)
    numbers = [reading.seq for reading in rig.readings]
    assert numbers.count(first) > 1
    assert sorted(set(numbers)) == list(range(max(numbers) + 1))
    assert rig.sent(Heartbeat)[-1].health.waiting_readings <= 1


def test_a_full_queue_drops_its_oldest_and_counts_them(bundle_folder):
    rig = Rig(replace(SMALL, queue_bytes=2000)).boot()
    rig.assign(1, (bundle_folder / "many").read_bytes())
    rig.is_reachable = False
    rig.closed()
    rig.listen(40)
    rig.is_reachable = True
    rig.listen(20)
    dropped, numbers = (
        rig.sent(Heartbeat)[-1].health.dropped_readings,
        [r.seq for r in rig.readings],
    )
    assert dropped >= 25
    assert numbers == list(range(dropped, 59))
    assert max(len(message.readings) for message in rig.sent(Readings)) == 5
    rig.now += 601
    rig.run()
    assert rig.boot().sent(Heartbeat)[0].health.dropped_readings == dropped


def test_a_stalled_network_a_gap_and_a_dead_microphone_show(rig):
    rig.hear(
        np.ones(16_000 * 4) * np.arange(64_000) % 3
    )  # four windows, and no turn for the network
    rig.hear(np.zeros(1), follows_a_gap=True)
    rig.play(np.zeros(16_000 * 16))
    health = rig.sent(Heartbeat)[-1].health
    assert (health.dropped_windows, health.microphone) == (4, "silent")
    rig.now += 6
    rig.run()
    assert (rig.sent(Heartbeat)[-1].health.microphone, rig.is_healthy()) == ("missing", True)
    rig.now += 40
    assert not rig.is_healthy()


def test_a_final_close_is_not_hammered(rig):
    rig.closed(protocol.CLOSE_UNKNOWN_SENSOR, "Gone.")
    rig.now += 290
    rig.run()
    assert (rig.refusals, rig.is_open) == ([b"Gone."], False)
    rig.now += 311
    rig.run()
    assert rig.is_open


def wrong_self_test(content, **changes):
    test = bundle.unpack(content, bundle.public_bytes(KEY)).manifest.self_test
    return altered(content, model=2, self_test=msgspec.structs.replace(test, **changes))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda b: altered(b, ec.derive_private_key(8, ec.SECP256R1()), model=2), "signature"),
        (lambda b: b[:900] + bytes([b[900] ^ 1]) + b[901:], "signature"),
        (lambda b: b"junk" * 9, "not a model bundle"),
        (lambda b: b[:8] + b"\xff" * 8, "cut short"),
        (lambda b: b"", "no bundle"),
        (lambda b: b + bytes(SMALL.slot_bytes), "larger than"),
        (lambda b: altered(b, model=3), "another model"),
        (lambda b: altered(b, model=2, activation="softmax"), "not logits"),
        (lambda b: wrong_self_test(b, scores=[1, 1, 1]), "scores differ"),
        (lambda b: wrong_self_test(b, feature_profile=[0] * 32), "features differ"),
    ],
)
def test_a_bad_bundle_is_refused_and_the_old_model_carries_on(rig, tiny, spoil, cause):
    report = rig.assign(2, spoil(tiny))
    assert (report.state, cause in report.reason) == ("failed", True), report
    assert rig.working_model() == rig.boot().working_model() == 1


def test_a_waveform_model_needs_the_larger_board(rig, bundle_folder):
    content = altered((bundle_folder / "waveform").read_bytes(), model=2)
    assert "arena" in rig.assign(2, content).reason
    large = Rig(limits.BOARDS["esp32-s3-psram"], rate=44_100).boot()
    assert (large.assign(2, content).state, large.working_model()) == ("done", 2)


def test_going_back_needs_no_download_and_an_unproven_model_is_never_the_way_back(rig, tiny):
    for model in (2, 3):
        assert rig.assign(model, altered(tiny, model=model)).state == "done"
    fetched = len(rig.sent(Fetch))
    assert (rig.assign(1, b"").state, rig.working_model()) == ("done", 1)
    assert len(rig.sent(Fetch)) == fetched


def test_going_back_to_an_unproven_model_does_not_prove_it(rig, tiny):
    for model in (2, 1, 2, 3):
        assert rig.assign(model, altered(tiny, model=model)).state == "done"
    assert [rig.boot(crashed=True).working_model() for _ in range(3)] == [3, 3, 1]


def test_two_unproven_models_that_crash_are_both_abandoned(tiny):
    rig = Rig().boot()
    for model in (1, 2):
        assert rig.assign(model, altered(tiny, model=model)).state == "done"
    running = [rig.boot(crashed=True).sent(Hello)[0].model for _ in range(6)]
    assert running == [2, 2, 1, 1, 1, None]


def test_three_crashes_abandon_a_model_but_power_cuts_do_not(rig, tiny):
    second = altered(tiny, model=2)
    rig.assign(2, second)
    assert [rig.boot().working_model() for _ in range(4)] == [2] * 4
    assert [rig.boot(crashed=True).working_model() for _ in range(7)] == [2, 2, 1, 1, 1, 1, 1]
    assert "crashed 3 times" in rig.assign(2, second).reason
    assert rig.assign(2, second).state == "done"


def test_a_model_that_crashes_its_own_test_is_abandoned(rig, tiny):
    def crash():
        rig.cut_at = rig.operations - 1
        return False

    rig._host.invoke = type(rig._host.invoke)(lambda: crash() if rig.sent(Fetch) else rig.invoke())
    rig.boot()
    for _ in range(3):
        rig.assign(2, altered(tiny, model=2))
        rig.cut_at = None
        rig.boot(crashed=True)
    assert "crashed 3 times" in rig.assign(2, altered(tiny, model=2)).reason
    assert rig.working_model() == 1


def test_decayed_flash_falls_back_and_is_fetched_again(rig, tiny):
    second = altered(tiny, model=2)
    rig.assign(2, second)
    rig.flash[rig.flash.tobytes().index(second) + 500] ^= 1
    assert rig.boot().working_model() == rig.sent(Hello)[0].model == 1
    assert (rig.assign(2, second).state, rig.working_model()) == ("done", 2)


@pytest.mark.parametrize("updates", [1, 2, 5, 6, 7])  # the last ones also erase a sector of records
def test_a_power_cut_at_every_flash_operation_leaves_a_working_model(rig, tiny, updates):
    for model in range(2, updates + 1):
        rig.assign(model, altered(tiny, model=model))
    before, new, found = rig.flash.tobytes(), altered(tiny, model=99), []
    rig.boot().operations = 0
    rig.assign(99, new)
    for cut_at in range(rig.operations + 1):
        cut = Rig(flash=before).boot()
        cut.operations, cut.cut_at = 0, cut_at
        cut.assign(99, new)
        again = Rig(flash=cut.flash.tobytes()).boot()
        found.append(again.working_model())
        assert (again.assign(99, new).state, again.boot().working_model()) == ("done", 99)
        assert not again.posts
    assert len(found) > 15
    assert (set(found), found) == ({updates, 99}, sorted(found))


def test_a_lost_link_or_a_benchmark_leaves_the_model_running(rig, bundle_folder):
    many = altered((bundle_folder / "many").read_bytes(), model=2)
    rig.bundles[5] = many
    rig.tell(protocol.Measure(5, "/"))
    rig.run()
    [measured], python = rig.sent(Measured), ReadyModel.from_bundle(many, bundle.public_bytes(KEY))
    windows = list(probe_windows(python.manifest.front_end))
    for window, taken in zip(windows, rig.inputs[-33:-1], strict=True):
        assert np.abs(python.classifier.quantise(window).astype(int) - taken).max() <= 1
    assert measured.figures.scores[0] == score_bytes(python.classifier.score_window(windows[0]))
    assert rig.working_model() == 1
    for steps in range(1, 40, 3):
        rig.tell(protocol.Measure(5, "/"))
        for _ in range(steps):
            rig.step()
            if rig._due:
                rig._due.pop(0)()
        rig.closed()
        rig.listen(16)
        assert rig.working_model() == 1


ODD_VALUES = [
    None,
    True,
    -1,
    0,
    1,
    3,
    1.5,
    16,
    999,
    2**14,
    2**32,
    2**53,
    1e308,
    "",
    "A",
    "====",
    [],
    {},
]


def mutated(value, draws):
    if isinstance(value, dict) and value and draws.random() < 0.95:
        key = draws.choice(sorted(value))
        return value | {key: mutated(value[key], draws)}
    if isinstance(value, list) and value and draws.random() < 0.5:
        return [mutated(value[0], draws), *value[1:]] * draws.choice([1, 1, 60])
    return draws.choice(ODD_VALUES)


def garbled(value, draws):
    text = bytearray(json.dumps(mutated(value, draws)).encode())
    if draws.random() < 0.4:
        at = draws.randrange(len(text))
        text[at : at + draws.randrange(9)] = draws.choice(
            [b"", b"[" * 3000, b'"', b"\\u", b"\0", draws.randbytes(3)]
        )
    return bytes(text)


def test_fuzzed_messages(rig, tiny):
    draws = random.Random(1)
    messages = [
        protocol.Ack(1), protocol.Refusal("no"), protocol.Assign(1, 1, "/"), protocol.EndShadow(),
        protocol.Assign(2, 2, "/", True), protocol.Measure(3, "/"),
        protocol.Piece(0, len(tiny), tiny[:2048]), protocol.Piece(0, 3, b"abc"),
    ]  # fmt: skip
    rig.bundles = defaultdict(bytes)
    for _ in range(5000):
        rig.received(
            garbled(msgspec.to_builtins(draws.choice(messages)), draws), draws.choice([7, 1024])
        )
        rig.step()
    rig.run()
    assert rig.sent(Measured)
    assert rig.working_model() == 1


def test_fuzzed_manifests_with_good_signatures(rig, tiny, monkeypatch):
    draws, opened = random.Random(2), bundle.unpack(tiny, bundle.public_bytes(KEY))
    plain = json.loads(msgspec.json.encode(opened.manifest))
    read = {key: plain[key] for key in ("front_end", "self_test")} | {"model": 2}
    reasons = set()
    for _ in range(400):
        with monkeypatch.context() as patch:
            patch.setattr(bundle.msgspec.json, "encode", lambda _: garbled(read, draws))
            content = bundle.pack(opened, KEY)
        reasons.add(rig.assign(2, content).reason)
        if rig.sent(protocol.Report)[-1].state == "done":
            rig.assign(3, altered(tiny, model=3))
    assert len(reasons) >= 7
    assert rig.working_model() in (1, 3)


def test_any_flash_boots(tiny):
    for seed in range(5):
        rig = Rig(flash=random.Random(seed).randbytes(SMALL.flash_bytes)).boot()
        assert (rig.assign(1, tiny).state, rig.boot().working_model()) == ("done", 1)
