"""What is wrong with a dataset as it stands."""

from collections import Counter, defaultdict
from functools import cached_property
from typing import Any

from django.db.models import Count, QuerySet

from nas.datasets.editing import spelt
from nas.datasets.layouts.listing import Kind
from nas.datasets.models import Clip, Dataset, having
from nas.support.names import holding

THIN_CLIPS = 10


class Report:
    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset

    @cached_property
    def _kinds(self) -> list[tuple[list[str], int, int]]:
        return list(
            self.dataset.kept.order_by().values_list("labels", "fold").annotate(Count("id"))
        )

    @cached_property
    def per_fold(self) -> dict[str, list[int]]:
        counts: Counter[tuple[str, int]] = Counter()
        for labels, fold, clips in self._kinds:
            counts.update({(label, fold): clips for label in labels})
        folds = self.dataset.folds
        return {name: [counts[name, fold] for fold in folds] for name in self.dataset.classes}

    @property
    def unlabelled(self) -> int:
        classes = set(self.dataset.classes)
        return sum(clips for labels, _, clips in self._kinds if classes.isdisjoint(labels))

    @property
    def thin_classes(self) -> list[str]:
        return [name for name, counts in self.per_fold.items() if sum(counts) < THIN_CLIPS]

    @property
    def one_fold_classes(self) -> list[str]:
        """No model can both learn these and be tested on them. Often one is a misspelt class."""
        return [name for name, counts in self.per_fold.items() if sum(map(bool, counts)) == 1]

    def flagged(self, flag: str) -> QuerySet[Clip]:
        clips = self.dataset.kept
        if flag == "dropped":
            return self.dataset.clips.exclude(dropped="")
        if flag in Clip.Fault.values:
            return clips.filter(fault=flag)
        counted = Count("fold", distinct=True) if flag == "across-folds" else Count("id")
        repeated = clips.order_by().values("sound").annotate(times=counted).filter(times__gt=1)
        return clips.filter(sound__in=repeated.values("sound")).order_by("sound", "id")

    @cached_property
    def counts(self) -> dict[str, int]:
        return {flag: self.flagged(flag).count() for flag in FLAGS}

    @cached_property
    def left_out(self) -> list[tuple[str, int]]:
        return Counter(problem["kind"] for problem in self.dataset.problems).most_common()

    def in_full(self) -> dict[str, Any]:
        def groups(flag: str) -> list[list[str]]:
            copies = defaultdict(list)
            for sound, file in self.flagged(flag).values_list("sound", "file"):
                copies[sound].append(file)
            return sorted(copies.values())

        problems = self.dataset.problems
        return {
            **{kind.value: [p["file"] for p in problems if p["kind"] == kind] for kind in Kind},
            **{f: list(self.flagged(f).values_list("file", flat=True)) for f in Clip.Fault.values},
            "duplicates": groups("duplicate"),
            "duplicates_across_folds": groups("across-folds"),
            "thin_classes": self.thin_classes,
            "one_fold_classes": self.one_fold_classes,
        }


FLAGS = {
    "silent": "Silent",
    "clipped": "Clipped",
    "duplicate": "Duplicates",
    "across-folds": "Duplicates in different folds",
    "dropped": "Dropped",
}


def find_clips(
    dataset: Dataset, label: str = "", fold: int | None = None, flag: str = "", search: str = ""
) -> QuerySet[Clip]:
    clips = Report(dataset).flagged(flag) if flag else dataset.kept
    if label:
        clips = clips.filter(having(spelt(dataset, label)))
    if fold is not None:
        clips = clips.filter(fold=fold)
    return clips.filter(holding(search, "file")) if search else clips
