import os
import shutil
from pathlib import Path

import pytest

from nas.engine.architectures import spaces

# An error in one of the board's callbacks cannot travel through the core, and is only reported.
STRICT = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")


def untrained(name, classes=3):
    import torch

    from benchmarks.costs import export_untrained
    from tests.esp32.rig import bundled

    torch.manual_seed(0)
    architecture = spaces.build_by_name(name, classes)
    return bundled(export_untrained(architecture), architecture.front_end)


@pytest.fixture(scope="session", autouse=True)
def _compiler():
    if not (
        shutil.which("c++")
        and all(Path("/usr/include", name).exists() for name in ("cjson", "psa"))
    ):
        pytest.skip("it needs g++, libcjson-dev and libmbedtls-dev")
    pytest.importorskip("tflite_micro")


@pytest.fixture(scope="session")
def bundle_folder(tmp_path_factory):
    """The run under the sanitizers is handed these, as it could not load TensorFlow in time."""
    if given := os.environ.get("ESCNAS_TEST_BUNDLES"):
        return Path(given)
    folder = tmp_path_factory.mktemp("bundles")
    (folder / "tiny").write_bytes(untrained("compact-w4-d2-f8-m32-h32-t10"))
    (folder / "many").write_bytes(untrained("compact-w4-d2-f8-r8-m32-t10", 128))
    (folder / "waveform").write_bytes(untrained("escnas-k4-c1"))
    return folder


@pytest.fixture(scope="session")
def tiny(bundle_folder):
    return (bundle_folder / "tiny").read_bytes()
