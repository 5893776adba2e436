import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sensors_agent import frontend, protocol
from sensors_agent.errors import InputError

READING = {"boot": 1, "seq": 0, "time": 1.5, "model": 1, "scores": "AP8=", "level_db": -40}
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)


def message(**changes):
    return json.dumps({"type": "readings", "id": 1, "readings": [READING | changes]})


def test_the_documented_form_decodes():
    [reading] = protocol.decode(message(), protocol.from_sensor).readings
    assert reading == protocol.Reading(1, 0, 1.5, 1, b"\x00\xff", -40)


@given(st.sampled_from(list(READING)), JSON)
def test_a_field_of_any_value_is_refused_or_survives_a_round_trip(field, value):
    with contextlib.suppress(InputError):
        decoded = protocol.decode(message(**{field: value}), protocol.from_sensor)
        assert protocol.decode(protocol.encode(decoded), protocol.from_sensor) == decoded


@given(st.binary() | st.text())
def test_noise_is_refused(frame):
    with pytest.raises(InputError, match="Malformed message"):
        protocol.decode(frame, protocol.from_sensor)


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (message(seq=-1), r"readings\[0\].seq"),
        (message(time=1e30), r"readings\[0\].time"),
        (message(scores="not base64"), "base64"),
        ('{"type": "dance"}', "dance"),
        ('{"x": ' + "[" * 100_000, "Malformed"),
    ],
    ids=["seq", "time", "scores", "type", "nesting"],
)
def test_a_refusal_names_the_cause(frame, cause):
    with pytest.raises(InputError, match=cause):
        protocol.decode(frame, protocol.from_sensor)


def test_an_agent_that_omits_front_ends_supports_only_the_original_four():
    hello = '{"type": "hello", "protocol": 1, "agent": "0.1.0", "hardware": "", "model": null}'
    abilities = protocol.decode(hello, protocol.from_sensor).abilities
    supported = filter(abilities.supports_front_end, frontend.get_supported_type_names())
    assert set(supported) == {"waveform", "log_mel", "raw", "librosa_mel"}
    assert not protocol.Abilities(front_ends=[]).supports_front_end("log_mel")
