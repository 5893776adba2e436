"""An install from a wheel or a git URL ignores constraints.txt, so the ranges must hold alone."""

import tomllib
from importlib.metadata import version
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

ROOT = Path(__file__).parents[2]
SERVER, AGENT = (
    tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    for folder in (ROOT, ROOT / "sensors_agent")
)
EXTRAS = SERVER["optional-dependencies"]
FOR_USERS = map(Requirement, SERVER["dependencies"] + EXTRAS["cluster"] + EXTRAS["teacher"])
OPEN_ENDED = {
    "cryptography",  # security fixes come only in its newest major version
    "tflite-micro",  # it has only dated builds
}
BOUNDED = [
    needed
    for needed in FOR_USERS
    if needed.name not in OPEN_ENDED and (not needed.marker or needed.marker.evaluate())
]


@pytest.mark.parametrize("needed", BOUNDED, ids=lambda needed: needed.name)
def test_a_range_ends_before_the_next_release_that_may_break(needed):
    tested = Version(version(needed.name))
    breaking = f"{tested.major + 1}" if tested.major else f"0.{tested.minor + 1}"
    assert tested in needed.specifier
    assert breaking not in needed.specifier


def test_the_server_installs_what_the_agent_needs():
    assert set(AGENT["dependencies"]) < set(SERVER["dependencies"])
