import csv
import shutil
from collections import Counter

import numpy as np
import pytest
from django.core.management import CommandError
from django.utils.html import escape

from nas.datasets.class_lists import URBAN
from nas.datasets.corpora import corpus_of, pretraining_corpus, targets_of
from nas.datasets.models import Clip, Dataset
from nas.datasets.ordering import import_now
from nas.registry.models import ModelVersion
from nas.searches.models import PretrainedWeights, Search, Trial
from nas.searches.planning import plan_next_trial
from nas.searches.starting import create_search
from nas.searches.targets import add_target
from sensors_agent.errors import InputError
from tests.site.test_import import as_folder, contents

pytestmark = pytest.mark.usefixtures("database")


def imported(tmp_path, table_name, table, files=("a.wav", "b.wav", "c.wav")):
    return import_now("d", as_folder(tmp_path, contents(files, {table_name: table.encode()})))


def marks(targets):
    return [
        "".join("?" if np.isnan(value) else str(int(value)) for value in row) for row in targets
    ]


@pytest.mark.parametrize(
    "table",
    [
        "file,labels\na.wav,dog;rain\nb.wav,rain\nc.wav,\n",
        'File;Labels;Notes\r\na.wav;"dog, Rain";windy\r\nb;rain\r\nc.wav\r\n',
        "file,labels\na.wav,\"['dog', 'rain']\"\nb.wav,['rain']\nc.wav,[]\n",
        "file,class\na.wav,dog.|rain\nb.wav,\uff52ain\nc.wav,\n",
        "file,dog,rain,Remarks\na.wav,1,\uff11,checked\nb.wav,0,1,\nc.wav,0,0,\n",
        "file,label,label 2\na.wav,dog,rain\nb.wav,rain,\nc.wav,,\n",
        "file,dog,rain\na.wav,1,1\nb.wav,0,1\nc.wav,0,0\n",
        "file\tdog\train\na.wav\tTRUE\t1.0\nb.wav\tFALSE\tyes\nc.wav\tno\t0.0\n",
    ],
)
def test_own_tables_and_a_clip_with_no_label_is_a_negative(tmp_path, table):
    dataset = imported(tmp_path, "labels.csv", table)
    assert (dataset.multi_label, [name.lower() for name in dataset.classes]) == (
        True,
        ["dog", "rain"],
    )
    assert marks(corpus_of(dataset.snapshot()).targets) == ["11", "01", "00"]


def test_unknown_marks_groups_and_folders(tmp_path):
    table = "file,dog,rain,group\nx/a.wav,1,?,north\ny/a.wav,-1,1,North\nb.wav,0,0,south\n"
    dataset = imported(tmp_path, "labels.csv", table, ["b.wav", "x/a.wav", "y/a.wav"])
    corpus = corpus_of(dataset.snapshot())
    assert marks(corpus.targets) == ["00", "1?", "?1"]
    assert corpus.folds[0] != corpus.folds[1] == corpus.folds[2]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("file,dog,rain\na.wav,1,\nb.wav,,1\n", "could mean absent or unknown"),
        ("file,labels\na.wav,dog,rain\n", "line 2: more cells than columns"),
        (
            'file,labels\na.wav,dog\nb.wav,"rain\nc.wav,dog\n',
            "quote after line 2 that is never closed",
        ),
        ("file,labels,fold,group\na.wav,dog,1,n\nb.wav,rain,2,n\n", "in more than one fold"),
        ("file,what,where\na.wav,dog,x\nb.wav,rain,y\n", "Say which columns"),
    ],
)
def test_ambiguous_tables_are_refused(tmp_path, table, cause):
    with pytest.raises(InputError, match=cause):
        imported(tmp_path, "labels.csv", table)


def test_a_split_column_is_kept_and_doubtful_rows_are_left_out(tmp_path):
    table = "file,label,split\nx/a.wav,dog,Test\nx/b.wav,rain,train\nx/c.wav,dog,train\n"
    table += "y/d.wav,?,test\n"
    dataset = imported(tmp_path, "labels.csv", table, ["x/a.wav", "x/b.wav", "y/c.wav", "y/d.wav"])
    assert list(dataset.clips.values_list("file", "fold")) == [("x/a.wav", 1), ("x/b.wav", 2)]
    assert [problem["file"] for problem in dataset.problems] == ["x/c.wav", "y/c.wav", "y/d.wav"]


def test_sonyc_marks_of_uncertain_kind_and_coarse_absence(tmp_path):
    table = (
        "sensor_id,audio_filename,5-3_siren_presence,5-X_other_presence,5_alert-signal_presence\n"
        "1,a.wav,0,1,1\n2,b.wav,-1,-1,0\n3,c.wav,1,1,1\n"
    )
    sirens = corpus_of(imported(tmp_path, "annotations.csv", table).snapshot(), URBAN).targets[
        :, 3:4
    ]
    assert marks(sirens) == ["?", "0", "1"]


def test_sonyc_agreed_rows_beat_volunteers_and_fine_labels_reach_the_urban_classes(tmp_path):
    table = (
        "sensor_id,audio_filename,annotator_id,5-1_car-horn_presence,5-3_siren_presence,"
        "5_alert-signal_presence,8_dog_presence\n"
        "1,a.wav,77,1,0,1,1\n1,a.wav,0,0,1,1,0\n"
        "2,b.wav,77,0,0,0,1\n2,b.wav,78,0,0,0,0\n"
        "3,c.wav,-2,-1,-1,1,-1\n"
    )
    dataset = imported(tmp_path, "annotations.csv", table)
    assert dataset.classes == ["alert-signal", "dog"]
    assert marks(corpus_of(dataset.snapshot()).targets) == ["10", "01", "1?"]
    assert marks(corpus_of(dataset.snapshot(), URBAN).targets) == [
        "?0?1?0?????",
        "?0?0?1?????",
        "?" * 11,
    ]


def urban_counts(dataset, clips):
    present = (targets_of(dataset, clips, URBAN) == 1).sum(axis=0)
    return {
        entry.name: count for entry, count in zip(URBAN, present.tolist(), strict=True) if count
    }


def test_the_urban_mapping_gives_the_papers_table_2(real_datasets):
    def counts(table, column):
        with (real_datasets / table).open() as file:
            labels = [row[column] for row in csv.DictReader(file)]
        return urban_counts(
            Dataset(classes=sorted(set(labels))), [Clip(labels=[name]) for name in labels]
        )

    names = [entry.name for entry in URBAN if entry.name != "music"]
    assert counts("esc50/meta/esc50.csv", "category") == dict.fromkeys(names, 40) | {"aircraft": 80}
    # The paper, with 8,730 of the 8,732 clips, has one fewer for honking and for bark.
    assert counts("layouts/urbansound8k/metadata/UrbanSound8K.csv", "class") == {
        "vehicle": 1000, "honking": 429, "siren": 929, "human": 1000, "bark": 1000, "music": 1000,
    }  # fmt: skip


def test_real_urbansound8k_and_sonyc(real_datasets):
    urban = import_now("urban", str(real_datasets / "layouts/urbansound8k"))
    assert (urban.clip_count, urban.folds, len(urban.problems)) == (5, [1, 5, 10], 8727)

    sonyc = import_now("sonyc", str(real_datasets / "sonyc-ust-311"))
    assert (sonyc.clip_count, len(sonyc.classes), sonyc.multi_label) == (311, 8, True)
    assert len(set(sonyc.clips.values_list("source", "fold"))) == 18, "a sensor is in two folds"
    assert min(Counter(sonyc.clips.values_list("fold", flat=True)).values()) > 40
    assert urban_counts(sonyc, sonyc.clips.all()) == {
        "vehicle": 150,
        "human": 181,
        "bark": 23,
        "music": 26,
    }


def test_pretraining_leaves_out_the_local_datasets_recordings(tmp_path):
    local = import_now("local", as_folder(tmp_path / "l", contents(["a/1-7-A.wav", "b/2-8-A.wav"])))
    # The first is the same file under another name, and the last another take of recording 8.
    paths = ["a/1-1-A.wav", "unused.txt", "a/1-2-A.wav", "b/2-3-A.wav", "b/2-8-B.wav"]
    other = import_now("other", as_folder(tmp_path / "o", contents(paths)))
    sources = [
        clip.source for clip in pretraining_corpus([other.snapshot()], local.snapshot(), None).clips
    ]
    assert sources == ["freesound:2", "freesound:3"]
    with pytest.raises(InputError, match="cannot pretrain"):
        pretraining_corpus([local.snapshot()], local.snapshot(), None)


def test_fine_tuning_starts_from_the_pretrained_weights(dataset, mixed_folder, escnas, tmp_path):
    import_now("mixed", str(mixed_folder))
    (tmp_path / "map.csv").write_text(
        "class,label\nwildlife,birds\nTraffic,engine\ntraffic,siren\n"
    )
    common = [
        "train",
        "mixed",
        "--arch",
        "compact-w8-d2",
        "--classes",
        tmp_path / "map.csv",
        "--epochs",
        1,
    ]
    escnas(*common)
    tuned = escnas(*common, "--pretrain", "street", "--pretrain-epochs", 80)
    from_scratch, _, fine_tuning = (
        trial.curve[0]["loss"] for trial in Trial.objects.order_by("pk")
    )
    assert fine_tuning < 0.7 * from_scratch
    assert (tuned["labels"], tuned["metric"]) == (["wildlife", "Traffic"], "macro_f1")
    assert [source["name"] for source in tuned["recipe"]["pretraining"]] == ["street"]
    assert not PretrainedWeights.objects.exists()


def test_a_multi_label_model_names_every_sound_in_a_mix(mixed_folder, escnas):
    import_now("mixed", str(mixed_folder))
    model = escnas("train", "mixed", "--arch", "compact-w16-d2", "--epochs", 120)
    assert model["score"] == model["macro"]["f1"] > 0.85
    assert len({row["threshold"] for row in model["per_class"]}) > 1
    # Thresholds come from eight clips, so any one clip may fall on the wrong side.
    for first, labels in [(5, ["birds", "siren"]), (0, [])]:
        clips = [mixed_folder / f"{number}.wav" for number in range(first, 48, 8)]
        results = escnas("classify", "mixed-v1", *clips)["results"]
        assert sum(sorted(result["labels"]) == labels for result in results) >= 4
        assert all(result["label"] == [*result["labels"], "unknown"][0] for result in results)


@pytest.mark.parametrize("include_unfit", [False, True])
def test_the_grid_makes_a_model_of_each_network(dataset, escnas, include_unfit, admin_client):
    add_target("board", "esp32-s3", ram_kib=4096, flash_kib=120)
    options = ["--include-unfit"] if include_unfit else ["--folds", "1,2"]
    found = escnas(
        "search", "street", "--strategy", "grid", "--target", "board", "--epochs", 1, *options
    )
    fits = {result["architecture"]: result["fits"] for result in found["results"]}
    assert [name for name in fits if fits[name]] == [
        "urban-small-32",
        "urban-small-64",
        "urban-small-104",
    ]
    assert len(fits) == ModelVersion.objects.count() == (9 if include_unfit else 3)
    assert fits[found["architecture"]]
    assert {result["fits"] for result in found["pareto"]} == {True}
    if not include_unfit:
        assert list(found["folds"]) == ["1", "2"]
        assert "time per second of audio" in found["trials"][5]["error"]
    assert (
        admin_client.get(f"/api/v1/searches/{found['search']}/").json()["pareto"] == found["pareto"]
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["train", "--recipe", "paper", "--arch", "compact"], "for waveform networks"),
        (["train", "--recipe", "paper", "--classes", "urban"], "one label per clip"),
        (["train", "--epochs", "3", "--budget", "3"], "not both"),
        (["train", "--classes", "urbane"], "Choose from: urban"),
        (["search", "--space", "urban", "--strategy", "occam"], "use the grid strategy"),
        (["search", "--folds", "all"], "only one fold can test its winner"),
    ],
)
def test_settings_that_cannot_go_together_are_refused(dataset, escnas, arguments, cause):
    with pytest.raises(CommandError, match=cause):
        escnas(arguments[0], "street", *arguments[1:])


def test_a_misspelt_label_in_a_class_list_is_refused(dataset, admin_client):
    request = {"dataset": "street", "classes": {"birds": [], "traffic": ["engin"]}}
    response = admin_client.post("/api/v1/searches/train/", request, "application/json")
    assert "has the label 'engin'" in response.json()["detail"]


def test_a_class_that_no_clip_holds_is_left_out_and_one_class_is_enough(tmp_path, escnas):
    files = [f"{number}.wav" for number in range(10)]
    table = "file,labels\n" + "".join(f"{name},{'dog' * (n % 2)}\n" for n, name in enumerate(files))
    assert imported(tmp_path, "labels.csv", table, files).classes == ["dog"]
    model = escnas("train", "d", "--arch", "compact-w4-d2", "--classes", "urban", "--epochs", 2)
    assert model["labels"] == ["bark"]


def test_pretraining_on_another_number_of_classes(dataset, tmp_path, escnas):
    imported(tmp_path, "labels.csv", "file,labels\na.wav,dog\nb.wav,rain\nc.wav,dog\n")
    model = escnas("train", "street", "--arch", "escnas-k2-c2", "--pretrain", "d", "--epochs", 1)
    assert (model["labels"], model["metric"]) == (["birds", "engine", "siren"], "accuracy")


def test_a_class_that_only_pretraining_holds_does_not_reach_the_model(
    dataset, mixed_folder, tmp_path, escnas
):
    local = tmp_path / "local"
    shutil.copytree(mixed_folder, local)
    (local / "labels.csv").write_text(
        (mixed_folder / "labels.csv").read_text().replace("birds", "")
    )
    import_now("local", str(local))
    (tmp_path / "map.csv").write_text("class,label\nbirds,\nsiren,\nengine,\n")
    options = ["--classes", tmp_path / "map.csv", "--pretrain", "street", "--pretrain-epochs", 80]
    model = escnas("train", "local", "--arch", "compact-w8-d2", "--epochs", 1, *options)
    assert model["labels"] == ["siren", "engine"]
    assert model["score"] > 0.7, "one step cannot learn this, so the right outputs carried over"


def test_the_cross_validate_link_keeps_the_settings(dataset, mixed_folder, escnas, admin_client):
    import_now("mixed", str(mixed_folder))
    options = ["--classes", "urban", "--pretrain", "street", "--epochs", 1, "--seed", 4]
    escnas("train", "mixed", "--arch", "compact-w4-d2", *options)
    link = Trial.objects.get(role="kept").cross_validation_link
    assert escape(link) in admin_client.get("/models/mixed-v1/").text
    form = admin_client.get(link).context["form"]
    admin_client.post(
        link, {field.name: field.value() for field in form if field.value() is not None}
    )
    second, first = Search.objects.values("class_list_data", "pretraining_ids", "epochs", "seed")
    assert (second, Search.objects.first().test_folds) == (first, [1, 2, 3, 4, 5])


def test_a_grid_that_has_run_out_of_time_still_gives_each_network_a_fair_share(dataset):
    search = create_search(dataset, target="esp32-s3-psram", strategy="grid", budget=100)
    first = search.trials.get(state="queued")
    search.trials.filter(pk=first.pk).update(state="done", elapsed_seconds=500)
    plan_next_trial(search)
    assert search.trials.get(state="queued").training_seconds > first.training_seconds / 2
