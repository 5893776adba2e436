"""Stored files, whether in the data folder or elsewhere."""

import contextlib
from typing import IO

from django.core.files import File
from django.core.files.storage import default_storage


def replace(name: str, content: IO[bytes]) -> None:
    default_storage.delete(name)  # an attempt that was killed may have left half of it
    default_storage.save(name, File(content))


def delete_folder(folder: str) -> None:
    if bucket := getattr(default_storage, "bucket", None):  # a thousand to a request
        bucket.objects.filter(Prefix=f"{folder}/").delete()
        return
    with contextlib.suppress(OSError):  # a job that is still writing there tidies up after itself
        for name in default_storage.listdir(folder)[1]:
            default_storage.delete(f"{folder}/{name}")
        default_storage.delete(folder)
