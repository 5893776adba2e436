import hashlib
import json
import shutil
import zlib
from functools import cached_property
from pathlib import Path

import msgspec
from django.conf import settings
from django.db import connection, models, transaction
from django.db.models import Q
from django.urls import reverse
from msgspec import Struct

from nas.datasets.layouts.choices import Choices, Preview
from nas.support.jobs import Job, State
from nas.support.names import MAX_NAME_CHARS
from nas.support.races import atomic_with_reruns, lock_for_deleting
from nas.support.storage import delete_folder
from sensors_agent.errors import InputError


class Order(Struct, frozen=True):
    """Where an import finds its clips."""

    paths: tuple[str, ...] = ()  # on the server
    uploads: tuple[tuple[str, str], ...] = ()  # each one's name in storage, and the user's for it
    download: str = ""  # from the catalogue
    combines: tuple[int, ...] = ()  # other datasets
    choices: Choices = Choices()
    waits: bool = False  # for an answer, where it would otherwise fail
    confirms: bool = False  # a guess at a table's columns


class Labelled(models.Model):
    """What a dataset and its snapshots both say of their clips."""

    classes = models.JSONField(default=list)
    # Labels that are no classes: set aside, or finer. Class lists can use them.
    fine_labels = models.JSONField(default=list)
    multi_label = models.BooleanField(default=False)
    clip_count = models.PositiveIntegerField(default=0)
    folds = models.JSONField(default=list)
    layouts = models.JSONField(default=list)  # those of public datasets carry their credit

    class Meta:
        abstract = True


class DatasetQuerySet(models.QuerySet["Dataset"]):
    def ready(self) -> DatasetQuerySet:
        return self.filter(state=State.DONE, into=None).defer("problems")


class Dataset(Job, Labelled):
    """As a job, it is its own import. Its clips appear all at once, when that has succeeded."""

    task_name = "datasets.import"
    suggested_if = {"into": None}

    name = models.CharField(max_length=MAX_NAME_CHARS, unique=True)
    created_at = models.DateTimeField(auto_now_add=True)
    synthetic = models.BooleanField(default=False)
    order_data = models.JSONField(default=dict)
    # It hands its clips to that dataset, and stays only as the record of having done so.
    into = models.ForeignKey("self", models.CASCADE, null=True, related_name="additions")
    activity = models.CharField(max_length=200, blank=True)
    previews_data = models.JSONField(default=list)  # while it waits
    fold_origin = models.CharField(max_length=100, blank=True)
    problems = models.JSONField(default=list)

    objects = DatasetQuerySet.as_manager()

    class Meta:
        ordering = ("-id",)

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("dataset", args=[self.pk])

    @property
    def order(self) -> Order:
        return msgspec.convert(self.order_data, Order)

    @property
    def previews(self) -> list[Preview]:
        return msgspec.convert(self.previews_data, list[Preview])

    @property
    def kept(self) -> models.QuerySet[Clip]:
        return self.clips.filter(dropped="")

    def check_ready(self) -> None:
        if self.into:
            raise InputError(f"{self} only added clips to {self.into}. Use that.")
        if self.state != State.DONE:
            raise InputError(f"{self} is not ready: its import is {self.state}. {self.error}")

    def lock(self) -> None:
        """Until the transaction ends, nothing else edits it or takes a snapshot."""
        try:
            self.refresh_from_db(from_queryset=Dataset.objects.select_for_update())
        except Dataset.DoesNotExist:
            raise InputError(f"{self} was deleted.") from None
        self.check_ready()

    @transaction.atomic
    def contents(self) -> Snapshot:
        """Its clips, labels and folds as they are now. It is not saved."""
        self.lock()
        clips = msgspec.msgpack.encode(list(self.kept.values_list(*FrozenClip.__struct_fields__)))
        facts = {field.name: getattr(self, field.name) for field in Labelled._meta.fields}
        digest = hashlib.sha256(clips + json.dumps(facts).encode()).hexdigest()
        return Snapshot(
            dataset=self, name=self.name, sha256=digest, clips_data=zlib.compress(clips, 1), **facts
        )

    @transaction.atomic
    def snapshot(self) -> Snapshot:
        """No later edit reaches it."""
        now = self.contents()
        if same := self.snapshots.filter(sha256=now.sha256).first():
            return same
        now.save()
        return now

    @atomic_with_reruns
    def discard(self) -> None:
        """Delete it with its clips and searches. Its model versions stay, with their snapshots."""
        lock_for_deleting(row := Dataset.objects.filter(pk=self.pk))
        for addition in self.additions.all():
            addition.discard()
        row.delete()
        orphans = Snapshot.objects.filter(dataset=None)
        for relation in Snapshot._meta.related_objects:
            orphans = orphans.filter(**{relation.name: None})
        orphans.delete()
        transaction.on_commit(self.delete_files)

    def after_failure(self) -> None:
        transaction.on_commit(self.delete_files)

    def delete_uploads(self) -> None:
        for stored, _ in self.order.uploads:
            delete_folder(stored.rpartition("/")[0])

    def delete_files(self) -> None:
        self.delete_uploads()
        shutil.rmtree(cache_folder(self.pk), ignore_errors=True)
        delete_folder(f"clips/{self.pk}")


def stored_name(dataset_id: int | None, digest: str) -> str:
    """Audio stays there until its dataset is deleted, so every snapshot of that can be played."""
    return f"clips/{dataset_id}/{digest}"


def cache_folder(dataset_id: int | None) -> Path:
    return Path(settings.DATA_DIR, "cache", str(dataset_id))


def get_shared_cache_directory() -> Path:
    """Return the cache of generated scenes and exported backbones, which no dataset owns."""
    return Path(settings.DATA_DIR, "cache", "shared")


class Clip(models.Model):
    class Fault(models.TextChoices):
        SILENT = "silent"
        CLIPPED = "clipped"

    class Dropped(models.TextChoices):
        ALONE = "alone"
        WITH_CLASS = "with its class"

    dataset = models.ForeignKey(Dataset, models.CASCADE, related_name="clips")
    file = models.TextField()  # where it was in the folder or archive
    digest = models.CharField(max_length=64)  # SHA-256 of the file, and its name in storage
    sound = models.CharField(max_length=32)  # a hash of its samples, which copies share
    labels = models.JSONField()
    unknown = models.JSONField(default=list)  # labels that nobody listened for
    fold = models.PositiveSmallIntegerField()
    source = models.CharField(max_length=MAX_NAME_CHARS)  # its recording, group or sensor
    seconds = models.FloatField()
    fault = models.CharField(max_length=10, choices=Fault, blank=True)
    dropped = models.CharField(max_length=20, choices=Dropped, blank=True)

    class Meta:
        ordering = ("id",)
        indexes = [models.Index(fields=["dataset", "sound"], name="copies_of_a_clip")]

    def __str__(self) -> str:
        return self.file


def having(label: str, field: str = "labels") -> Q:
    """SQLite cannot look inside a JSON list, only at its text."""
    if connection.features.supports_json_field_contains:
        return Q(**{f"{field}__contains": [label]})
    return Q(**{f"{field}__icontains": json.dumps(label)})


class FrozenClip(Struct, frozen=True, array_like=True):
    file: str
    digest: str
    sound: str
    labels: list[str]
    unknown: list[str]
    fold: int
    source: str

    @property
    def marks(self) -> set[str]:
        """A clip that shares one is a copy, or is from the same recording, group or sensor."""
        return {self.digest, self.sound, self.source}


class Snapshot(Labelled):
    """What a search, a model or a score was made from. It never changes."""

    dataset = models.ForeignKey(Dataset, models.SET_NULL, null=True, related_name="snapshots")
    name = models.CharField(max_length=MAX_NAME_CHARS)
    sha256 = models.CharField(max_length=64)
    clips_data = models.BinaryField()

    def __str__(self) -> str:
        return self.name

    @cached_property
    def clips(self) -> list[FrozenClip]:
        return msgspec.msgpack.decode(zlib.decompress(self.clips_data), type=list[FrozenClip])

    @property
    def is_synthetic(self) -> bool:
        return bool(self.dataset and self.dataset.synthetic)

    @property
    def summary(self) -> dict[str, str | int]:
        return {"name": self.name, "clips": self.clip_count, "sha256": self.sha256}


class Suspect(Struct, frozen=True, array_like=True):
    clip: int
    labels: list[str]  # when it was checked
    belief: float  # in the least likely of its answers
    suggested: list[str]


class Review(Job):
    """Each clip as judged by a quick classifier that never saw its fold."""

    task_name = "datasets.review"

    dataset = models.OneToOneField(Dataset, models.CASCADE, related_name="review")
    created_at = models.DateTimeField(auto_now_add=True)
    agreement = models.FloatField(null=True)  # the share of clips whose labels it gave too
    backbone = models.CharField(max_length=20, blank=True)  # whose embeddings it used, if any
    ranking_data = models.BinaryField(default=b"")
    points = models.JSONField(default=dict)  # a clip's id to its place in the plot

    def __str__(self) -> str:
        return f"Review of {self.dataset}"

    @cached_property
    def ranking(self) -> list[Suspect]:
        data = self.ranking_data
        return msgspec.msgpack.decode(data, type=list[Suspect]) if data else []


class SoundClass(models.Model):
    """Gives each class name one colour, in every dataset and model and on the map."""

    name = models.CharField(max_length=MAX_NAME_CHARS, unique=True)

    def __str__(self) -> str:
        return self.name
