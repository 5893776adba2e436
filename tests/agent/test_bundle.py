import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from sensors_agent.bundle import Bundle, pack, public_bytes, unpack
from sensors_agent.errors import InputError
from sensors_agent.ready import ReadyModel


def test_round_trip_with_the_model_aligned(good_bundle, key):
    content = pack(good_bundle, key)
    assert unpack(content, public_bytes(key)) == good_bundle
    assert content.index(good_bundle.tflite) == 16


@given(st.data())
def test_any_changed_byte_or_length_is_refused(good_bundle, key, data):
    content = bytearray(pack(good_bundle, key))
    position = data.draw(st.integers(0, 20) | st.integers(0, 200_000)) % len(content)
    with pytest.raises(InputError):
        unpack(bytes(content[:position]), public_bytes(key))
    content[position] ^= data.draw(st.integers(1, 255))
    with pytest.raises(InputError):
        unpack(bytes(content), public_bytes(key))


def test_another_servers_bundle_is_refused(good_bundle, key):
    with pytest.raises(InputError, match="signed by another server"):
        unpack(pack(good_bundle, ec.generate_private_key(ec.SECP256R1())), public_bytes(key))


def test_self_test_catches_a_front_end_that_differs_from_training(good_bundle, key):
    manifest = good_bundle.manifest
    drifted = replace(manifest, front_end=replace(manifest.front_end, low_hz=300.0))
    with pytest.raises(InputError, match="Self-test failed: features differ"):
        ReadyModel.from_bundle(pack(Bundle(drifted, good_bundle.tflite), key), public_bytes(key))


def test_self_test_catches_wrong_scores(good_bundle, key):
    manifest = good_bundle.manifest
    wrong = replace(manifest, self_test=replace(manifest.self_test, scores=[1.0, 1.0, 1.0]))
    with pytest.raises(InputError, match="Self-test failed: scores differ"):
        ReadyModel.from_bundle(pack(Bundle(wrong, good_bundle.tflite), key), public_bytes(key))


def test_a_signed_file_that_is_no_model_is_refused(good_bundle, key):
    with pytest.raises(InputError, match="LiteRT cannot load"):
        ReadyModel.from_bundle(
            pack(Bundle(good_bundle.manifest, b"x" * 99), key), public_bytes(key)
        )


@pytest.mark.parametrize(
    ("scores", "level", "label"),
    [
        ([0.1, 0.8, 0.1], -40, "engine"),
        ([0.3, 0.4, 0.3], -40, "unknown"),
        ([0, 1, 0], -95, "quiet"),
        ([0.1, 0.8, 0.1], -75, "engine"),
        ([0.2, 0.6, 0.2], -75, "quiet"),
        ([0.2, 0.6, 0.2], -60, "unknown"),
        ([0.2, 0.6, 0.2], -45, "engine"),
    ],
)
def test_labels(good_bundle, scores, level, label):
    assert good_bundle.manifest.shown(scores, level) == [label]
