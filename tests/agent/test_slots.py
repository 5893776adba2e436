"""Making a Slots without stopping the last one cleanly is a crash."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from sensors_agent import bundle, clock, slots
from sensors_agent.errors import InputError
from sensors_agent.slots import MAX_CRASHES, Slots


@pytest.fixture(scope="module")
def bundles(good_bundle, key):
    manifests = {
        number: structs.replace(good_bundle.manifest, model=number) for number in (1, 2, 3)
    }
    return {n: bundle.pack(bundle.Bundle(m, good_bundle.tflite), key) for n, m in manifests.items()}


class Sensor:
    def __init__(self, folder, key, bundles):
        self.folder, self._key, self._bundles = folder, bundle.public_bytes(key), bundles
        self.start()

    def start(self, times=1):
        for _ in range(times):
            self.slots = Slots(self.folder, self._key)
            model = self.slots.resume()
        return model and model.manifest.model

    def switch(self, model, good=False):
        self.slots.switch(model, None if self.slots.stored(model) else self._bundles[model])
        if good:
            self.slots.note_good(model)


@pytest.fixture
def sensor(tmp_path, key, bundles):
    running = Sensor(tmp_path, key, bundles)
    running.switch(1, good=True)
    return running


def test_a_model_that_keeps_crashing_is_abandoned_and_the_server_told_once(sensor):
    sensor.switch(2)
    assert sensor.start(MAX_CRASHES - 1) == 2
    assert sensor.start() == 1
    with pytest.raises(InputError, match="crashed 3 times"):
        sensor.slots.refuse_if_abandoned(2)
    sensor.slots.refuse_if_abandoned(2)
    assert sensor.start(10) == 1, "the last good model is never given up for nothing"


def test_a_model_that_crashes_before_the_switch_takes_the_blame_itself(sensor):
    sensor.switch(2, good=True)
    for _ in range(MAX_CRASHES):
        sensor.slots.refuse_if_abandoned(3)
        sensor.slots.note_trying(3)
        assert sensor.start() == 2
    with pytest.raises(InputError, match="abandoned"):
        sensor.slots.refuse_if_abandoned(3)


def test_power_cuts_and_clean_stops_are_not_crashes(sensor, monkeypatch):
    sensor.switch(2)
    for boot in range(5):
        monkeypatch.setattr(clock, "CLOCK", boot)
        assert sensor.start() == 2
    for _ in range(5):
        sensor.slots.note_clean_stop()
        assert sensor.start() == 2


def test_unproven_models_never_push_out_the_last_good_one(sensor):
    sensor.switch(2)
    sensor.switch(3)
    assert sensor.start(MAX_CRASHES) == 1


def test_a_failed_write_keeps_the_model_and_going_back_needs_no_write(sensor, monkeypatch):
    def full(*arguments):
        raise OSError(28, "No space left on device")

    sensor.switch(2, good=True)
    monkeypatch.setattr(slots, "write_atomically", full)
    with pytest.raises(InputError, match="No space left"):
        sensor.switch(3)
    assert sensor.start() == 2
    sensor.switch(1)
    assert sensor.start() == 1


@settings(max_examples=30)
@given(
    st.sampled_from(["slot-a.bundle", "slot-b.bundle", "slots.json"]), st.integers(0), st.booleans()
)
def test_damage_to_any_one_file_leaves_a_model(tmp_path_factory, key, bundles, name, place, cut):
    sensor = Sensor(tmp_path_factory.mktemp("slots"), key, bundles)
    sensor.switch(1, good=True)
    sensor.switch(2, good=True)
    content = (sensor.folder / name).read_bytes()
    place %= len(content.rstrip())
    rest = b"" if cut else bytes([content[place] ^ 2]) + content[place + 1 :]
    (sensor.folder / name).write_bytes(content[:place] + rest)
    assert sensor.start() in (1, 2)
