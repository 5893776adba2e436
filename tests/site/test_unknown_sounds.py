import shutil

import numpy as np
import pytest
import soundfile
from django.core.management import CommandError

from escnas_web.demo import sounds
from nas.datasets.corpora import background_corpus
from nas.datasets.ordering import import_now
from nas.engine.data import noise
from tests.conftest import CLASSES

OTHERS = [name for name in sounds.SOUNDS if name not in CLASSES]


@pytest.fixture
def others(database, tmp_path):
    sounds.write_dataset(tmp_path / "others", clips_per_class=10, classes=OTHERS)
    return import_now("others", str(tmp_path / "others"))


def labels_of(escnas, model, folder, clips):
    paths = [folder / f"{number}.wav" for number in range(len(clips))]
    for path, clip in zip(paths, clips, strict=True):
        soundfile.write(path, clip, sounds.RATE, subtype="FLOAT")
    return [result["label"] for result in escnas("classify", model, *paths)["results"]]


def test_silence_and_a_microphones_own_noise_are_quiet(version, escnas, tmp_path):
    random = np.random.default_rng(7)
    hisses = [
        noise.generate_hiss(sounds.RATE, random) * 10 ** (db / 20) for db in (-95, -85, -75, -70)
    ]
    clips = [np.zeros(sounds.RATE), np.full(sounds.RATE, 0.01), *hisses]
    assert labels_of(escnas, "street-v1", tmp_path, clips) == ["quiet"] * 6
    amplified = [noise.generate_hiss(sounds.RATE, random) * 10 ** (-55 / 20) for _ in range(10)]
    assert set(labels_of(escnas, "street-v1", tmp_path, amplified)) <= {"quiet", "unknown"}


def test_a_background_makes_other_sounds_unknown(dataset, others, escnas, tmp_path, admin_client):
    options = ["--arch", "compact-w8-d2", "--epochs", 200, "--background", "others"]
    model = escnas("train", "street", *options)
    assert model["recipe"]["background"]["name"] == "others"
    assert model["unknown_sounds"]["recall"] > 0.7
    assert model["unknown_sounds"]["false_alarm_share"] < 0.2
    random = np.random.default_rng(99)
    names = [*CLASSES, *OTHERS] * 3
    found = labels_of(escnas, "street-v1", tmp_path, [sounds.clip(name, random) for name in names])
    expected = [name if name in CLASSES else "unknown" for name in names]
    assert (np.array(found) == expected).mean() > 0.85
    page = admin_client.get("/models/street-v1/").text
    assert all(text in page for text in ("windows of others", "-40 dB", "Signal to noise"))


def test_one_class_trains_with_or_without_a_background(others, sound_folder, escnas, tmp_path):
    shutil.copytree(sound_folder / "siren", tmp_path / "one/siren")
    rows = [f"siren/{path.name},siren" for path in (tmp_path / "one/siren").iterdir()]
    (tmp_path / "one/labels.csv").write_text("\n".join(["file,label", *rows]))
    import_now("sirens", str(tmp_path / "one"))
    alone = escnas("train", "sirens", "--arch", "compact-w8-d2", "--epochs", 100)
    assert (alone["recall"], alone["detection"]["is_real_background"]) == (1, False)
    assert alone["detection"]["false_alarm_share"] < 0.1
    options = ["--arch", "compact-w8-d2", "--epochs", 200, "--background", "others"]
    model = escnas("train", "sirens", *options)
    random = np.random.default_rng(99)
    assert "on fold 1: 12 unseen clips" in model["score_method"], "2 sirens, and 10 others"
    clips = [sounds.clip(name, random) for name in ("siren", OTHERS[0])]
    assert labels_of(escnas, model["model"], tmp_path, clips) == ["siren", "unknown"]


def test_a_background_leaves_out_the_models_own_classes(dataset, mixed_folder, escnas):
    mixed = import_now("mixed", str(mixed_folder)).snapshot()
    assert len(background_corpus(mixed, dataset.snapshot(), None, lambda: None).clips) == 48 // 8
    with pytest.raises(CommandError, match="cannot be a background"):
        escnas("train", "street", "--background", "street")
