"""A rollout skips a sensor whose agent cannot parse the model's front end."""

import msgspec
import pytest
from msgspec.structs import asdict, replace

from devices import sensors
from devices.models import Sensor
from devices.rollouts.fitness import Fitness
from nas.registry.models import ModelVersion
from sensors_agent import frontend
from sensors_agent.errors import InputError
from sensors_agent.esp32 import limits
from sensors_agent.protocol import Abilities
from tests.site.fleet import connect, online, roll_out

KALDI = frontend.KaldiMel(32_000, 160_000, 1024, 800, 320, 128, 15_000, 0.97, 0.3)
PYTHON_AGENT = Abilities(sample_rate=44_100, front_ends=frontend.get_supported_type_names())
PSRAM_BOARD = limits.BOARDS["esp32-s3-psram"].abilities


def replace_front_end(version, front_end):
    manifest_data = version.manifest_data | {"front_end": msgspec.to_builtins(front_end)}
    ModelVersion.objects.filter(pk=version.pk).update(manifest_data=manifest_data)
    return ModelVersion.objects.get(pk=version.pk)


def get_obstacle(version, abilities):
    return Fitness(version).obstacle(Sensor(abilities_data=msgspec.to_builtins(abilities)))


@pytest.fixture
def kaldi_version(version):
    return replace_front_end(version, KALDI)


def test_only_agents_that_list_kaldi_mel_accept_it(version, kaldi_version):
    for abilities, method in (
        (PYTHON_AGENT, ""),
        (PSRAM_BOARD, " by flashing the current firmware"),
    ):
        old_abilities = replace(abilities, front_ends=None)
        assert get_obstacle(kaldi_version, abilities) == ""
        assert get_obstacle(version, old_abilities) == ""
        assert get_obstacle(kaldi_version, old_abilities) == (
            "Its agent does not support the kaldi_mel front end. "
            f"Upgrade the agent{method}, then roll out again."
        )


def test_limits_that_an_upgrade_would_not_lift_still_apply(kaldi_version):
    plain_board = replace(limits.BOARDS["esp32-s3"].abilities, front_ends=None)
    assert "of RAM" in get_obstacle(kaldi_version, plain_board)
    assert "gives 16,000 Hz" in get_obstacle(
        kaldi_version, replace(PYTHON_AGENT, sample_rate=16_000)
    )
    odd_fft_version = replace_front_end(kaldi_version, replace(KALDI, fft_size=1000))
    assert "power of two" in get_obstacle(odd_fft_version, PSRAM_BOARD)


def test_a_rollout_skips_an_old_agent_until_it_is_upgraded(kaldi_version):
    [old_agent] = online(1)
    with pytest.raises(InputError, match="Upgrade the agent"):
        roll_out(kaldi_version, [old_agent])
    upgraded = connect(old_agent, **asdict(PYTHON_AGENT))
    assert roll_out(kaldi_version, [upgraded]).counts == {"pending": 1}


def test_a_sensor_that_has_never_connected_is_checked_at_its_first_hello(kaldi_version):
    old_agent, new_agent = (sensors.register(name, 0, 0)[0] for name in ("old", "new"))
    rollout = roll_out(kaldi_version, at_once=True)
    assert rollout.counts == {"pending": 2}
    connect(old_agent)
    connect(new_agent, **asdict(PYTHON_AGENT))
    states = dict(rollout.deliveries.values_list("sensor__name", "state"))
    assert states == {"old": "skipped", "new": "pending"}
