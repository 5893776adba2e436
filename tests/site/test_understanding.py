"""A model's mistakes, layers, downloads and scores elsewhere, and models made by others."""

import subprocess
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import soundfile
from django.core.files.base import ContentFile
from django.core.management import CommandError

from devices import sensors
from devices.models import Delivery, Sensor
from devices.retiring import delete_model
from devices.rollouts import controls, deliveries
from nas.datasets import editing
from nas.datasets.ordering import import_now
from nas.engine.architectures import graph
from nas.engine.evaluation import metrics
from nas.registry.classifying import FileClassifier
from nas.registry.importing import import_model
from nas.registry.label_lists import read_labels
from nas.registry.models import ModelVersion
from nas.registry.signing import public_key
from sensors_agent.errors import InputError
from sensors_agent.frontend import LibrosaMel, features
from sensors_agent.ready import ReadyModel
from tests.site.fleet import roll_out


def test_mistakes_are_the_confusion_matrixs_own_clips(dataset, escnas, admin_client):
    wrong = list(dataset.kept.filter(fold=1, labels=["siren"]))
    for clip in wrong:
        editing.change_clip(clip, labels=["birds"])
    model = escnas("train", "street", "--arch", "compact-w8-d2", "--epochs", 300, "--folds", 1)
    editing.drop_class(dataset, "birds")
    mistakes = admin_client.get("/api/v1/models/street-v1/mistakes/").json()
    assert len(mistakes) == np.sum(model["confusion"]) - np.trace(model["confusion"])
    cell = [m["file"] for m in mistakes if (m["missed"], m["wrong"]) == (["birds"], ["siren"])]
    assert sorted(cell) == [clip.file for clip in wrong]
    assert len(cell) == model["confusion"][0][2] == 2
    assert model["float_score"] == pytest.approx(model["score"], abs=0.17)
    page = admin_client.get("/models/street-v1/mistakes/?missed=birds&wrong=siren").text
    assert page.count("data-play") == 2
    sound = f"/api/v1/datasets/{dataset.pk}/sounds/{wrong[0].digest}/wav/"
    assert sound in page
    assert admin_client.get(sound).status_code == 200


def test_several_labels_give_missed_and_false_classes():
    scores, targets = np.array([[0.9, 0.1], [0.1, 0.8], [0.9, 0.9]]), [[1, 0], [1, 0], [1, np.nan]]
    found = metrics.find_misclassifications(
        np.array([7, 8, 9]), scores, np.array(targets), [0.5, 0.5]
    )
    assert found == [metrics.Misclassification(8, [0], [1], 0.8)]


def test_layers_read_from_the_file_agree_with_the_architecture(version, admin_client):
    layers = admin_client.get("/api/v1/models/street-v1/layers/").json()
    planned = graph.list_operators(version.architecture)
    assert [x["macs"] for x in layers if x["macs"]] == [step.macs for step in planned if step.macs]
    assert 0.5 < max(layer["live_bytes"] for layer in layers) / version.costs.arena_bytes < 1
    assert sum(layer["weight_bytes"] for layer in layers) < version.costs.flash_bytes


def test_the_c_array_compiles_to_the_same_bytes(version, trained, tmp_path, escnas):
    labels = ['a "b" \\ ??/', "é1", "<x>|"]
    version = import_model(
        ContentFile(trained[2].tflite, "x.tflite"),
        ContentFile("\n".join(labels).encode(), "l.txt"),
        **LOG_MEL,
    )
    paths = escnas("export", version.name, "--out", tmp_path)
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "x-v1.h"\nint main(void) { for (int i = 0; i < 3; i++) '
        "puts(model_x_v1_labels[i]); fwrite(model_x_v1, 1, model_x_v1_len, stdout); }"
    )
    subprocess.run(["cc", "-std=c11", "-Werror", "main.c"], cwd=tmp_path, check=True)
    printed = subprocess.check_output(tmp_path / "a.out")
    assert printed == "\n".join([*labels, ""]).encode() + trained[2].tflite
    assert r"\<x\>\|" in (tmp_path / paths["card"]).read_text()


def test_the_card_states_the_score_and_its_method(version, admin_client):
    card = admin_client.get("/api/v1/models/street-v1/card/").text
    assert f"**{version.score:.1%} accuracy**" in card
    assert version.score_method in card


def test_scoring_elsewhere_warns_of_clips_that_it_trained_on(
    version, dataset, sound_folder, tmp_path, escnas
):
    same = escnas("score_model", "street-v1", "street")
    assert (same["clips"], same["seen_clips"], same["related_clips"]) == (30, 24, 0)
    assert same["warning"].startswith("It trained on 24 of these 30 clips")

    # The same sounds in another format, under other names, and after the first dataset is gone.
    for path in sound_folder.glob("*/*-[0-4].wav"):
        (folder := tmp_path / "new" / path.parent.name.replace("engine", "motor")).mkdir(
            parents=True, exist_ok=True
        )
        soundfile.write(folder / f"{path.stem}.flac", *soundfile.read(path, dtype="int16"))
    dataset.discard()
    import_now("new", str(tmp_path / "new"))
    by_name = escnas("score_model", "street-v1", "new")
    assert (by_name["clips"], by_name["left_out"]) == (10, 5)
    assert by_name["seen_clips"] > 5
    (tmp_path / "pairs.csv").write_text("class,label\nengine,motor\n")
    paired = escnas("score_model", "street-v1", "new", "--classes", tmp_path / "pairs.csv")
    assert (paired["clips"], paired["score"] > 0.8) == (15, True)


def test_new_clips_get_no_warning(version, mixed_folder, escnas):
    import_now("mixed", str(mixed_folder))
    result = escnas("score_model", "street-v1", "mixed")
    assert (result["clips"], result["warning"]) == (18, "")  # those with exactly one of its classes


def test_comparing_warns_unless_the_tests_were_the_same(version, publish_trained, admin_client):
    address = f"/models/compare/?model={version}&model={publish_trained()}"
    assert "cannot be ranked" not in admin_client.get(address).text
    ModelVersion.objects.filter(pk=version.pk).update(fold_results=[{"fold": 2, "score": 1}])
    assert "cannot be ranked" in admin_client.get(address).text


def test_a_long_file_gives_events_in_bounded_memory(version, sound_folder, tmp_path):
    siren, rate = soundfile.read(sound_folder / "siren/siren-0.wav", dtype="float32")
    with soundfile.SoundFile(tmp_path / "long.wav", "w", rate, 1) as file:
        for piece in (np.zeros(300 * rate), np.resize(siren, 10 * rate), np.zeros(290 * rate)):
            file.write(piece)
    classifier = FileClassifier(version)
    tracemalloc.start()
    with (tmp_path / "long.wav").open("rb") as file:
        result = classifier.classify("long", file)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 600 * rate * 4 / 8
    [event] = [event for event in result["events"] if event["label"] == "siren"]
    assert (event["start"], event["end"], result["seconds"]) == pytest.approx(
        (300, 310, 600), abs=1.6
    )


def test_a_model_that_a_sensor_uses_or_may_go_back_to_cannot_be_deleted(
    version, publish_trained, admin_client, escnas
):
    sensor, second = sensors.register("Gate", 0, 0)[0], publish_trained()
    first = roll_out(version, [sensor])
    assert "in use on Gate" in admin_client.delete("/api/v1/models/street-v1/").json()["detail"]
    deliveries.move(first.deliveries.all(), Delivery.State.DONE)
    first.state = "done"
    first.save()
    later = roll_out(second, [sensor])
    Sensor.objects.update(running_model=second)
    with pytest.raises(InputError, match="in use"):
        delete_model(version, "ada")
    deliveries.move(later.deliveries.all(), Delivery.State.DONE)
    later.state = "done"
    later.save()

    path = Path(version.bundle.path)
    escnas("delete_model", "street-v1")
    assert not path.exists()
    assert [m["model"] for m in admin_client.get("/api/v1/models/").json()["results"]] == [
        "street-v2"
    ]
    assert "was deleted" in admin_client.get("/models/street-v1/").text
    with pytest.raises(CommandError, match="was deleted"):
        escnas("rollout", "street-v1", "--sensor", "Gate")
    controls.apply(later.pk, "roll-back", "ada")
    assert Sensor.objects.get().desired is None
    with pytest.raises(InputError, match="in use"):  # it still runs it
        delete_model(second, "ada")
    assert publish_trained().name == "street-v3"


LOG_MEL = {"input": "log_mel", "sample_rate": 16_000, "fft_size": 512, "hop": 320, "mels": 64}


def test_our_own_file_imports_with_the_same_answers_and_costs(
    version, trained, sound_folder, tmp_path, escnas
):
    (tmp_path / "m.tflite").write_bytes(trained[2].tflite)
    (tmp_path / "labels.txt").write_text("0 birds\r\n1 engine\r\n2 siren\r\n\r\n")
    options = [f"--{name.replace('_', '-')}={value}" for name, value in LOG_MEL.items()]
    ours = escnas(
        "import_model", tmp_path / "m.tflite", "--labels", tmp_path / "labels.txt", *options
    )
    assert (ours["model"], ours["score"], ours["number_type"]) == ("m-v1", None, "int8")
    assert (ours["arena_bytes"], ours["macs_per_second"]) == (
        version.costs.arena_bytes,
        version.costs.macs_per_second,
    )
    clip = sound_folder / "siren/siren-0.wav"
    assert escnas("classify", "m-v1", clip) == escnas("classify", "street-v1", clip)
    assert (
        escnas("score_model", "m-v1", "street")["score"]
        == escnas("score_model", "street-v1", "street")["score"]
    )


def float_model(function, shape):
    import tensorflow as tf

    concrete = tf.function(
        partial(function, tf), input_signature=[tf.TensorSpec(shape)], autograph=False
    ).get_concrete_function()
    return ContentFile(
        tf.lite.TFLiteConverter.from_concrete_functions([concrete]).convert(), "theirs.tflite"
    )


def loudness(tf, samples):
    """Logits for loud and faint, from samples at their own level."""
    peak = tf.reduce_max(tf.abs(samples))
    return tf.reshape(tf.stack([peak - 0.1, 0.1 - peak]) * 50, [1, 2])


def test_a_float_model_of_raw_audio_runs_on_a_sensor_and_shows_on_every_page(
    database, admin_client
):
    labels = ContentFile(b'index,mid,display_name\n1,/m/2,faint\n0,/m/1,"Loud, very"\n', "map.csv")
    version = import_model(
        float_model(loudness, [None]), labels, input="raw", sample_rate=16_000, seconds=0.975
    )
    ready = ReadyModel.from_bundle(version.read_bundle(), public_key())
    assert (ready.manifest.labels, version.number_type) == (["Loud, very", "faint"], "float32")
    np.testing.assert_allclose(
        ready.score(np.full(48_000, 0.5, np.float32), 48_000), [1, 0], atol=1e-3
    )
    np.testing.assert_allclose(
        ready.score(np.full(48_000, 0.01, np.float32), 48_000), [0, 1], atol=1e-3
    )
    assert (
        roll_out(version, [sensors.register("Gate", 0, 0)[0]]).deliveries.get().state == "pending"
    )
    for page in (
        "/models/",
        "/models/theirs-v1/",
        "/api/v1/models/",
        "/api/v1/models/theirs-v1/card/",
    ):
        assert "theirs-v1" in admin_client.get(page).text


def test_librosa_mel_agrees_with_another_implementation(database):
    from transformers import audio_utils as other

    def banded(tf, decibels):
        return tf.nn.softmax(tf.reduce_mean(tf.reshape(decibels, [1, 2, -1]), axis=2))

    stated = {"sample_rate": 22_050, "fft_size": 2048, "hop": 512, "mels": 40, "reference": "one"}
    labels = ContentFile(b"low\nhigh", "l.txt")
    version = import_model(
        float_model(banded, [1, 40, 44, 1]), labels, input="librosa_mel", **stated
    )
    front_end = version.manifest.front_end
    assert front_end == LibrosaMel(22_050, 43 * 512, 2048, 512, 40, 0, 11_025, "one", True)
    audio = np.random.default_rng(0).normal(size=43 * 512).cumsum().astype(np.float32) / 300
    filters = other.mel_filter_bank(1025, 40, 0, 11_025, 22_050, "slaney", "slaney")
    expected = other.spectrogram(
        audio, other.window_function(2048), 2048, 512, power=2, pad_mode="constant", log_mel="dB",
        mel_filters=filters, db_range=80,
    )  # fmt: skip
    np.testing.assert_allclose(features(front_end, audio)[..., 0], expected, atol=0.02)


@pytest.mark.parametrize(
    ("damage", "labels", "stated", "cause"),
    [
        (lambda file: b"text", b"a\nb\nc", LOG_MEL, "not a .tflite"),
        (lambda file: file[:900], b"a\nb\nc", LOG_MEL, "damaged"),
        (bytes, b"a\nb", LOG_MEL, "3 scores, for 2 labels"),
        (bytes, b"a\nb\na", LOG_MEL, "more than once"),
        (bytes, b"a\nb\nc", LOG_MEL | {"mels": 40}, "not frames of 40 mels"),
        (bytes, b"a\nb\nc", LOG_MEL | {"high_hz": 4000}, "always reaches half the sample rate"),
        (bytes, b"a\nb\nc", LOG_MEL | {"hop": -(10**30)}, "far out of range"),
        (bytes, b"a\nb\nc", {"input": "raw", "sample_rate": 16_000}, "a spectrogram, and not"),
    ],
)
def test_a_wrong_model_is_refused_with_the_cause(database, trained, damage, labels, stated, cause):
    with pytest.raises(InputError, match=cause):
        import_model(
            ContentFile(damage(trained[2].tflite), "m"), ContentFile(labels, "l"), **stated
        )
    assert not ModelVersion.objects.exists()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("l.txt", b"1 dog\n2 owl\n0 rain\n"),
        ("l.csv", b"classID,class\n1,dog\n2,owl\n0,rain\n"),
        ("l.csv", b"id,name\n2,dog\n10,owl\n1,rain\n"),
        ("l.csv", b"id,name\n/m/3,rain\n/m/2,dog\n/m/1,owl\n"),
    ],
)
def test_labels_go_by_their_numbers_if_they_have_any(name, content):
    assert read_labels(content, name) == ["rain", "dog", "owl"]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (b"1,dog\n,owl\n0,rain\n", "line 3: its index, '', is not a whole number"),
        (b"1,dog\n1,owl\n0,rain\n", "line 3: the index 1 is used twice"),
        (b"0,dog\n1,\n", "line 3: its name is empty"),
    ],
)
def test_labels_whose_order_is_in_doubt_are_refused(rows, cause):
    with pytest.raises(InputError, match=cause):
        read_labels(b"index,name\n" + rows, "l.csv")
