"""Datasets as people have them: spreadsheets, label files and archives."""

import csv
import io
import tarfile
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import openpyxl
import pytest
import soundfile
from django.core.files.uploadedfile import SimpleUploadedFile
from hypothesis import given
from hypothesis import strategies as st

from escnas_web.team.users import add_user
from nas.datasets import examining
from nas.datasets.corpora import corpus_of
from nas.datasets.importing import run_import
from nas.datasets.layouts import spans
from nas.datasets.models import Clip
from nas.datasets.ordering import import_now
from nas.datasets.report import Report
from sensors_agent.errors import InputError
from tests.site.test_import import PLAIN, as_folder, as_zip, contents, rows, wav

pytestmark = pytest.mark.usefixtures("database")

FIELD = ["trip/phone/Voice 001.m4a", "trip/moth/20240501_0500.WAV", "trip/moth/007.WAV"]
LABELS = [("007.WAV", "mésange"), ("20240501_0500.WAV", "mésange"), ("Voice 001.m4a", "rain")]


def labelled():
    return [(file, label) for file, label, _ in rows()]


def workbook(*sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for sheet in sheets:
        page = book.create_sheet()
        for row in sheet:
            page.append(row)
    book.save(content)
    return content.getvalue()


def as_tar(files, mode="w:gz"):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode=mode) as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return content.getvalue()


@pytest.mark.parametrize(
    "table",
    [
        "Recording,Species\nVoice 001.m4a,rain\n20240501_0500.WAV,mésange\n007.WAV,mésange\n",
        "\ufeffMay trip;;\r\n\r\nDate; Class ;Filename\r\n1.5.;rain ;C:\\trip\\phone\\voice 001.M4A"
        "\r\n;;\r\n1.5.;me\u0301sange;20240501_0500\r\n2.5.;mésange;7\r\nTotal;;3\r\n",
        "Label\tpath\nrain\tphone/Voice 001.wav\nmésange\tmoth/007.WAV\nmésange\t20240501_0500.wav",
        workbook(
            [["Notes"], ["Taken in May"]],
            [
                ["Field trip"],
                [],
                [None, "File name", "Label", "Checked"],
                [None, "Voice 001", "rain", True, "a remark beside it"],
                [None, "20240501_0500.WAV", "mésange", False],
                [None, 7, "mésange", True],
            ],
        ),
    ],
)
def test_any_spreadsheet_gives_the_same_dataset(tmp_path, table):
    sheet = {"sheet.xlsx": table} if isinstance(table, bytes) else {"sheet.csv": table.encode()}
    dataset = import_now("d", as_zip(tmp_path, contents(FIELD, sheet | {"~$sheet.xlsx": b"lock"})))
    assert (labelled(), dataset.problems) == (LABELS, [])


def test_a_table_with_no_header_and_an_unlabelled_row(tmp_path):
    files = contents(["a.wav", "b.wav", "c.wav"], {"x.csv": b"a.wav,dog\nb.wav,rain\nc.wav,\n"})
    dataset = import_now("d", as_folder(tmp_path, files))
    assert labelled() == [("a.wav", "dog"), ("b.wav", "rain")]
    assert Report(dataset).in_full()["unlabelled"] == ["c.wav"]
    assert import_now("e", str(tmp_path / "in"), empty_is_negative=True).multi_label


UNCLEAR = (
    "Name,What we heard,Wind\nVoice 001,rain,calm\n007,mésange,calm\n20240501_0500,mésange,x\n"
)


def test_folders_never_stand_in_quietly_for_an_unclear_table(tmp_path, escnas):
    folder = as_folder(tmp_path, contents(FIELD))
    (table := tmp_path / "sheet.csv").write_text(UNCLEAR)
    with pytest.raises(InputError, match=r"Say which columns.*Name, What we heard, Wind"):
        import_now("d", folder, table_path=str(table))
    escnas(
        "import_dataset", folder, "--name", "d", "--table", table, "--label-column", "what we heard"
    )
    assert labelled() == LABELS
    (Path(folder) / "sheet.csv").write_bytes(UNCLEAR.encode("cp1252"))
    with pytest.raises(InputError, match="not UTF-8"):
        import_now("e", folder)
    assert import_now("e", folder, by_folders=True).classes == ["moth", "phone"]


OLD, NEW = b"file,label\na,dog\nb,rain\n", b"file,label\na,owl\nb,wind\n"


@pytest.mark.parametrize("inner", ["labels.csv", "meta/labels.csv"])
def test_a_table_that_is_given_outranks_its_namesake_among_the_audio(tmp_path, escnas, inner):
    files = contents(["a.wav", "b.wav"], {inner: OLD})
    folder = as_folder(tmp_path, files)
    (mended := tmp_path / "labels.csv").write_bytes(NEW)

    def classes(name, table):
        return escnas("import_dataset", folder, "--name", name, "--table", table)["class_names"]

    assert classes("itself", Path(folder, inner)) == ["dog", "rain"]
    assert classes("mended", mended) == ["owl", "wind"]
    archive = SimpleUploadedFile("a.zip", Path(as_zip(tmp_path, files)).read_bytes())
    uploaded = import_now("uploaded", upload=[archive, SimpleUploadedFile("labels.csv", NEW)])
    assert uploaded.classes == ["owl", "wind"]


def test_the_outer_of_two_tables_with_one_name_can_be_chosen(tmp_path):
    files = contents(["a.wav", "b.wav"], {"labels.csv": NEW, "old/labels.csv": OLD})
    folder = as_folder(tmp_path, files)
    assert import_now("new", folder, table="labels.csv").classes == ["owl", "wind"]
    assert import_now("old", folder, table="old/labels.csv").classes == ["dog", "rain"]


def test_an_upload_waits_for_its_columns_or_for_a_mended_table(admin_client, tmp_path, settings):
    archive = Path(as_zip(tmp_path, contents(FIELD))).read_bytes()
    uploads = [SimpleUploadedFile("a.zip", archive), SimpleUploadedFile("s.xls", b"old")]
    pk = admin_client.post("/api/v1/datasets/", {"name": "d", "upload": uploads}).json()["id"]

    def after(**answer):
        if answer:
            assert admin_client.post(f"/api/v1/datasets/{pk}/columns/", answer).status_code == 202
        run_import(pk)
        return admin_client.get(f"/api/v1/datasets/{pk}/").json()

    assert "Save it as xlsx or CSV" in after()["error"]
    waiting = after(spreadsheet=SimpleUploadedFile("s.csv", UNCLEAR.encode()))
    assert (waiting["state"], waiting["previews"][0]["matched"]) == ("waiting", 3)
    assert "has no column 'Heard'" in after(label_columns="Heard")["error"]
    assert after(label_columns="What we heard")["state"] == "done"
    assert labelled() == LABELS
    assert not list(settings.MEDIA_ROOT.glob("uploads/*"))
    assert admin_client.post(f"/api/v1/datasets/{pk}/columns/").status_code == 400


def test_a_choice_that_leads_nowhere_keeps_the_upload(admin_client, client, tmp_path):
    table = b"file,class,site\na.wav,dog,north\nb.wav,rain,north\n"
    with Path(as_zip(tmp_path, contents(["a.wav", "b.wav"], {"t.csv": table}))).open("rb") as file:
        pk = admin_client.post("/api/v1/datasets/", {"name": "d", "upload": file}).json()["id"]
    run_import(pk)
    assert "none can be held out" in admin_client.get(f"/datasets/{pk}/", follow=True).text
    client.force_login(add_user("ada", "viewer"))
    assert "waits for an operator" in client.get(f"/datasets/{pk}/").text
    admin_client.post(f"/api/v1/datasets/{pk}/columns/", {"group_column": "-"})
    run_import(pk)
    assert labelled() == [("a.wav", "dog"), ("b.wav", "rain")]


@pytest.mark.parametrize("table", [b"", b"file,species\n", b"file,species\nother.wav,owl\n"])
def test_folders_do_not_stand_in_for_a_table_that_names_no_file(tmp_path, table):
    with pytest.raises(InputError, match="No column of it names any"):
        import_now("d", as_zip(tmp_path, contents(FIELD, {"sheet.csv": table})))


def ramp(seconds):
    """Each sample says when it is."""
    return wav(0, np.arange(seconds * 8000) / 8000 / 100, subtype="PCM_24")


RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\t{}\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("dawn.txt", "1.000000\t3.500000\towl\n\\\t200\t900\n40\t40\tfox\n20.5\t22\towl\n"),
        ("Label Track.txt", "\ufeff1,0\t3,5\towl\r\n20,5\t22,0\tOwl\r\n40,0\t40,0\tfox\r\n"),
        (
            "dawn.Table.1.selections.txt",
            RAVEN.format("Species")
            + "1\tWaveform 1\t1\t1\t3.5\t0\towl\n1\tSpectrogram 1\t1\t1\t3.5\t0\towl\n"
            + "2\tSpectrogram 1\t1\t20.5\t22\t0\towl\n3\tSpectrogram 1\t1\t39.5\t40.5\t0\tfox\n",
        ),
        (
            "all.selections.txt",
            RAVEN.format("Begin File\tFile Offset (s)\tCall")
            + "1\tS\t1\t601\t603.5\t0\tdawn.wav\t1\towl\n"
            + "2\tS\t1\t620.5\t622\t0\tdawn.wav\t20.5\towl\n"
            + "3\tS\t1\t639.5\t640.5\t0\tdawn.wav\t39.5\tfox\n",
        ),
        ("t.csv", "file,start,end,label\ndawn,0:01,0:03.5,owl\ndawn,20.5,22,owl\ndawn,40,40,fox\n"),
    ],
)
def test_a_long_recording_is_cut_where_its_labels_say(tmp_path, name, text):
    dataset = import_now("d", as_zip(tmp_path, {"dawn.wav": ramp(60), name: text.encode()}))
    audio = corpus_of(dataset.snapshot()).load_audio(8000)
    found = [
        (clip.labels, round(100 * float(audio[at][0, 0]), 3), clip.seconds)
        for at, clip in enumerate(dataset.clips.all())
    ]
    assert found == [(["owl"], 1, 2.5), (["owl"], 20.5, 1.5), (["fox"], 39.5, 1)]
    assert (dataset.problems, len(dataset.folds)) == ([], 3)


def test_overlaps_share_labels_and_a_recording_stays_in_one_fold(tmp_path):
    files = {
        "a.wav": ramp(20), "a.txt": b"1\t9\train\n2\t3\towl\n8.9\t12\tfox\n25\t26\towl\n14\t13\tx",
        "b.wav": wav(1), "b_labels.txt": b"0\t0.1\towl\n", "c.wav": wav(2), "gone.txt": b"0\t1\tx",
    }  # fmt: skip
    dataset = import_now("d", as_folder(tmp_path, files))
    assert [label for _, label in labelled()] == ["owl+rain", "owl+rain", "fox", "owl"]
    assert len({fold for file, _, fold in rows() if file.startswith("a ")}) == 1
    assert [(problem["file"], problem["reason"][:17]) for problem in dataset.problems] == [
        ("a.txt", "It ends at 13, be"),
        ("gone.txt", "There is no recor"),
        ("c.wav", "No label file mar"),
        ("a.wav", "It ends before th"),
    ]


@given(st.text("0123456789:.,-e s", max_size=12))
def test_any_time_is_read_or_refused(text):
    try:
        assert 0 <= spans.seconds(text) < 2e10
    except InputError as error:
        assert "is not a time" in str(error)  # noqa: PT017


def test_fsc22_as_downloaded_and_as_the_paper_has_it(real_datasets, tmp_path):
    [table] = (real_datasets / "layouts/fsc22").iterdir()
    with table.open() as file:
        listed = [row for row in csv.DictReader(file) if int(row["Dataset File Name"][-6:-4]) <= 6]
    audio = [f"Audio-2022/Audio Wise V1.0/{row['Dataset File Name']}" for row in listed]
    archive = as_zip(tmp_path, contents(audio, {f"Metadata-2022/{table.name}": table.read_bytes()}))
    whole = import_now("all", archive)
    assert (whole.clip_count, len(whole.classes), whole.layouts) == (27 * 6, 27, ["FSC22"])
    assert whole.clips.filter(source="freesound:17548").count() > 3
    assert len(set(whole.clips.values_list("source", "fold"))) == len(
        {c.source for c in whole.kept}
    )
    paper = import_now("paper", archive, subset="paper")
    assert set(whole.classes) - set(paper.classes) == {"WoodChop"}


def test_sonyc_as_downloaded_is_a_folder_of_tars_with_its_own_splits(real_datasets, tmp_path):
    table = (real_datasets / "layouts/sonyc-ust/annotations.csv").read_text()
    splits = {row["audio_filename"]: row["split"] for row in csv.DictReader(io.StringIO(table))}
    audio = list(contents(splits).items())
    files = {
        f"audio-{n}.tar.gz": as_tar({f"audio-{n}/{k}": v for k, v in audio[n::2]}) for n in (0, 1)
    }
    dataset = import_now("d", as_folder(tmp_path, files | {"annotations.csv": table.encode()}))
    assert (dataset.clip_count, dataset.problems) == (len(splits), [])
    folds = {splits[file]: fold for file, _, fold in rows()}
    assert folds == {"validate": 1, "train": 2}


def bomb():
    member = tarfile.TarInfo("a/1.wav")
    member.size = 2**40
    return member.tobuf()


def nested(depth):
    return as_tar({"in.tar": nested(depth - 1)} if depth else contents(PLAIN), "w")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.tgz", as_tar({"../1.wav": b""}), "leaves its folder"),
        ("a.tgz", as_tar({"/1.wav": b""}), "leaves its folder"),
        ("a.tar", bomb(), "expands past the limit"),
        ("a.tar", nested(3), "inside more than 2"),
        ("a.tgz", as_tar(contents(PLAIN))[:3000], "cannot be unpacked"),
        ("a.zip", b"PK half", "cannot be unpacked"),
    ],
    ids=range(6),
)
def test_bad_archives_are_refused_and_leave_nothing(tmp_path, settings, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        import_now("d", str(tmp_path / name))
    assert not [path for path in settings.DATA_DIR.rglob("*") if path.is_file()]


def test_an_archive_for_each_class_inside_another(tmp_path):
    inner = io.BytesIO()
    with zipfile.ZipFile(inner, "w") as archive:
        archive.writestr("1.wav", wav(5))
    files = {"x/dog.zip": inner.getvalue(), "x/rain.tar.gz": as_tar(contents(["1.wav"]))}
    assert import_now("d", as_zip(tmp_path, files)).classes == ["dog", "rain"]


def test_overlong_audio_is_refused_by_its_header_or_as_soon_as_it_shows(tmp_path, monkeypatch):
    monkeypatch.setattr(examining, "MAX_CLIP_SECONDS", 60)
    long = io.BytesIO()
    soundfile.write(long, np.zeros(8000 * 700), 8000, format="FLAC")
    files = contents(PLAIN, {"dog/a.wav": ramp(70), "dog/b.flac": long.getvalue()[:9000]})
    reasons = [problem["reason"] for problem in import_now("d", as_zip(tmp_path, files)).problems]
    assert reasons == ["It is longer than 1 minutes."] * 2


def test_the_report(tmp_path, escnas):
    samples, as_flac = soundfile.read(io.BytesIO(wav(0)), dtype="int16")[0], io.BytesIO()
    soundfile.write(as_flac, samples, 8000, format="FLAC")
    files = contents(
        ["a.wav", "b.wav", "extra.wav"],
        {
            "a copy.flac": as_flac.getvalue(),
            "silent.wav": wav(0, np.full(800, 0.01)),
            "loud.wav": wav(0, (3 * np.sin(np.arange(800))).clip(-1, 1)),
            "broken.wav": b"x",
            "labels.csv": b"file,label,fold\na,dog,1\nb,rain,1\na copy,dog,2\nsilent,dog,2\n"
            b"loud,dog,1\nbroken,dog,1\ngone,dog,1\n",
        },
    )
    assert escnas("import_dataset", as_folder(tmp_path, files), "--name", "d")["report"] == {
        "missing": ["gone"],
        "unreadable": ["broken.wav"],
        "unlabelled": ["extra.wav"],
        "conflicting": [],
        "silent": ["silent.wav"],
        "clipped": ["loud.wav"],
        "duplicates": [["a copy.flac", "a.wav"]],
        "duplicates_across_folds": [["a copy.flac", "a.wav"]],
        "thin_classes": ["dog", "rain"],
        "one_fold_classes": ["rain"],
    }


def test_made_folds_are_stratified_and_keep_sources_together(tmp_path):
    names = [f"{number}.wav" for number in range(60)]
    lines = [f"{name},{'abc'[at // 2 % 3]},site {at // 2}" for at, name in enumerate(names)]
    table = "\n".join(["file,class,site", *lines]).encode()
    import_now("d", as_zip(tmp_path, contents(names, {"sheet.csv": table})))
    assert set(Counter((label, fold) for _, label, fold in rows()).values()) == {4}
    assert len(set(Clip.objects.values_list("source", "fold"))) == 30


@pytest.mark.parametrize(
    ("archives", "classes"),
    [
        (
            {"Data-001": ["Data/dog/1.wav", "Data/cat/2.wav"], "Data-002": ["Data/dog/3.wav"]},
            ["cat", "dog"],
        ),
        (
            {"St. Bernard": ["audio/1.wav"], "St. Kilda wren": ["audio/2.wav"]},
            ["St. Bernard", "St. Kilda wren"],
        ),
    ],
)
def test_several_archives_are_parts_of_one_tree_or_a_class_each(tmp_path, archives, classes):
    audio = contents([path for paths in archives.values() for path in paths])
    files = {f"{name}.tar.gz": as_tar({p: audio[p] for p in own}) for name, own in archives.items()}
    assert import_now("d", as_folder(tmp_path, files)).classes == classes


def test_a_text_file_of_numbers_and_padding_do_not_spoil_a_table(tmp_path):
    table = b"file,label\na,car_horn\nb,Car horn\nc,car_horn\nd,dog\n\0\0\0"
    extra = {"counts.txt": b"class\tclips\n0\t4\n1\t4", "labels.csv": table}
    dataset = import_now("d", as_zip(tmp_path, contents([f"{name}.wav" for name in "abcd"], extra)))
    assert (dataset.classes, dataset.problems) == (["car_horn", "dog"], [])
