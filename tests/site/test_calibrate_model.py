"""Calibrating a model version, and the false alarms that scoring and rollouts report."""

import pytest
from django.core.management import CommandError

from devices import sensors
from escnas_web.demo import sounds
from nas.datasets.ordering import import_now
from nas.registry import provenance
from nas.registry.calibration import run_calibration_job
from nas.registry.models import CalibrationJob, ModelVersion
from tests.conftest import CLASSES

NOT_MEASURED = "never measured on real background"


@pytest.fixture
def background(database, tmp_path):
    others = [name for name in sounds.SOUNDS if name not in CLASSES]
    sounds.write_dataset(tmp_path / "others", clips_per_class=10, classes=others)
    return import_now("others", str(tmp_path / "others"))


def test_a_budget_makes_a_new_version_with_the_same_file(version, background, escnas, admin_client):
    before = version.read_bundle()
    strict, loose = (
        escnas(
            "calibrate_model", version, "--background", "others", "--false-alarms-per-hour", rate
        )
        for rate in (0, 1400)
    )
    assert (strict["model"], loose["model"]) == ("street-v2", "street-v3")
    assert all(strict["thresholds"][name] >= loose["thresholds"][name] for name in CLASSES)
    assert min(strict["thresholds"].values()) >= 0.5 > min(loose["thresholds"].values())
    assert strict["false_alarms_per_hour"] < loose["false_alarms_per_hour"]
    assert strict["recall"] <= loose["recall"] > 0.8
    assert (
        strict["detection"]["recall_in_background"]
        <= loose["detection"]["recall_in_background"]
        > 0
    )
    assert strict["score"] == version.score
    calibrated = ModelVersion.objects.get(name="street-v2")
    assert calibrated.read_tflite() == version.read_tflite()
    assert ModelVersion.objects.get(pk=version.pk).read_bundle() == before
    assert "windows of others" in admin_client.get("/models/street-v2/").text


def test_false_alarms_are_measured_on_clips_that_set_no_threshold(version, background, escnas):
    escnas("calibrate_model", version, "--background", "others")
    calibrated = ModelVersion.objects.first()
    calibration_sounds = calibrated.recipe["calibration"]["sounds"]
    measured_count = calibrated.detection.result.negative_clip_count
    assert (
        0
        < measured_count
        == background.clip_count - len(calibration_sounds)
        < len(calibration_sounds)
    )
    escnas("score_model", calibrated, "others")
    assert calibrated.assessments.get().detection.result.negative_clip_count == measured_count


def test_the_training_background_is_reused_without_its_training_clips(dataset, background, escnas):
    escnas("train", "street", "--arch", "compact-w4-d2", "--epochs", 2, "--background", "others")
    escnas("calibrate_model", "street-v1")
    calibrated, parent = ModelVersion.objects.all()
    validation, test = provenance.split_training_background(parent)
    assert set(calibrated.recipe["calibration"]["sounds"]) == validation
    assert calibrated.detection.result.negative_clip_count == len(test)


def test_a_threshold_by_hand_leaves_the_other_classes(version, escnas):
    result = escnas("calibrate_model", version, "--threshold", "Siren=0.99")
    assert result["thresholds"] == version.thresholds | {"siren": 0.99}
    assert result["recall"] < version.detection.result.recall


def test_a_model_of_every_fold_takes_its_recall_from_the_folds(dataset, escnas):
    model = escnas("train", "street", "--arch", "compact-w4-d2", "--epochs", 30, "--folds", "all")
    options = [text for name in CLASSES for text in ("--threshold", f"{name}=0.05")]
    result = escnas("calibrate_model", model["model"], *options)
    assert result["detection"]["recall_audio"] == model["detection"]["recall_audio"] != ""
    assert result["recall"] > model["recall"]


def test_a_model_of_every_fold_with_a_background_can_be_calibrated(dataset, background, escnas):
    options = ["--arch", "compact-w4-d2", "--epochs", 1, "--folds", "all", "--background", "others"]
    escnas("train", "street", *options)
    by_hand = escnas("calibrate_model", "street-v1", "--threshold", "siren=0.7")
    assert (by_hand["thresholds"]["siren"], by_hand["detection"]["is_real_background"]) == (
        0.7,
        False,
    )
    assert escnas("calibrate_model", "street-v1")["detection"]["is_real_background"]


def test_a_background_from_one_training_sensor_is_split_by_clip(version, background, escnas):
    trained_source = next(clip.source for clip in version.snapshot.clips if clip.fold != 1)
    background.clips.update(source=trained_source)
    escnas("calibrate_model", version, "--background", "others")
    assert (
        0
        < ModelVersion.objects.first().detection.result.negative_clip_count
        < background.clip_count
    )


def test_isolated_clips_do_not_count_as_real_background(dataset, background, escnas, tmp_path):
    (table := tmp_path / "classes.csv").write_text("class,label\nalarm,siren\n")
    model = escnas("train", "street", "--arch", "compact-w4-d2", "--epochs", 1, "--classes", table)
    assert NOT_MEASURED in model["detection"]["false_alarm_summary"]
    escnas("score_model", model["model"], "others")
    assert "windows of others" in ModelVersion.objects.get().false_alarm_summary


def test_an_imported_model_takes_its_recall_from_a_test_dataset(
    dataset, background, trained, escnas, tmp_path
):
    (tmp_path / "m.tflite").write_bytes(trained[2].tflite)
    (tmp_path / "labels.txt").write_text("\n".join(CLASSES))
    options = ["--input=log_mel", "--sample-rate=16000", "--fft-size=512", "--hop=320", "--mels=64"]
    escnas("import_model", tmp_path / "m.tflite", "--labels", tmp_path / "labels.txt", *options)
    result = escnas("calibrate_model", "m-v1", "--background", "others", "--test-dataset", "street")
    assert (result["model"], result["imported_from"]) == ("m-v2", "m.tflite")
    assert result["detection"]["recall_audio"].endswith("test clips of street")
    assert result["detection"]["false_alarm_audio"].endswith("windows of others")
    assert result["recall"] > 0.5


def test_a_starter_model_is_calibrated_without_the_clips_of_its_classes(
    with_backbone, background, escnas
):
    escnas("create_starter_model", "--class", "Dog")
    result = escnas("calibrate_model", "starter-v1", "--background", "others")
    assert (result["model"], result["recall"]) == ("starter-v2", None)
    calibrated = ModelVersion.objects.first()
    measured_count = calibrated.detection.result.negative_clip_count
    used_count = measured_count + len(calibrated.recipe["calibration"]["sounds"])
    assert 0 < measured_count < used_count == background.clip_count - 10, "ten clips are dogs"


def test_a_multi_label_score_follows_the_new_thresholds(database, mixed_folder, escnas):
    import_now("mixed", str(mixed_folder))
    model = escnas("train", "mixed", "--arch", "compact-w8-d2", "--epochs", 60)
    result = escnas("calibrate_model", model["model"], "--threshold", "siren=0.995")
    assert result["per_class"][2]["recall"] < model["per_class"][2]["recall"]
    assert result["score"] < model["score"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "needs a background dataset"),
        (["--threshold", "siren"], "takes CLASS=X"),
        (["--threshold", "cat=0.5"], "has no class 'cat'"),
        (["--threshold", "siren=0"], "threshold above 0.000 and at most 0.996"),
        (["--threshold", "siren=1"], "threshold above 0.000 and at most 0.996"),
        (["--threshold", "siren=nan"], "threshold above"),
        (["--threshold", "siren=0.5", "--threshold", "Siren=0.6"], "given twice"),
        (["--false-alarms-per-hour", "-1"], "must be 0 or more"),
        (["--background", "street"], "needs at least two clips"),
    ],
)
def test_bad_requests_make_no_version(version, escnas, options, cause):
    with pytest.raises(CommandError, match=cause):
        escnas("calibrate_model", version, *options)
    assert (ModelVersion.objects.count(), CalibrationJob.objects.count()) == (1, 0)


def test_the_page_and_the_api_queue_the_same_job(version, admin_client):
    job_url = admin_client.post("/models/street-v1/calibrate/", {"threshold_2": "0.25"}).url
    fields = {"model": "street-v1", "thresholds": {"siren": 0.25}}
    job = admin_client.post("/api/v1/calibrations/", fields, content_type="application/json").json()
    for queued in CalibrationJob.objects.order_by("pk"):
        run_calibration_job(queued.pk)
    assert admin_client.get(job_url).url == "/models/street-v2/"
    assert admin_client.get(f"/api/v1/calibrations/{job['id']}/").json()["model"] == "street-v3"
    assert [model.thresholds["siren"] for model in ModelVersion.objects.all()[:2]] == [0.25, 0.25]


def test_scoring_on_other_sounds_gives_the_false_alarms_that_a_rollout_shows(
    version, background, escnas, admin_client
):
    sensors.register("Gate", 0, 0)
    assert NOT_MEASURED in escnas("rollout", version, "--all", "--check")["false_alarms"]
    assert NOT_MEASURED in admin_client.get("/models/street-v1/").text
    result = escnas("score_model", version, "others")
    assert (result["score"], result["recall"], result["clips"]) == (None, None, 0)
    summary = result["detection"]["false_alarm_summary"]
    assert summary.startswith(f"{result['false_alarms_per_hour']:,.1f} false alarms per hour")
    assert escnas("rollout", version, "--all", "--check")["false_alarms"] == summary
    for path in ("/models/street-v1/", f"/assessments/{result['id']}/"):
        page = admin_client.get(path).text
        assert ("windows of others" in page, NOT_MEASURED in page) == (True, False)


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (None, NOT_MEASURED),
        (
            {"background_windows": 100, "false_alarms": 0, "class_windows": 10, "recognised": 9},
            "0.0 false alarms per hour, on 100 windows",
        ),
    ],
)
def test_a_version_from_the_previous_release_opens(version, admin_client, stored, expected):
    sensors.register("Gate", 0, 0)
    recipe = {key: value for key, value in version.recipe.items() if "backbone" not in key}
    ModelVersion.objects.update(detection_data=stored, recipe=recipe)
    assert expected in admin_client.get("/models/street-v1/").text
    assert expected in admin_client.get("/api/v1/models/street-v1/card/").text
    assert admin_client.get("/api/v1/models/street-v1/").json()["recall"] == (stored and 0.9)
