"""Running an import. Clips are stored as they came, and appear all at once at its end."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath

import msgspec
from django.core.files.storage import default_storage
from django.db import transaction

from nas.datasets import catalogue, cutting, placing, trees
from nas.datasets.editing import editing, recount
from nas.datasets.examining import NO_FOLD, Examined, examine
from nas.datasets.layouts.choices import Preview, QuestionError
from nas.datasets.layouts.listing import Kind, Listing
from nas.datasets.layouts.recognising import recognise
from nas.datasets.models import Clip, Dataset, cache_folder, stored_name
from nas.engine.parallel import ordered_map
from nas.support import storage
from nas.support.jobs import ClaimLostError, State
from nas.support.names import key
from nas.support.rows import save_all
from sensors_agent.errors import InputError

OnProgress = Callable[[str, float], None]


def run_import(pk: int, on_progress: OnProgress = lambda title, share: None) -> None:
    def work(dataset: Dataset) -> None:
        try:
            _Import(dataset, on_progress).to_the_end()
        except QuestionError as question:
            if not dataset.order.waits:
                raise
            previews = msgspec.to_builtins(question.previews)
            dataset.record(state=State.WAITING, error=str(question), previews_data=previews)
        except ClaimLostError:
            if not Dataset.objects.filter(pk=pk).exists():
                dataset.delete_files()

    Dataset.run_if_unclaimed(pk, work)


class _Import:
    def __init__(self, dataset: Dataset, on_progress: OnProgress) -> None:
        self._dataset, self._order, self._on_progress = dataset, dataset.order, on_progress
        self._next_report = 0.0
        self._previews: list[Preview] = []

    def to_the_end(self) -> None:
        try:
            self._bring_in()
        except InputError as error:
            if self._previews:  # other columns may do, and the upload need not be lost
                raise QuestionError(str(error), self._previews) from error
            raise

    def _bring_in(self) -> None:
        dataset = self._dataset
        clips, listing = self._combined() if self._order.combines else self._read()
        if dataset.into:
            self._add_to(dataset.into, clips, listing)
            dataset.delete_files()
            return
        has_folds = placing.settle_folds(clips)
        dataset.fold_origin = listing.fold_origin if has_folds else placing.MADE_HERE
        dataset.fine_labels, dataset.layouts = listing.fine_labels, listing.layouts
        with transaction.atomic():
            self._finish(clips, listing, dataset)
            recount(dataset)
        dataset.delete_uploads()

    def _read(self) -> tuple[list[Clip], Listing]:
        clips = []
        with self._files() as files:
            listing = recognise(files, self._order.choices, self._order.confirms)
            self._previews = listing.previews
            for done, (entry, found) in enumerate(ordered_map(examine, cutting.as_clips(listing))):
                if isinstance(found, Examined):
                    with found.content:
                        name = stored_name(self._dataset.pk, found.clip.digest)
                        storage.replace(name, found.content)
                    clips.append(found.clip)
                else:
                    listing.report(entry.file.path, found, Kind.UNREADABLE)
                self._show("Checking and storing clips", done / len(listing.entries))
        clips = placing.without_contradictions(clips, listing)
        self._check_enough(clips, listing)
        return clips, listing

    @contextmanager
    def _files(self) -> Iterator[list[trees.File]]:
        order, scratch = self._order, cache_folder(self._dataset.pk) / "import"
        with trees.Tree(scratch, self._dataset.checkpoint) as tree:
            paths = list(map(Path, order.paths))
            if order.download:
                paths.append(scratch / "download")
                catalogue.download(catalogue.CATALOGUE[order.download], paths[-1], self._show)
            self._dataset.record(activity="Looking through the files", progress=0)
            for path in paths:
                tree.add_path(path)
            tree.add(
                trees.File(
                    PurePosixPath(shown),
                    default_storage.size(stored),
                    partial(default_storage.open, stored),
                )
                for stored, shown in order.uploads
            )
            yield tree.files

    def _check_enough(self, clips: list[Clip], listing: Listing) -> None:
        """One class is enough against clips with no label or a background, or to be a background.

        It is not, when that is all that is left of several.
        """
        classes = {label for clip in clips for label in clip.labels} - set(listing.fine_labels)
        had_several = len({entry.labels for entry in listing.entries}) > 1
        is_plain = not placing.is_multi_label(clips, set(listing.fine_labels))
        fewest = 2 if had_several and is_plain and not self._dataset.into else 1
        if len(classes) < fewest:
            first = "".join(f" {p['file']}: {p['reason']}" for p in listing.problems[:1])
            raise InputError(
                f"A dataset needs {fewest} or more classes with readable clips, "
                f"and this has {len(classes)}.{first}"
            )

    def _combined(self) -> tuple[list[Clip], Listing]:
        """Their folds stand if they are the same ones, and no source is in two."""
        whole, listing = Dataset(), Listing(fold_origin="those of the datasets that it combines")
        clips: list[Clip] = []
        fold_lists, classes = set(), set()
        for pk in self._order.combines:
            if (part := Dataset.objects.ready().filter(pk=pk).first()) is None:
                raise InputError("One of the datasets was deleted.")
            kept = list(part.kept)
            # A class that went with its clips says nothing of another part's class of that name.
            in_use = {name for clip in kept for name in (*clip.labels, *clip.unknown)}
            listing.fine_labels = [n for n in part.fine_labels if part.multi_label or n in in_use]
            listing.layouts = part.layouts
            added = placing.join(whole, clips, kept, listing)
            classes |= set(map(key, part.classes))
            self._copy(added, part, self._dataset)
            fold_lists.add(tuple(part.folds))
            theirs = {(clip.source, clip.fold) for clip in clips}
            sources = {source for source, _ in theirs}
            if any(c.source in sources and (c.source, c.fold) not in theirs for c in added):
                fold_lists.add(())
            clips += added
            whole.multi_label |= part.multi_label
        for clip in clips:
            clip.pk, clip.fold = None, clip.fold if len(fold_lists) == 1 else NO_FOLD
        listing.fine_labels = [name for name in whole.fine_labels if key(name) not in classes]
        listing.layouts = whole.layouts
        return clips, listing

    def _add_to(self, target: Dataset, clips: list[Clip], listing: Listing) -> None:
        held = set(target.clips.values_list("digest", flat=True))
        self._copy([clip for clip in clips if clip.digest not in held], self._dataset, target)
        with editing(target):
            present = list(target.clips.all())
            unknown = [clip.unknown for clip in present]
            clips = placing.join(target, present, clips, listing)
            for clip in clips:
                clip.fold = NO_FOLD
                is_set_aside = clip.labels and {*clip.labels} <= {*target.fine_labels}
                if is_set_aside and not target.multi_label:
                    clip.dropped = Clip.Dropped.WITH_CLASS
            placing.settle_folds(clips, [clip for clip in present if not clip.dropped])
            changed = [c for c, before in zip(present, unknown, strict=True) if c.unknown != before]
            save_all(changed, ["unknown"])
            self._finish(clips, listing, target)

    def _copy(self, clips: list[Clip], source: Dataset, target: Dataset) -> None:
        for done, clip in enumerate(clips):
            with default_storage.open(stored_name(source.pk, clip.digest)) as content:
                storage.replace(stored_name(target.pk, clip.digest), content)
            self._show(f"Copying clips from {source}", done / len(clips))

    def _finish(self, clips: list[Clip], listing: Listing, owner: Dataset) -> None:
        self._dataset.record(
            state=State.DONE,
            progress=1,
            activity="",
            previews_data=[],
            clip_count=len(clips),
            problems=listing.problems,
        )
        for clip in clips:
            clip.dataset = owner
        Clip.objects.bulk_create(clips)

    def _show(self, activity: str, share: float) -> None:
        if time.monotonic() > self._next_report:
            self._next_report = time.monotonic() + 0.25
            self._dataset.record(activity=activity[:200], progress=share)
            self._on_progress(activity, share)
