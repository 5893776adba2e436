import msgspec
import pytest

from nas.engine.architectures import spaces
from nas.engine.architectures.layers import Architecture, InfeasibleError
from nas.engine.hardware import costs, targets, timing
from nas.engine.hardware.timing import Timing
from nas.engine.training.network import Network
from sensors_agent.errors import InputError


@pytest.mark.parametrize(
    ("name", "classes", "trainable", "stored"),
    [
        ("escnas-k16-c4", 26, 91_746, 92_422),
        ("escnas-k16-c4", 10, 90_034, 90_678),
        ("escnas-k16-c4", 50, 95_274, 95_998),
        ("escnas-k16-c2", 10, 26_938, 27_326),
        ("urban-small-32", 11, 46_379, 46_379),
        ("urban-medium-104", 11, 281_147, 281_147),
    ],
)
def test_parameter_counts_match_the_papers(name, classes, trainable, stored):
    architecture = spaces.build_by_name(name, classes)
    estimate = costs.estimate_costs(architecture)
    assert (estimate.parameters, estimate.stored_values) == (trainable, stored)
    assert sum(weight.numel() for weight in Network(architecture).parameters()) == trainable


def test_macs_are_per_second_of_audio():
    estimate = costs.estimate_costs(spaces.build_by_name("escnas-k16-c4", 50))
    assert estimate.macs_per_second == pytest.approx(38.7e6, rel=0.005)


def test_a_cell_cannot_follow_a_side_of_one():
    costs.estimate_costs(spaces.build_by_name("escnas-k8-c5-p8", 10))
    with pytest.raises(InfeasibleError, match="too deep"):
        costs.estimate_costs(spaces.build_by_name("escnas-k8-c6-p8", 10))


@pytest.mark.parametrize(
    "name", ["compact", "escnas-k4-c3-p16", "urban-large-64", "mn04-b12-t30-ft-int8"]
)
def test_an_architecture_survives_storage(name):
    architecture = spaces.build_by_name(name, 5)
    assert msgspec.json.decode(msgspec.json.encode(architecture), type=Architecture) == architecture


@pytest.mark.parametrize(
    "name",
    [
        "",
        "resnet",
        "escnas-k0-c2",
        "compact-w8-d99",
        "urban-small-33",
        "mn05",
        "mn04-b3",
        "mn04-t1",
        "mn04-x",
    ],
)
def test_bad_names_are_refused(name):
    with pytest.raises(InputError):
        spaces.build_by_name(name, 5)


@pytest.mark.parametrize(
    ("name", "target", "limits"),
    [
        ("escnas-k16-c4", "escnas-paper", []),
        ("mn04", "raspberry-pi", []),
        ("mn10", "raspberry-pi", []),
        ("mn04-int8", "esp32-s3-psram", []),
        ("mn04-int8", "esp32-s3", ["RAM", "flash"]),
        ("escnas-k16-c4", "esp32-s3", ["RAM"]),
        ("escnas-k32-c3", "escnas-paper", ["flash"]),
        ("urban-large-104", "esp32-s3-psram", ["estimated time per second of audio"]),
        ("compact-w24-d3-f8-t20", "esp32-s3", []),
        ("compact-w24-d3", "esp32-s3", ["RAM"]),  # its arena alone would fit; its scratch does not
    ],
)
def test_targets(name, target, limits):
    architecture = spaces.build_by_name(name, 11)
    device = targets.BUILT_IN[target]
    time = Timing.of(
        architecture, timing.estimate_latency(architecture, device.processor).total_ms, False
    )
    missed = targets.find_violations(costs.estimate_costs(architecture), time, device)
    assert [miss.limit for miss in missed] == limits
