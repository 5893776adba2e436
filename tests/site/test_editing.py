import io

import numpy as np
import pytest
import soundfile
from django.core.management import CommandError
from PIL import Image

from nas.datasets import editing
from nas.datasets.corpora import corpus_of
from nas.datasets.models import Dataset, Snapshot
from nas.datasets.ordering import import_now
from nas.searches.starting import create_training
from nas.support.rows import save_all
from sensors_agent.errors import InputError
from tests.site.test_import import as_folder, contents, wav
from tests.site.test_multi_label import marks

pytestmark = pytest.mark.usefixtures("database")


def patch(client, clip, **fields):
    return client.patch(f"/api/v1/clips/{clip.pk}/", fields, "application/json")


def facts(dataset):
    dataset.refresh_from_db()
    return sorted(dataset.kept.values_list("digest", "labels", "unknown", "fold", "source"))


def test_relabel_drop_and_filter(dataset, admin_client):
    clip = dataset.clips.first()

    def found(query):
        return admin_client.get(f"/api/v1/datasets/{dataset.pk}/clips/?{query}").json()["results"]

    assert patch(admin_client, clip, labels=[" SIREN"]).json()["labels"] == ["siren"]
    assert (len(found("label=siren")), len(found("label=birds&fold=" + str(clip.fold)))) == (11, 1)
    assert "exactly one label" in patch(admin_client, clip, labels=[]).json()["detail"]
    patch(admin_client, clip, labels=['é"x'])
    assert [row["id"] for row in found('label=é"x')] == [clip.pk]
    patch(admin_client, clip, dropped=True)
    assert [row["id"] for row in found("flag=dropped&search=BIRDS-0")] == [clip.pk]
    dataset.refresh_from_db()
    assert (dataset.clip_count, dataset.classes) == (29, ["birds", "engine", "siren"])


def test_rename_merge_drop_and_restore_classes(dataset, escnas):
    def edit(*arguments):
        result = escnas("edit_dataset", "street", *arguments)
        return result["class_names"], result["clips"]

    editing.change_clip(dataset.clips.first(), dropped=True)
    assert edit("rename-class", "birds", "Birds") == (["Birds", "engine", "siren"], 29)
    assert edit("drop-class", "birds") == (["engine", "siren"], 20)
    assert edit("rename-class", "siren", "Engine") == (["engine"], 20)
    with pytest.raises(CommandError, match="would have 0"):
        edit("drop-class", "engine")
    assert edit("restore-class", "Birds") == (["Birds", "engine"], 29)
    assert not Dataset.objects.get().multi_label


def test_a_merge_keeps_what_is_unknown_and_a_dropped_class_keeps_its_clips(tmp_path):
    table = b"file,dog,wolf,rain\na,1,?,0\nb,0,?,1\nc,0,0,1\n"
    files = contents(["a.wav", "b.wav", "c.wav"], {"labels.csv": table})
    dataset = import_now("d", as_folder(tmp_path, files))
    editing.change_clip(dataset.clips.last(), labels=["rain", "wolf"])
    editing.rename_class(dataset, "wolf", "dog")
    assert marks(corpus_of(dataset.snapshot()).targets) == ["10", "?1", "11"]
    editing.drop_class(dataset, "rain")
    assert marks(corpus_of(dataset.snapshot()).targets) == ["1", "?", "1"]


def test_no_edit_reaches_an_earlier_model_or_a_waiting_search(
    dataset, version, admin_client, tmp_path
):
    search = create_training(dataset, background=None)
    address = "/api/v1/models/street-v1/"
    before = admin_client.get(address).json(), search.corpus().targets, search.corpus().folds
    editing.change_clip(dataset.clips.first(), labels=["siren"])
    editing.rename_class(dataset, "engine", "car")
    editing.drop_class(dataset, "birds")
    editing.remake_folds(dataset)
    import_now(path=as_folder(tmp_path, contents(["wind/1.wav"])), into=dataset, label="wind")

    search = type(search).objects.get()
    assert admin_client.get(address).json() == before[0]
    assert search.labels == ["birds", "engine", "siren"]
    np.testing.assert_array_equal(search.corpus().targets, before[1])
    np.testing.assert_array_equal(search.corpus().folds, before[2])
    assert len(search.corpus().load_audio(8000).offsets) == 31
    assert create_training(dataset).labels == ["car", "siren", "wind"]
    dataset.discard()
    assert list(Snapshot.objects.all()) == [version.snapshot]


def test_added_clips_join_their_sources_fold_and_move_no_other(tmp_path, escnas):
    first = ["dog/1-7-A.wav", "dog/2-8-A.wav", "rain/1-9-A.wav", "rain/3-5-A.wav"]
    dataset = import_now("d", as_folder(tmp_path / "a", contents(first)))
    before = facts(dataset)
    more = {"Dog/5-8-B.wav": wav(20), "Dog/4-1-A.wav": wav(0), "owl/4-2-A.wav": wav(21)}
    result = escnas("add_clips", "d", as_folder(tmp_path / "b", more))
    assert (result["added"], result["class_names"], result["folds"]) == (
        2,
        ["dog", "owl", "rain"],
        3,
    )
    assert result["problems"][0]["reason"] == "It is there already, as dog/1-7-A.wav."
    assert dataset.clips.get(file="Dog/5-8-B.wav").fold == 2
    assert all(row in facts(dataset) for row in before)
    assert len(corpus_of(dataset.snapshot()).load_audio(8000).offsets) == 7
    assert list(Dataset.objects.ready()) == [dataset]
    with pytest.raises(CommandError, match=r"The latest are: d\.$"):
        escnas("check_dataset", "typo")


def test_combining_leaves_open_what_a_street_recording_was_never_asked(
    dataset, mixed_folder, tmp_path, escnas
):
    import_now("mixed", str(mixed_folder))
    import_now("pets", as_folder(tmp_path, contents(["dog/1.wav", "Siren/2.wav"])))
    result = escnas("combine_datasets", "mixed", "pets", "--name", "both")
    assert (result["clips"], result["class_names"]) == (50, ["birds", "dog", "engine", "siren"])
    for name in ("mixed", "pets"):
        Dataset.objects.get(name=name).discard()
    both = Dataset.objects.get(name="both")
    corpus = corpus_of(both.snapshot())
    assert marks(corpus.targets[[0, -2, -1]]) == ["0?00", "0001", "0100"]
    assert len(corpus.load_audio(8000).offsets) == 51
    assert len(set(both.clips.values_list("source", "fold"))) == 8


def test_an_export_imports_as_the_same_dataset(mixed_folder, dataset, tmp_path, escnas):
    mixed = import_now("mixed", str(mixed_folder))
    editing.drop_class(mixed, "birds")
    editing.rename_class(mixed, "siren", "=SUM(1)")
    mixed.clips.filter(pk=mixed.clips.first().pk).update(unknown=["engine"])
    editing.rename_class(dataset, "siren", 'Siren, "far"; é.')
    editing.rename_class(dataset, "engine", "n/a")
    for original in (mixed, dataset):
        escnas("export_dataset", original.name, "--out", tmp_path / "out.zip")
        again = import_now(f"{original} again", str(tmp_path / "out.zip"))
        assert facts(again) == facts(original)
        assert (again.classes, again.multi_label) == (original.classes, original.multi_label)


def test_copies_and_silence_can_be_dropped_at_once(tmp_path):
    extra = {"a/copy.wav": wav(0), "b/silent.wav": wav(0, np.zeros(800))}
    dataset = import_now("d", as_folder(tmp_path, contents(["a/1.wav", "b/2.wav"], extra)))
    editing.apply(dataset, "drop-copies")
    editing.apply(dataset, "drop-silent")
    assert [clip.file for clip in dataset.kept] == ["a/1.wav", "b/2.wav"]
    with pytest.raises(InputError, match="none can be held out"):
        editing.change_clip(dataset.clips.first(), dropped=True)
    assert dataset.kept.count() == 2


def test_a_faint_clip_plays_audibly_and_its_picture_shows_its_pitch(tmp_path, admin_client):
    tone = 0.002 * np.sin(np.arange(8000) * 2 * np.pi / 8) * (np.arange(8000) > 4000)
    files = {"a/1.wav": wav(0, tone, subtype="IMA_ADPCM"), "b/2.wav": wav(1)}
    dataset = import_now("d", as_folder(tmp_path, files))
    address = f"/api/v1/datasets/{dataset.pk}/sounds/{dataset.clips.first().digest}"
    samples, _ = soundfile.read(io.BytesIO(admin_client.get(f"{address}/wav/").content))
    assert samples.max() > 0.15
    picture = np.array(Image.open(io.BytesIO(admin_client.get(f"{address}/png/").content)))[::-1]
    assert picture[:, :20].max() == 0
    assert picture[:, 45].argmax() == pytest.approx(25, abs=1)  # of 96 mels, at 1 kHz


def test_flipped_labels_come_first_in_the_review(real_datasets, escnas):
    dataset, random = import_now("d", str(real_datasets / "esc10")), np.random.default_rng(0)
    flipped = random.choice(list(dataset.clips.all()), 20, replace=False).tolist()
    for clip in flipped:
        clip.labels = [str(random.choice([c for c in dataset.classes if [c] != clip.labels]))]
    save_all(flipped, ["labels"])
    first = {suspect["clip"] for suspect in escnas("check_dataset", "d")["suspects"][:40]}
    assert sum(clip.pk in first for clip in flipped) >= 16
    assert len(dataset.review.points) == 400


def test_a_wrong_mark_among_several_labels_is_doubted(mixed_folder, escnas):
    dataset = import_now("d", str(mixed_folder))
    editing.change_clip(clip := dataset.clips.get(file="4.wav"), labels=["birds"])
    suspects = escnas("check_dataset", "d")["suspects"]
    assert (suspects[0]["clip"], suspects[0]["suggested"]) == (clip.pk, ["siren"])


def test_a_dropped_class_neither_traps_its_clips_nor_spoils_a_combination(
    dataset, tmp_path, admin_client
):
    alone, moved = dataset.clips.all()[:2]
    editing.change_clip(alone, dropped=True)
    editing.drop_class(dataset, "birds")
    assert "birds is dropped" in patch(admin_client, alone, dropped=False).json()["detail"]
    assert patch(admin_client, moved, labels=["siren"]).json()["dropped"] is False
    other = import_now("other", as_folder(tmp_path, contents(["birds/1.wav", "wind/2.wav"])))
    both = import_now("both", combine=[dataset, other])
    assert (both.classes, both.multi_label) == (["birds", "engine", "siren", "wind"], False)
    address = f"/api/v1/datasets/{both.pk}/clips/"
    assert len(admin_client.get(f"{address}?label=BIRDS").json()["results"]) == 1
    assert admin_client.get(f"{address}?cursor=cD14").status_code == 400


@pytest.fixture
def once_multi_label(tmp_path):
    """Dropping wind leaves one class to each clip, and a second label on the first."""
    table = b"file,labels\na,dog;wind\nb,dog\nc,rain\nd,rain\n"
    files = contents([f"{name}.wav" for name in "abcd"], {"labels.csv": table})
    dataset = import_now("d", as_folder(tmp_path / "d", files))
    editing.drop_class(dataset, "wind")
    return dataset


def test_a_clip_with_a_label_that_is_set_aside_can_be_restored(once_multi_label):
    clip = editing.change_clip(once_multi_label.clips.first(), dropped=True)
    assert editing.change_clip(clip, dropped=False).dropped == ""


def test_a_label_that_is_set_aside_stays_so_in_a_combination(once_multi_label, dataset):
    both = import_now("both", combine=[once_multi_label, dataset])
    assert (both.fine_labels, both.multi_label) == (["wind"], False)


def test_an_added_clip_is_dropped_only_if_all_its_labels_are_set_aside(once_multi_label, tmp_path):
    table = b"file,labels\ne,rain;wind\nf,wind\n"
    files = {"e.wav": wav(20), "f.wav": wav(21), "labels.csv": table}
    import_now(path=as_folder(tmp_path / "more", files), into=once_multi_label)
    assert [clip.file for clip in once_multi_label.clips.exclude(dropped="")] == ["f.wav"]


def test_an_export_onto_a_folder_is_refused(dataset, escnas, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(CommandError, match="is a folder"):
        escnas("export_dataset", "street", "--out", ".")
