"""Downloading public datasets, from a mirror on loopback."""

import dataclasses
import hashlib
import shutil

import pytest

from nas.datasets import catalogue
from nas.datasets.models import Dataset
from nas.datasets.ordering import import_now
from sensors_agent.errors import InputError
from tests.site.test_import import as_zip, contents

pytestmark = pytest.mark.usefixtures("database")


def test_the_catalogue_downloads_esc10_with_progress_and_credit(mirror, admin_client, settings):
    table = b"filename,fold,category\n1-1-A-0.wav,1,dog\n2-2-A-1.wav,2,rain\n2-3-A-5.wav,2,cat\n"
    audio = [f"ESC-50-master/audio/{name}.wav" for name in ("1-1-A-0", "2-2-A-1", "2-3-A-5")]
    files = contents(audio, {"ESC-50-master/meta/esc50.csv": table})
    shutil.move(as_zip(mirror, files), mirror / "master.zip")
    shown = []
    dataset = import_now(download="esc10", on_progress=lambda title, share: shown.append(title))
    assert (dataset.name, dataset.classes) == ("ESC-10", ["dog", "rain"])
    assert shown[0].startswith("Downloading master.zip")
    assert "ESC-10: CC BY 3.0" in admin_client.get(dataset.get_absolute_url()).text
    assert not list(settings.DATA_DIR.rglob("master.zip"))
    assert import_now("part", download="esc50", subset="esc10").classes == ["dog", "rain"]


def test_a_download_must_be_there_and_be_the_published_file(mirror, real_datasets, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # between its attempts
    with pytest.raises(InputError, match=r"Cannot download .*404"):
        import_now(download="urbansound8k")
    shutil.make_archive(mirror / "UrbanSound8K", "gztar", real_datasets / "layouts/urbansound8k")
    with pytest.raises(InputError, match="its MD5 differs"):
        import_now(download="urbansound8k")
    assert not Dataset.objects.exists()
    md5 = hashlib.md5((mirror / "UrbanSound8K.tar.gz").read_bytes()).hexdigest()
    ours = dataclasses.replace(
        catalogue.CATALOGUE["urbansound8k"], files={"UrbanSound8K.tar.gz": md5}
    )
    monkeypatch.setitem(catalogue.CATALOGUE, "urbansound8k", ours)
    assert import_now(download="urbansound8k").folds == [1, 5, 10]
