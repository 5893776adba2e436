import io
from pathlib import Path

import numpy as np
import pytest
import soundfile
from django.core.management import CommandError, call_command

from nas.registry.signing import public_key
from sensors_agent.ready import ReadyModel


def test_describe_agrees_between_command_and_api(escnas, admin_client):
    described = escnas("describe", "escnas-k16-c4", "--classes", 26)
    assert (described["stored_values"], described["arena_measured"]) == (92_422, False)
    assert admin_client.get("/api/v1/architectures/escnas-k16-c4/?classes=26").json() == described


def test_export_writes_the_scored_file_and_a_bundle_that_a_sensor_accepts(
    version, trained, escnas, tmp_path
):
    paths = escnas("export", "street-v1", "--out", tmp_path / "new")
    assert Path(paths["tflite"]).read_bytes() == trained[2].tflite
    ready = ReadyModel.from_bundle(Path(paths["bundle"]).read_bytes(), public_key())
    assert (ready.manifest.model, ready.manifest.labels) == (
        version.pk,
        ["birds", "engine", "siren"],
    )


def test_classify(version, escnas, sound_folder, tmp_path, admin_client):
    siren, silence, blip = (
        sound_folder / "siren/siren-0.wav",
        tmp_path / "s.wav",
        tmp_path / "b.flac",
    )
    soundfile.write(silence, np.zeros(50_000), 44_100)
    soundfile.write(blip, soundfile.read(sound_folder / "engine/engine-0.wav", 8000)[0], 16_000)
    results = escnas("classify", "street-v1", siren, silence, blip)["results"]
    assert [result["label"] for result in results] == ["siren", "quiet", "engine"]
    # The unit for other sounds is not exported, and label smoothing keeps it near 0.025.
    assert 0.9 < sum(results[0]["scores"].values()) < 1.01
    with siren.open("rb") as file:
        answer = admin_client.post("/api/v1/models/street-v1/classify/", {"file": file}).json()
    assert answer["scores"] == results[0]["scores"]


def test_classify_names_the_file_that_it_cannot_read_and_keeps_the_rest(version, sound_folder):
    output = io.StringIO()
    with pytest.raises(CommandError, match=r"test_models\.py: It cannot be decoded"):
        call_command(
            "classify", "street-v1", __file__, sound_folder / "birds/birds-0.wav", stdout=output
        )
    assert "birds-0.wav: birds (" in output.getvalue()


def test_versions_count_up_and_outlive_their_dataset(
    version, dataset, trained, publish_trained, admin_client
):
    second = publish_trained()
    dataset.discard()
    assert second.name == "street-v2"
    assert "street (deleted)" in admin_client.get("/models/street-v2/").text
    assert admin_client.get("/api/v1/models/street-v2/tflite/").content == trained[2].tflite
