"""Asking for an import: of uploads, of paths, from the catalogue, or of other datasets."""

import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
from django.core.files import File as Upload
from django.core.files.storage import default_storage
from django.db import transaction
from msgspec import structs

from nas.datasets.catalogue import CATALOGUE
from nas.datasets.importing import OnProgress, run_import
from nas.datasets.layouts.choices import Choices
from nas.datasets.layouts.recognising import TABLE_SUFFIXES
from nas.datasets.models import Dataset, Order
from nas.support.jobs import State
from nas.support.names import checked_name, choose, hold_names
from sensors_agent.errors import InputError


def start_import(name: str = "", **what: Any) -> Dataset:
    """Hand the import to a worker. It takes the arguments of `_create`."""
    dataset = _create(name, waits=True, **what)
    dataset.wake_worker()
    return dataset


def import_now(
    name: str = "", path: str = "", on_progress: OnProgress = lambda title, share: None, **what: Any
) -> Dataset:
    """Import in this process. If it fails or is interrupted, nothing is left behind."""
    dataset = _create(name, path=path, **what)
    try:
        run_import(dataset.pk, on_progress)
        dataset.check_done()
    except BaseException:
        dataset.discard()
        raise
    return dataset


def answer(dataset: Dataset, spreadsheet: Upload | None = None, **choices: Any) -> Dataset:
    """Go on with an import that waits. A mended spreadsheet spares uploading the audio again."""
    order = dataset.order
    chosen = structs.replace(Choices(table=order.choices.table), **choices)
    order = structs.replace(order, choices=chosen, confirms=False)
    if spreadsheet:
        added = _stored(spreadsheet, f"corrected {uuid.uuid4().hex[:4]}/")
        order = structs.replace(
            order, uploads=(*order.uploads, added), choices=Choices(table=added[1]), confirms=True
        )
    waiting = Dataset.objects.filter(pk=dataset.pk, state=State.WAITING)
    if not waiting.update(state=State.QUEUED, error="", order_data=msgspec.to_builtins(order)):
        Dataset(
            order_data={"uploads": order.uploads[len(dataset.order.uploads) :]}
        ).delete_uploads()
        raise InputError(f"The import of {dataset} is not waiting for an answer.")
    dataset.refresh_from_db()
    dataset.wake_worker()
    return dataset


def _create(
    name: str,
    *,
    path: str = "",
    upload: Sequence[Upload] = (),
    download: str = "",
    combine: Sequence[Dataset] = (),
    into: Dataset | None = None,
    synthetic: bool = False,
    waits: bool = False,
    confirms: bool = False,
    table_path: str = "",
    **choices: Any,
) -> Dataset:
    if sum(map(bool, (path or upload, download, combine))) != 1:
        raise InputError("Give one of: files or a path, a download, or datasets to combine.")
    for other in filter(None, (into, *combine)):
        other.check_ready()
    if combine and len(set(combine)) < (1 if into else 2):
        raise InputError("Choose at least two datasets to combine.")
    if download:
        offer = choose(CATALOGUE, download, "download")
        if not offer.files:
            raise InputError(f"{offer.title} needs an account. Fetch it, and import the file.")
        name, choices = name or offer.title, {"subset": offer.subset} | choices
    if into:
        name = f"Clips for {into.name[:80]} ({uuid.uuid4().hex[:6]})"
    name = checked_name(name, "dataset")
    paths = tuple(map(_resolved, filter(None, (path, table_path))))
    beside = [Path(table_path).name] if table_path else [str(file.name) for file in upload]
    # A table that is given beside the audio outranks any inside its archive.
    if len(tables := [each for each in beside if each.lower().endswith(TABLE_SUFFIXES)]) == 1:
        choices = {"table": tables[0]} | {key: value for key, value in choices.items() if value}
    order = Order(
        paths=paths,
        uploads=tuple(map(_stored, upload)),
        download=download,
        combines=tuple(dict.fromkeys(other.pk for other in combine)),
        choices=Choices(**choices),
        waits=waits,
        confirms=confirms,
    )
    dataset = Dataset(
        name=name,
        into=into,
        synthetic=synthetic,
        order_data=msgspec.to_builtins(order),
    )
    with transaction.atomic():
        hold_names(Dataset)
        Dataset.objects.filter(name=name, state=State.FAILED).delete()
        if Dataset.objects.filter(name=name).exists():
            dataset.delete_uploads()
            raise InputError(f"A dataset called {name!r} exists. Choose another name.")
        dataset.save()
    return dataset


def _resolved(path: str) -> str:
    try:
        return str(Path(path).expanduser().resolve(strict=True))
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"There is no folder or file at {path!r}.") from error


def _stored(upload: Upload, under: str = "") -> tuple[str, str]:
    return default_storage.save(f"uploads/{uuid.uuid4().hex}/file", upload), f"{under}{upload.name}"
