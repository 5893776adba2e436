"""Changing a dataset. Searches, models and scores read snapshots, which no edit reaches."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from django.db import transaction
from django.db.models import Count, Min

from nas.datasets import placing
from nas.datasets.colours import reserve_colours
from nas.datasets.examining import NO_FOLD
from nas.datasets.models import Clip, Dataset, having
from nas.support.names import checked_name, choose, key, tidy
from nas.support.rows import save_all
from sensors_agent.errors import InputError
from sensors_agent.protocol import MAX_CLASSES


@contextmanager
def editing(dataset: Dataset) -> Iterator[None]:
    with transaction.atomic():
        dataset.lock()
        yield
        recount(dataset)


def recount(dataset: Dataset) -> None:
    """Store what follows from its clips. Refuses a dataset that nothing could be trained on."""
    kinds = dataset.kept.order_by().values_list("labels", "unknown", "fold").annotate(Count("id"))
    examples = [
        Clip(labels=labels, unknown=unknown, fold=fold) for labels, unknown, fold, _ in kinds
    ]
    labels, fine = {name for clip in examples for name in clip.labels}, set(dataset.fine_labels)
    dataset.classes = sorted(labels - fine, key=str.casefold)
    dataset.multi_label = placing.is_multi_label(examples, fine)
    dataset.clip_count = sum(count for *_, count in kinds)
    dataset.folds = sorted({clip.fold for clip in examples})
    if not 1 <= len(dataset.classes) <= MAX_CLASSES:
        raise InputError(
            f"A dataset needs 1 to {MAX_CLASSES} classes, and this would have "
            f"{len(dataset.classes):,}."
        )
    if len(dataset.folds) < 2:
        raise InputError(
            "Every clip would be of one fold, recording, group or sensor, so none can be held out. "
            "If a table's column says so, choose None for it, or - in a command."
        )
    fields = ["classes", "fine_labels", "multi_label", "clip_count", "folds", "fold_origin"]
    dataset.save(update_fields=[*fields, "layouts"])
    reserve_colours(dataset.classes)


def change_clip(
    clip: Clip, labels: Sequence[str] | None = None, dropped: bool | None = None
) -> Clip:
    """New labels go to its copies too."""
    dataset = clip.dataset
    with editing(dataset):
        clip.refresh_from_db()
        names = clip.labels if labels is None else sorted({spelt(dataset, name) for name in labels})
        if not dataset.multi_label and (labels is not None or dropped is False):
            _check_one_class(dataset, names)
        if labels is not None:
            copies = dataset.clips.filter(sound=clip.sound)
            copies.update(
                labels=names, unknown=[name for name in clip.unknown if name not in names]
            )
            copies.filter(dropped=Clip.Dropped.WITH_CLASS).update(dropped="")
        if dropped is not None:
            Clip.objects.filter(pk=clip.pk).update(dropped=Clip.Dropped.ALONE * dropped)
    clip.refresh_from_db()
    return clip


def rename_class(dataset: Dataset, name: str, to: str) -> None:
    """To the name of another class, this merges the two."""
    with editing(dataset):
        old, new = _class(dataset.classes, name), spelt(dataset, to)
        if new == old:  # only its spelling may differ
            new = checked_name(to, "class")
        if new in dataset.fine_labels:
            raise InputError(f"{new} is set aside. Restore it first.")
        clips = list(dataset.clips.filter(having(old) | having(old, "unknown")))
        for clip in clips:
            labels, unknown = (
                {new if label == old else label for label in names}
                for names in (clip.labels, clip.unknown)
            )
            clip.labels, clip.unknown = sorted(labels), sorted(unknown - labels)
        save_all(clips, ["labels", "unknown"])


def drop_class(dataset: Dataset, name: str) -> None:
    """Its clips go with it, unless a clip can have several labels. Nothing is lost."""
    with editing(dataset):
        found = _class(dataset.classes, name)
        dataset.fine_labels = sorted([*dataset.fine_labels, found])
        if not dataset.multi_label:
            dataset.kept.filter(having(found)).update(dropped=Clip.Dropped.WITH_CLASS)


def restore_class(dataset: Dataset, name: str) -> None:
    with editing(dataset):
        dataset.fine_labels.remove(found := _class(dataset.fine_labels, name))
        dataset.clips.filter(having(found), dropped=Clip.Dropped.WITH_CLASS).update(dropped="")


def drop_copies(dataset: Dataset) -> None:
    with editing(dataset):
        firsts = dataset.kept.order_by().values("sound").annotate(first=Min("id")).values("first")
        dataset.kept.exclude(pk__in=firsts).update(dropped=Clip.Dropped.ALONE)


def drop_silent(dataset: Dataset) -> None:
    with editing(dataset):
        dataset.kept.filter(fault=Clip.Fault.SILENT).update(dropped=Clip.Dropped.ALONE)


def remake_folds(dataset: Dataset) -> None:
    with editing(dataset):
        clips = list(dataset.clips.all())
        for clip in clips:
            clip.fold = NO_FOLD
        kept = [clip for clip in clips if not clip.dropped]
        placing.settle_folds(kept)
        placing.settle_folds([clip for clip in clips if clip.dropped], kept)
        save_all(clips, ["fold"])
        dataset.fold_origin = placing.MADE_HERE


# By the names that pages, the API and commands give them.
CLASS_EDITS = {"drop-class": drop_class, "restore-class": restore_class}
WHOLE_EDITS = {"drop-copies": drop_copies, "drop-silent": drop_silent, "remake-folds": remake_folds}
EDITS = ("rename-class", *CLASS_EDITS, *WHOLE_EDITS)


def apply(dataset: Dataset, edit: str, name: str = "", to: str = "") -> None:
    if edit == "rename-class":
        rename_class(dataset, name, to)
    elif edit in CLASS_EDITS:
        CLASS_EDITS[edit](dataset, name)
    else:
        choose(WHOLE_EDITS, edit, "edit")(dataset)


def _check_one_class(dataset: Dataset, names: list[str]) -> None:
    """One stray key must not turn the whole dataset into a multi-label one."""
    classes = set(names) - set(dataset.fine_labels)
    if names and not classes:
        raise InputError(f"{names[0]} is dropped. Restore it first.")
    if len(classes) != 1:
        raise InputError(f"Each clip of {dataset} has exactly one label.")


def spelt(dataset: Dataset, typed: str) -> str:
    """As the dataset has it, if it does."""
    name, known = checked_name(typed, "class"), (*dataset.classes, *dataset.fine_labels)
    return str(next((each for each in known if key(each) == key(name)), name))


def _class(known: list[str], typed: str) -> str:
    same = [name for name in known if key(name) == key(tidy(typed))]
    return same[0] if same else choose({name: name for name in known}, typed, "class")
