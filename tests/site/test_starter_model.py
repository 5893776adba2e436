import json

import numpy as np
import pytest
import soundfile
from django.core.management import CommandError

from nas.datasets.class_lists import URBAN
from nas.datasets.pretrained import fetch_audioset_classes
from nas.engine.data import noise
from nas.registry.models import ModelVersion, StarterJob
from nas.registry.signing import public_key
from nas.registry.starter import THRESHOLDS_PATH, URBAN_AUDIOSET_CLASSES, run_starter_job
from sensors_agent.esp32.limits import BOARDS, OPERATORS
from sensors_agent.ready import ReadyModel


@pytest.mark.parametrize("target", ["raspberry-pi", "esp32-s3-psram"])
def test_the_urban_model_names_real_sounds_and_not_hiss(
    with_backbone, escnas, real_datasets, tmp_path, target
):
    model = escnas("create_starter_model", "--target", target)
    assert (model["model"], model["labels"]) == ("starter-v1", [entry.name for entry in URBAN])
    version = ModelVersion.objects.get()
    ReadyModel.from_bundle(version.read_bundle(), public_key())  # signature and self-test
    assert version.graph.operator_names <= set(OPERATORS)
    assert target not in BOARDS or len(version.read_bundle()) <= BOARDS[target].slot_bytes
    hiss = noise.generate_hiss(32_000, np.random.default_rng(11)) / 1000
    soundfile.write(tmp_path / "hiss.wav", hiss, 32_000)
    dog = next(real_datasets.glob("esc10/*/1-30226-A.ogg"))
    results = escnas("classify", "starter-v1", dog, tmp_path / "hiss.wav")["results"]
    assert [result["labels"] for result in results] == [["bark"], []]


def test_picked_classes_take_audiosets_spelling(with_backbone, escnas, admin_client):
    options = ["--class", "chainsaw", "--class", "Car horn", "--class", "Chainsaw"]
    model = escnas("create_starter_model", *options, "--name", "Forest")
    assert model["labels"] == ["Chainsaw", "Vehicle horn, car horn, honking"]
    assert (model["model"], model["false_alarms_per_hour"]) == ("forest-v1", None)
    assert "Pretrained on AudioSet" in admin_client.get("/models/forest-v1/").text
    assert "Schmid" in admin_client.get("/api/v1/models/forest-v1/card/").text


def test_an_unknown_class_is_refused_with_similar_ones(with_backbone, escnas):
    with pytest.raises(CommandError, match=r"'chainsow' does not name one .*: Chainsaw"):
        escnas("create_starter_model", "--class", "chainsow")
    assert not StarterJob.objects.exists()


def test_every_default_threshold_belongs_to_a_class(with_backbone):
    known, thresholds = set(fetch_audioset_classes()), json.loads(THRESHOLDS_PATH.read_text())
    assert {name for names in URBAN_AUDIOSET_CLASSES.values() for name in names} <= known
    assert {"vehicle", "Dog"} <= set(thresholds) <= known | set(URBAN_AUDIOSET_CLASSES)


def test_one_button_on_an_empty_site_makes_the_model(with_backbone, admin_client):
    assert 'action="/starter-models/new/"' in admin_client.get("/").text
    job_url = admin_client.post("/starter-models/new/").url
    assert "Waiting for a worker" in admin_client.get(job_url).text
    run_starter_job(StarterJob.objects.get().pk)
    assert admin_client.get(job_url).url == "/models/starter-v1/"
    assert 'action="/starter-models/new/"' not in admin_client.get("/").text


def test_without_weights_the_job_fails_with_the_remedy(database, admin_client):
    job = admin_client.post("/api/v1/starter-models/").json()
    run_starter_job(job["id"])
    job = admin_client.get(f"/api/v1/starter-models/{job['id']}/").json()
    assert (job["state"], job["model"]) == ("failed", None)
    assert "ESCNAS_PRETRAINED_DIR" in job["error"]


def test_a_cancelled_job_makes_no_model(with_backbone, admin_client):
    admin_client.post(admin_client.post("/starter-models/new/").url)
    run_starter_job(StarterJob.objects.get().pk)
    assert (StarterJob.objects.get().state, ModelVersion.objects.count()) == ("cancelled", 0)
