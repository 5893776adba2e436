import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from sensors_agent import bundle, selftest
from sensors_agent.classifier import Classifier
from sensors_agent.manifest import Manifest, NoiseGate
from tests.conftest import CLASSES


@pytest.fixture(scope="session")
def key():
    return ec.generate_private_key(ec.SECP256R1())


@pytest.fixture(scope="session")
def good_bundle(trained):
    architecture, _, outcome = trained
    self_test = selftest.record(Classifier(outcome.tflite, architecture.front_end))
    gate = NoiseGate([0.1, 0.7, 0.1], hiss_db=-50)
    manifest = Manifest(
        7, "street-v1", CLASSES, [0.5] * 3, architecture.front_end, 1, self_test, gate
    )
    return bundle.Bundle(manifest, outcome.tflite)
