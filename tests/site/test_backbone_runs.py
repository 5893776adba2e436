"""Training runs, searches and label checks, with the pretrained backbone and without it."""

import hashlib
import shutil

import pytest
from django.core.management import CommandError

from escnas_web.demo import sounds
from nas.datasets import pretrained
from nas.datasets.ordering import import_now
from nas.engine.data import folds
from nas.registry.models import ModelVersion
from nas.searches.backbones import list_candidate_names
from nas.searches.models import Search
from nas.searches.starting import create_search, create_training
from nas.searches.trials import run_here
from sensors_agent.errors import InputError
from tests.conftest import CLASSES

WEIGHTS = pretrained.WEIGHTS["mn04"]


@pytest.fixture
def thin_dataset(database, tmp_path):
    sounds.write_dataset(tmp_path / "thin", clips_per_class=5, classes=CLASSES)
    return import_now("thin", str(tmp_path / "thin"))


def test_weights_are_downloaded_once_with_progress_and_a_checksum(database, mirror, monkeypatch):
    (mirror / WEIGHTS.name).write_bytes(b"weights")
    with pytest.raises(InputError, match="its SHA256 differs"):
        pretrained.fetch_backbone("mn04")
    published = WEIGHTS._replace(sha256=hashlib.sha256(b"weights").hexdigest())
    monkeypatch.setitem(pretrained.WEIGHTS, "mn04", published)
    titles = []
    path = pretrained.fetch_backbone("mn04", lambda title, share: titles.append(title)).weights_path
    assert (path.read_bytes(), titles[0]) == (b"weights", f"Downloading {WEIGHTS.name}: 0 MB")
    (mirror / WEIGHTS.name).unlink()
    assert pretrained.fetch_backbone("mn04").weights_path == path


def test_the_pretrained_directory_is_read_first_with_any_checksum(database, settings, tmp_path):
    settings.PRETRAINED_DIR = tmp_path
    (tmp_path / WEIGHTS.name).write_bytes(b"another copy")
    assert pretrained.fetch_backbone("mn04").weights_path == tmp_path / WEIGHTS.name


def test_without_weights_a_run_says_so_and_trains_from_scratch(
    dataset, escnas, capsys, admin_client
):
    model = escnas("train", "street", "--epochs", 1)
    assert (model["backbone"], model["architecture"]) == ("none", "compact-w24-d3")
    assert "Training from scratch" in capsys.readouterr().err
    assert "ESCNAS_PRETRAINED_DIR" in model["recipe"]["backbone_error"]
    for page in (ModelVersion.objects.get(), Search.objects.get()):
        assert "Training from scratch" in admin_client.get(page.get_absolute_url()).text


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["train", "--backbone", "mn04"], "mn04_as_mAP_432.pt is unavailable"),
        (["search", "--backbone", "mn10"], "mn10_as_mAP_471.pt is unavailable"),
        (["train", "--arch", "mn04-t30"], "mn04_as_mAP_432.pt is unavailable"),
        (["train", "--arch", "mn04", "--backbone", "none"], "needs the backbone mn04, not none"),
        (["train", "--recipe", "paper", "--backbone", "mn04"], "combined with the paper's recipe"),
    ],
)
def test_an_explicit_backbone_fails_before_anything_starts(dataset, escnas, arguments, cause):
    with pytest.raises(CommandError, match=cause):
        escnas(arguments[0], "street", *arguments[1:])
    assert not Search.objects.exists()


@pytest.mark.parametrize(
    ("options", "architecture", "teacher"),
    [
        ({}, "mn04", ""),
        ({"target": "raspberry-pi"}, "mn04", ""),
        ({"target": "esp32-s3-psram"}, "mn04-int8", ""),
        ({"target": "esp32-s3"}, "compact-w24-d3-f8-t20", "mn04"),
        ({"architecture": "compact"}, "compact-w24-d3", "mn04"),
        ({"backbone": "none"}, "compact-w24-d3", ""),
        ({"recipe": "paper"}, "escnas-k16-c4", ""),
        ({"architecture": "urban-small-32", "recipe": "light"}, "urban-small-32", ""),
    ],
)
def test_the_backbone_is_the_model_where_it_fits_and_otherwise_the_teacher(
    dataset, with_backbone, options, architecture, teacher
):
    search = create_training(dataset, **options)
    assert (search.architecture_name, search.effective_teacher) == (architecture, teacher)


def test_a_paper_search_has_the_papers_limits(dataset):
    assert create_search(dataset, recipe="paper").target.flash_bytes == 150 * 1024


@pytest.mark.parametrize("target", ["raspberry-pi", "esp32-s3-psram"])
def test_the_default_model_detects_its_classes(
    dataset, with_backbone, escnas, target, admin_client
):
    model = escnas("train", "street", "--target", target)
    number_type = "float32" if target == "raspberry-pi" else "int8"
    assert (model["backbone"], model["number_type"], model["score"]) == ("mn04", number_type, 1)
    assert model["recall"] >= 0.6
    assert model["detection"]["false_alarm_share"] < 0.05
    page = admin_client.get("/models/street-v1/").text
    assert page.index('id="recall"') < page.index('id="false-alarms"') < page.index('id="score"')
    assert "never measured on real background" in model["detection"]["false_alarm_summary"]


def test_test_clips_do_not_change_a_head_or_its_thresholds(dataset, with_backbone):
    first = run_here(create_training(dataset))
    tested = list(dataset.clips.filter(fold=1))
    for clip, other in zip(tested, tested[2:] + tested[:2], strict=True):
        dataset.clips.filter(pk=clip.pk).update(labels=other.labels)
    second = run_here(create_training(dataset))
    assert first.score > second.score
    assert (first.read_tflite(), first.thresholds) == (second.read_tflite(), second.thresholds)


def test_a_multi_label_head_names_each_sound(mixed_folder, with_backbone, escnas):
    import_now("mixed", str(mixed_folder))
    model = escnas("train", "mixed")
    assert model["score"] > model["baseline_score"] + 0.15
    assert "counting classes that a clip lacks" in model["detection"]["false_alarm_audio"]


def test_thin_classes_are_cross_validated(thin_dataset, with_backbone, escnas):
    model = escnas("train", "thin")
    assert list(model["folds"]) == ["1", "2", "3", "4", "5"]
    assert [row["clips"] for row in model["per_class"]] == [5, 5, 5]
    assert create_training(thin_dataset, folds="2").test_folds == [2]


def test_a_cross_validated_winner_is_not_tested_on_the_clips_that_chose_it(thin_dataset):
    search = create_search(thin_dataset, "esp32-s3", budget=1)
    selection = folds.split_corpus(search.corpus(), 1, validate=True).validation
    assert run_here(search).evaluation.clips == 15 - len(selection) < 15


def test_a_search_plots_backbones_and_compact_networks_together(
    dataset, with_backbone, monkeypatch
):
    search = create_search(dataset, epochs=10)
    assert {"mn04-t25", "mn04-b12", "mn04-ft"} < set(list_candidate_names(search))
    monkeypatch.setattr(
        "nas.searches.candidates.list_candidate_names", lambda _: ["mn04", "mn04-ft"]
    )
    monkeypatch.setattr("nas.searches.candidates.FIXED_CANDIDATES", 1)
    model = run_here(search)
    *tried, kept = search.trials.all()
    assert [trial.architecture_name for trial in tried] == ["mn04", "mn04-ft", "compact-w24-d3"]
    assert [trial.validation_score for trial in tried[:2]] == [1, 1]
    assert (kept.architecture_name, model.backbone) == ("mn04", "mn04")


def test_the_teacher_changes_the_student_and_runs_on_the_background(
    dataset, with_backbone, escnas, tmp_path
):
    sounds.write_dataset(tmp_path / "others", clips_per_class=5, classes=["rain", "dog"])
    import_now("others", str(tmp_path / "others"))
    command = [
        "train",
        "street",
        "--arch",
        "compact-w4-d2",
        "--epochs",
        3,
        "--background",
        "others",
    ]
    student, scratch = escnas(*command), escnas(*command, "--backbone", "none")
    assert (student["recipe"]["teacher"], student["backbone"], scratch["backbone"]) == (
        "mn04",
        "mn04",
        "none",
    )
    assert len({version.read_tflite() for version in ModelVersion.objects.all()}) == 2


def test_the_label_check_uses_embeddings(sound_folder, with_backbone, escnas, tmp_path):
    shutil.copytree(sound_folder, tmp_path / "sounds")
    shutil.move(tmp_path / "sounds/siren/siren-0.wav", tmp_path / "sounds/birds")
    dataset = import_now("flipped", str(tmp_path / "sounds"))
    assert escnas("check_dataset", "flipped")["suspects"][0]["file"].endswith("birds/siren-0.wav")
    assert dataset.review.backbone == "mn04"
