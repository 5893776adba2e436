import io
import re
import shutil
import zipfile
from collections import Counter

import av
import numpy as np
import pytest
import soundfile
from django.core.management import CommandError
from hypothesis import given
from hypothesis import strategies as st

from nas.datasets import trees
from nas.datasets.corpora import corpus_of
from nas.datasets.importing import run_import
from nas.datasets.models import Clip, Dataset
from nas.datasets.ordering import import_now
from nas.datasets.report import Report
from nas.datasets.tables import read_table
from nas.engine.audio.decoding import iter_resampled_blocks
from nas.engine.data import folds
from sensors_agent.errors import InputError

pytestmark = pytest.mark.usefixtures("database")


def wav(seed, samples=None, rate=8000, subtype=None):
    content = io.BytesIO()
    noise = np.random.default_rng(seed).uniform(-0.5, 0.5, 800)
    soundfile.write(content, noise if samples is None else samples, rate, subtype, format="WAV")
    return content.getvalue()


def contents(paths, extra=None):
    return {path: wav(seed) for seed, path in enumerate(paths)} | (extra or {})


def as_folder(root, files):
    for name, content in files.items():
        (root / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "in" / name).write_bytes(content)
    return str(root / "in")


def as_zip(root, files):
    with zipfile.ZipFile(root / "in.zip", "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return str(root / "in.zip")


def rows():
    return sorted(
        (clip.file.split("/")[-1], "+".join(clip.labels), clip.fold) for clip in Clip.objects.all()
    )


PLAIN = ["dog/1.wav", "dog/2.wav", "rain/3.wav", "rain/4.wav"]


@pytest.mark.parametrize("pack", [as_folder, as_zip])
@pytest.mark.parametrize(
    "paths",
    [
        PLAIN,
        [f"export/audio/{path}" for path in PLAIN],
        ["dog/park/1.wav", "dog/2.WAV", "rain/june/3.wav", "rain/july/4.wav"],
        ["001 - dog/1.wav", "001 - dog/2.wav", "002 - rain/3.wav", "002 - rain/4.wav"],
        ["dog/1.wav", "dog /2.wav", "rain/3.wav", "rain/4.wav"],
        ["train/dog/1.wav", "test/dog/2.wav", "train/rain/3.wav", "test/rain/4.wav"],
        [
            "train_set/dog/1.wav",
            "Validation/Dog/2.wav",
            "train_set/rain/3.wav",
            "Validation/rain/4.wav",
        ],
    ],
)
def test_a_folder_per_class(tmp_path, pack, paths):
    junk = {"__MACOSX/dog/._1.wav": b"x", "dog/.DS_Store": b"x", "README.txt": b"x"}
    dataset = import_now("d", pack(tmp_path, contents(paths, junk)))
    assert Counter(label.lower() for _, label, _ in rows()) == {"dog": 2, "rain": 2}
    assert dataset.problems == []


def test_a_test_folder_becomes_the_first_fold(tmp_path):
    import_now(
        "d", as_folder(tmp_path, contents(["train/a/1.wav", "test/a/2.wav", "train/b/3.wav"]))
    )
    assert rows() == [("1.wav", "a", 2), ("2.wav", "a", 1), ("3.wav", "b", 2)]


def test_a_folder_beside_the_splits_is_no_class_and_a_misspelt_class_shows(tmp_path):
    paths = ["train/a/1.wav", "test/a/2.wav", "train/b/3.wav", "test/bs/4.wav", "unlabelled/5.wav"]
    dataset = import_now("d", as_folder(tmp_path, contents(paths)))
    assert dataset.problems == [
        {"file": "unlabelled/5.wav", "reason": "It is outside test, train.", "kind": "unlabelled"}
    ]
    assert Report(dataset).one_fold_classes == ["b", "bs"]


def test_a_copy_of_a_test_clip_is_not_trained_on(tmp_path):
    files = contents(
        ["test/a/1.wav", "train/a/2.wav", "train/b/3.wav"], {"train/a/copy.wav": wav(0)}
    )
    dataset = import_now("d", as_folder(tmp_path, files))
    training = folds.split_corpus(corpus_of(dataset.snapshot()), test_fold=1).training
    assert [dataset.clips.all()[int(i)].file for i in training] == [
        "train/a/2.wav",
        "train/b/3.wav",
    ]


def test_a_zip_from_windows_or_macos(tmp_path):
    dataset = import_now(
        "d", as_zip(tmp_path, contents(["set\\cafe\u0301\\1.wav", "set\\rain\\2.wav"]))
    )
    assert dataset.classes == ["café", "rain"]


@pytest.mark.parametrize("pack", [as_folder, as_zip])
def test_unreadable_clips_are_listed_and_the_rest_import(tmp_path, pack, escnas):
    bad = {
        "dog/text.wav": (b"not audio at all", "cannot be decoded"),
        "dog/empty.wav": (b"", "It is empty"),
        "dog/header.wav": (wav(0, np.zeros(0)), "no samples"),
        "dog/nan.wav": (wav(0, np.full(99, np.nan), subtype="FLOAT"), "not numbers"),
        "dog/playlist.wav": (b"ffconcat version 1.0\nfile 1.wav\n", "cannot be decoded"),
        "dog/voice.wma": (b"some other format", "cannot be decoded"),
        "dog/cut.wav": (wav(8)[:60], "cut short"),
        "dog/twin.wav": (wav(7), "same sound as rain/twin.wav"),
        "rain/twin.wav": (wav(7), "same sound as dog/twin.wav"),
        "loose.wav": (wav(9), "not in a class's folder"),
    }
    files = contents(PLAIN, {name: content for name, (content, _) in bad.items()})
    result = escnas("import_dataset", pack(tmp_path, files), "--name", "d")
    assert (result["clips"], result["classes"], result["folds"]) == (4, 2, 4)
    assert {problem["file"] for problem in result["problems"]} == set(bad)
    for problem in result["problems"]:
        assert bad[problem["file"]][1] in problem["reason"]


def test_esc_names_keep_their_folds(tmp_path):
    import_now(
        "d", as_folder(tmp_path, contents(["dog/3-77-A.wav", "dog/5-78-B.wav", "rain/3-9-A.wav"]))
    )
    assert rows() == [("3-77-A.wav", "dog", 3), ("3-9-A.wav", "rain", 3), ("5-78-B.wav", "dog", 5)]


def test_copies_of_a_file_share_a_fold(tmp_path):
    import_now("d", as_folder(tmp_path, contents(PLAIN, {"dog/copy.wav": wav(0)})))
    fold = {name: fold for name, _, fold in rows()}
    assert fold["copy.wav"] == fold["1.wav"] != fold["2.wav"]


ESC_AUDIO = ["ESC-50-master/audio/1-1-A-0.wav", "ESC-50-master/audio/2-2-A-1.wav"]


@pytest.mark.parametrize(
    "table",
    [
        "filename,fold,target,category\n1-1-A-0.wav,1,0,dog\n2-2-A-1.wav,2,1,rain\n",
        "\ufeffFilename; Fold;Category\r\n\r\n1-1-A-0.wav ;1,0;dog\r\n;;\r\n2-2-A-1.wav;2;rain",
        "ESC-50, my copy\n\ncategory,fold,filename\n"
        '"dog",1.0,audio\\1-1-A-0.ogg\nrain,2,2-2-A-1.WAV\n',
    ],
)
def test_esc50_tables_as_people_save_them(tmp_path, table):
    files = contents(ESC_AUDIO, {"ESC-50-master/meta/esc50.csv": table.encode()})
    assert import_now("d", as_zip(tmp_path, files)).problems == []
    assert rows() == [("1-1-A-0.wav", "dog", 1), ("2-2-A-1.wav", "rain", 2)]


def test_esc50_rows_and_files_that_do_not_match_are_listed(tmp_path):
    table = b"filename,fold,category\n1-1-A-0.wav,1,dog\n2-2-A-1.wav,2,rain\n"
    table += b"gone.wav,1,dog\nx.wav,one,dog"
    files = contents([*ESC_AUDIO, "x.wav", "extra.wav"], {"esc50.csv": table})
    assert import_now("d", as_folder(tmp_path, files)).problems == [
        {
            "file": "gone.wav",
            "reason": "There is no such file. See line 4 of esc50.csv.",
            "kind": "missing",
        },
        {"file": "extra.wav", "reason": "It is not listed in esc50.csv.", "kind": "unlabelled"},
        {
            "file": "x.wav",
            "reason": "Its fold, 'one', is not a whole number. See line 5 of esc50.csv.",
            "kind": "unlabelled",
        },
    ]


@given(st.text(',;\t"\r\n ab1\x00'))
def test_any_table_is_read_whole_or_refused(text):
    try:
        table = read_table(f"a,b\n{text}".encode(), "t.csv", ["a", "b"])
    except InputError as error:
        assert re.match(r"t.csv(, line \d| has a quote)", str(error))  # noqa: PT017
    else:
        assert all(row.keys() == {"a", "b"} for _, row in table.rows)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"notes.txt": b"x"}, "no audio files"),
        (contents(["1.wav", "2.wav"]), "all in one folder"),
        (contents(["set/dog/1.wav", "set/dog/2.wav"]), "all in one folder"),
        (contents(["fold1/1.wav", "fold2/2.wav"]), "needs a folder per class"),
        (contents(["dog/1.wav"], {"rain/2.wav": b"x"}), "has 1. rain/2.wav: It cannot be decoded"),
        (
            contents(["a/dog/1.wav", "a/rain/2.wav", "b/dog/3.wav", "b/rain/4.wav"]),
            "could be a, b or",
        ),
        (contents(["../dog/1.wav", "rain/2.wav"]), "leaves its folder"),
        (contents(["1.wav"], {"esc50.csv": b"file,class\n"}), "needs a header row"),
        (contents(["1.wav"], {"esc50.csv": "filename".encode("utf-16")}), "not UTF-8"),
    ],
)
def test_a_refused_import_leaves_nothing(tmp_path, settings, files, cause):
    with pytest.raises(InputError, match=cause):
        import_now("d", as_zip(tmp_path, files))
    assert not Dataset.objects.exists()
    assert not [path for path in settings.DATA_DIR.rglob("*") if path.is_file()]


def test_an_interrupted_import_leaves_nothing(sound_folder, settings):
    def interrupt(title, share):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        import_now("d", str(sound_folder), interrupt)
    assert not Dataset.objects.exists()
    assert not list(settings.MEDIA_ROOT.glob("clips/*"))


def test_a_zip_that_expands_too_far_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(trees, "MAX_EXPANDED_BYTES", 2000)
    with pytest.raises(InputError, match="expands past the limit"):
        import_now("d", as_zip(tmp_path, contents(PLAIN)))


def test_a_link_to_a_parent_folder_is_not_followed(tmp_path):
    root = as_folder(tmp_path, contents(PLAIN))
    (tmp_path / "in/dog/loop").symlink_to(root)
    assert import_now("d", root).clip_count == 4


def test_a_name_in_use_or_a_missing_path_is_refused(dataset, sound_folder, escnas):
    with pytest.raises(CommandError, match="'street' exists"):
        escnas("import_dataset", sound_folder, "--name", " street ")
    with pytest.raises(CommandError, match="no folder or file"):
        escnas("import_dataset", sound_folder / "typo", "--name", "other")
    assert Clip.objects.count() == 30


def test_clips_outlive_the_folder_they_came_from(tmp_path):
    dataset = import_now("d", as_folder(tmp_path, contents(PLAIN)))
    shutil.rmtree(tmp_path / "in")
    assert corpus_of(dataset.snapshot()).load_audio(16_000).offsets.tolist() == [
        0,
        1600,
        3200,
        4800,
        6400,
    ]


def test_an_upload_is_imported_by_a_worker_then_deleted(admin_client, tmp_path, settings):
    as_zip(tmp_path, contents(PLAIN))
    with (tmp_path / "in.zip").open("rb") as upload:
        started = admin_client.post("/api/v1/datasets/", {"name": "d", "upload": upload})
    assert (started.status_code, started.json()["state"]) == (202, "queued")
    run_import(started.json()["id"])
    assert admin_client.get(f"/api/v1/datasets/{started.json()['id']}/").json()["clips"] == 4
    assert not list(settings.MEDIA_ROOT.glob("uploads/*"))


def test_only_administrators_import_from_the_server(client, django_user_model, sound_folder):
    client.force_login(django_user_model.objects.create(username="operator", is_staff=True))
    fields = {"name": "d", "path": str(sound_folder)}
    assert client.post("/api/v1/datasets/", fields).status_code == 403
    assert client.post("/datasets/import/", fields).context["form"].errors
    assert not Dataset.objects.exists()


def test_channels_are_averaged_and_resampled():
    channels = np.full((48_000, 8), 0.1) * np.arange(8)
    mono = np.concatenate(list(iter_resampled_blocks(io.BytesIO(wav(0, channels, 48_000)), 16_000)))
    assert len(mono) == 16_000
    assert mono[8000] == pytest.approx(0.35, abs=1e-3)


@pytest.mark.parametrize("kind", ["WAV", "FLAC", "AIFF"])
def test_a_tag_that_is_not_utf8_does_not_keep_the_sound_out(kind):
    content = io.BytesIO()
    with soundfile.SoundFile(content, "w", 16_000, 1, format=kind) as file:
        file.title = "Cafe"
        file.write(np.full(1600, 0.25))
    assert b"Cafe" in content.getvalue()
    tagged = io.BytesIO(content.getvalue().replace(b"Cafe", "Café".encode("cp1252")))
    assert np.concatenate(list(iter_resampled_blocks(tagged, 16_000))).tolist() == [0.25] * 1600


@pytest.mark.parametrize(("name", "classes"), [("esc10", 10), ("esc50", 50)])
def test_the_real_esc_datasets_keep_their_official_folds(real_datasets, name, classes):
    dataset = import_now(name, str(real_datasets / name))
    assert (len(dataset.classes), dataset.problems) == (classes, [])
    assert set(Counter((label, fold) for _, label, fold in rows()).values()) == {8}
    assert all(file.startswith(f"{fold}-") for file, _, fold in rows())


def test_every_file_from_real_recorders_and_every_codec_imports(real_datasets, tmp_path):
    shutil.copytree(real_datasets / "formats", tmp_path / "recorders")
    (tmp_path / "tones").mkdir()
    tone = np.sin(np.arange(48_000) * 2 * np.pi / 48, dtype=np.float32) / 2
    codecs = {"flac": "flac", "mp3": "mp3", "m4a": "aac", "webm": "libopus", "opus": "libopus"}
    for suffix, codec in codecs.items():
        with av.open(tmp_path / f"tones/a.{suffix}", "w") as file:
            stream = file.add_stream(codec, 48_000, layout="stereo")
            frame = av.AudioFrame.from_ndarray(np.stack([tone, tone]), "fltp", "stereo")
            frame.sample_rate = 48_000
            file.mux([*stream.encode(frame), *stream.encode(None)])
    dataset = import_now("d", str(tmp_path / "."), by_folders=True)
    assert dataset.problems == []
    assert Counter(label for _, label, _ in rows()) == {"recorders": 8, "tones": 5}
    for samples in map(corpus_of(dataset.snapshot()).load_audio(16_000).__getitem__, range(8, 13)):
        assert np.abs(np.fft.rfft(samples[2000:10_000, 0])).argmax() == 500  # 1 kHz
