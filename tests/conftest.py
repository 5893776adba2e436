import io
import json
import os
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import hypothesis
import numpy as np
import pytest
import soundfile
from django.core.management import call_command
from django.db import connections

from devices.database import _thread as sockets_thread
from escnas_web.demo import sounds
from nas.engine.architectures import spaces
from nas.engine.data import folds
from nas.engine.data.corpus import Corpus, CorpusClip
from nas.engine.evaluation.results import Recipe
from tests.settings import SHARED_CACHE_DIR

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")

CLASSES = ["birds", "engine", "siren"]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"CI allows no skips. {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session")
def real_datasets():
    folder = Path(os.environ.get("ESCNAS_TEST_DATASETS", "/nonexistent"))
    if not (folder / "esc10").is_dir():
        pytest.skip("ESCNAS_TEST_DATASETS does not name a folder that holds the real datasets")
    return folder


@pytest.fixture(scope="session")
def pretrained_directory():
    directory = Path(os.environ["ESCNAS_TEST_PRETRAINED_DIR"] or "/nonexistent").resolve()
    if not (directory / "mn04_as_mAP_432.pt").is_file():
        pytest.skip("ESCNAS_PRETRAINED_DIR does not name a directory that holds mn04's weights")
    return directory


@pytest.fixture
def with_backbone(database, pretrained_directory, settings):
    settings.PRETRAINED_DIR = pretrained_directory


@pytest.fixture
def mirror(tmp_path, settings):
    """A directory that a server on loopback offers as the download mirror."""
    (directory := tmp_path / "mirror").mkdir()
    handler = partial(SimpleHTTPRequestHandler, directory=directory)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        settings.DATASET_MIRROR = f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield directory
        server.shutdown()


@pytest.fixture(scope="session")
def sound_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sounds")
    sounds.write_dataset(folder, clips_per_class=10, classes=CLASSES)
    return folder


@pytest.fixture(scope="session")
def mixed_folder(tmp_path_factory):
    """Every combination of three sounds, none included, as six sensors might have recorded them."""
    folder, random = tmp_path_factory.mktemp("mixed"), np.random.default_rng(1)
    lines = ["file,labels,group"]
    for number in range(48):
        names = [name for bit, name in enumerate(CLASSES) if number >> bit & 1]
        clips = [sounds.clip(name, random) for name in names or ["rain"]]
        mix = sum(clip / clip.std() for clip in clips) / 30
        soundfile.write(folder / f"{number}.wav", mix, sounds.RATE)
        lines.append(f"{number}.wav,{';'.join(names)},sensor {number // 8}")
    (folder / "labels.csv").write_text("\n".join(lines))
    return folder


@pytest.fixture(scope="session")
def corpus(sound_folder, tmp_path_factory):
    clips = [
        CorpusClip(
            digest=path.name,
            fold=number % 5 + 1,
            source=path.name,
            open=partial(path.open, "rb"),
        )
        for number, path in enumerate(sorted(sound_folder.glob("*/*.wav")))
    ]
    targets = np.eye(len(CLASSES), dtype=np.float32).repeat(10, axis=0)
    corpus = Corpus(clips, targets, False, tmp_path_factory.mktemp("cache"))
    corpus.shared_cache_directory = SHARED_CACHE_DIR
    return corpus


@pytest.fixture(scope="session")
def trained(corpus):
    """A small network, really trained and exported: its architecture, recipe and outcome."""
    from nas.engine.training import experiment

    architecture, recipe = (
        spaces.build_by_name("compact-w8-d2", len(CLASSES), has_negatives=True),
        Recipe(epochs=300),
    )
    split = folds.split_corpus(corpus, 1)
    return architecture, recipe, experiment.Experiment(architecture, corpus, split, recipe).run()


@pytest.fixture
def database(transactional_db, settings, tmp_path):
    """Real transactions, and a data folder for this test alone."""
    settings.DATA_DIR = tmp_path / "data"
    settings.MEDIA_ROOT = settings.DATA_DIR / "files"
    (settings.DATA_DIR / "cache").mkdir(parents=True)
    (settings.DATA_DIR / "cache/shared").symlink_to(SHARED_CACHE_DIR)
    yield
    # PostgreSQL cannot drop the test database while the sockets' thread is connected.
    sockets_thread.submit(connections.close_all).result()


@pytest.fixture
def dataset(database, sound_folder):
    from nas.datasets.ordering import import_now

    return import_now("street", str(sound_folder))


@pytest.fixture
def publish_trained(dataset, trained):
    from nas.registry.publishing import Origin, publish

    architecture, recipe, outcome = trained
    origin = Origin(dataset.snapshot(), CLASSES, architecture, recipe, test_fold=1)
    return partial(publish, origin, outcome, {1: outcome.test})


@pytest.fixture
def version(publish_trained):
    return publish_trained()


@pytest.fixture
def receiver():
    """A webhook on loopback, for Apprise to deliver to."""

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            server.messages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(server.status)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        server.messages, server.status = [], 200
        server.url = f"json://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def escnas(database):
    """Runs a command in this process and returns its JSON."""

    def run(*arguments):
        output = io.StringIO()
        call_command(*map(str, arguments), "--json", stdout=output)
        return json.loads(output.getvalue())

    return run
