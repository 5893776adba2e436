"""The real settings, in a data folder that is thrown away."""

import atexit
import os
import shutil
import socket
import tempfile

from benchmarks._processes import ELSEWHERE

_folder = tempfile.mkdtemp(prefix="escnas-tests-")
atexit.register(shutil.rmtree, _folder, ignore_errors=True)
os.environ.update(dict.fromkeys(ELSEWHERE, ""), ESCNAS_DATA_DIR=_folder)
os.environ["DATABASE_URL"] = os.environ.get("ESCNAS_TEST_DATABASE_URL", "")
# Tests train from scratch unless they use the `pretrained_directory` fixture. The mirror is a
# socket that never listens, so every download is refused, in subprocesses too.
os.environ.setdefault("ESCNAS_TEST_PRETRAINED_DIR", os.environ.get("ESCNAS_PRETRAINED_DIR", ""))
_closed_mirror = socket.socket()
_closed_mirror.bind(("127.0.0.1", 0))
atexit.register(_closed_mirror.close)
os.environ["ESCNAS_DATASET_MIRROR"] = f"http://127.0.0.1:{_closed_mirror.getsockname()[1]}"
os.environ["ESCNAS_PRETRAINED_DIR"] = ""
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from escnas_web.settings import *  # noqa: E402, F403
from escnas_web.settings import DATA_DIR, DATABASES  # noqa: E402

# Generated scenes and exported backbones depend on no test's data, and are slow to make.
SHARED_CACHE_DIR = DATA_DIR / "shared-cache"
SHARED_CACHE_DIR.mkdir()

if not os.environ["DATABASE_URL"]:
    # A file, so that threads share it and lock it as they do in production.
    DATABASES["default"]["TEST"] = {"NAME": f"{_folder}/test.sqlite3"}
