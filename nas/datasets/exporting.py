"""A dataset as a zip that imports as the same dataset."""

import io
import json
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

from django.core.files.storage import default_storage
from django.utils.text import slugify

from nas.datasets.catalogue import credits_for
from nas.datasets.layouts.columns import OWN_FORMAT
from nas.datasets.layouts.own_table import OTHERS_COLUMN, UNKNOWN_COLUMN, listed
from nas.datasets.models import Dataset, Snapshot, stored_name
from nas.engine.audio.decoding import AUDIO_SUFFIXES
from nas.support.spreadsheets import csv_lines
from sensors_agent.errors import InputError


class _Pipe(io.RawIOBase):
    def __init__(self) -> None:
        self._held: list[bytes] = []

    def write(self, content: Any) -> int:
        self._held.append(bytes(content))
        return len(content)

    def drained(self) -> bytes:
        held, self._held = self._held, []
        return b"".join(held)


def as_zip(dataset: Dataset) -> Iterator[bytes]:
    """In pieces, none of them empty."""
    return filter(None, _pieces(dataset.contents()))


def _pieces(snapshot: Snapshot) -> Iterator[bytes]:
    pipe, fine = _Pipe(), set(snapshot.fine_labels)
    rows: list[list[object]] = [["file", "labels", "fold", "source", UNKNOWN_COLUMN, OTHERS_COLUMN]]
    with zipfile.ZipFile(pipe, "w") as archive:
        for number, clip in enumerate(snapshot.clips, 1):
            name = _name(number, PurePosixPath(clip.file))
            classes = _cell([label for label in clip.labels if label not in fine])
            others = _cell([label for label in clip.labels if label in fine])
            rows.append([name, classes, clip.fold, clip.source, _cell(clip.unknown), others])
            with (
                default_storage.open(stored_name(snapshot.dataset_id, clip.digest)) as audio,
                archive.open(name, "w", force_zip64=audio.size > 2**30) as member,
            ):
                while piece := audio.read(2**20):
                    member.write(piece)
                    yield pipe.drained()
        archive.writestr(OWN_FORMAT, "\ufeff" + csv_lines(rows))  # the mark is for Excel
        if offers := credits_for(snapshot.layouts):
            lines = (f"{o.title} ({o.licence}). {o.citation} {o.home}\n" for o in offers)
            archive.writestr("CREDITS.txt", "".join(lines))
    yield pipe.drained()


def _name(number: int, path: PurePosixPath) -> str:
    """Numbered, since clips from different folders may share a name."""
    suffix = path.suffix.lower() if path.suffix.lower() in AUDIO_SUFFIXES else ".wav"
    return f"audio/{number:06}-{slugify(path.stem, allow_unicode=True)[:60]}{suffix}"


def _cell(labels: list[str]) -> str:
    plain = ";".join(labels)
    with suppress(InputError):
        if list(listed(plain)) == sorted(labels):
            return plain
    return json.dumps(labels, ensure_ascii=False)
