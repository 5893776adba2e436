"""Finding the clips that are likely to be mislabelled, and laying them out by how they sound."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import compress
from typing import IO

import msgspec
import numpy as np
from django.core.files.storage import default_storage
from django.db import transaction

from nas.datasets.corpora import targets_of
from nas.datasets.models import Clip, Dataset, Review, Suspect, cache_folder, stored_name
from nas.datasets.pretrained import fetch_backbone
from nas.engine.architectures import spaces
from nas.engine.architectures.backbone import DEFAULT_BACKBONE
from nas.engine.data import cache
from nas.engine.parallel import ordered_map
from nas.engine.training.backbone_store import BackboneStore
from nas.support.jobs import State
from sensors_agent.errors import InputError
from sensors_agent.frontend import Floats

MAX_POINTS = 3000
FEATURE_TIME_SHARE = 0.7

OnProgress = Callable[[float], None]


@transaction.atomic
def new_review(dataset: Dataset) -> Review:
    dataset.lock()
    if len(dataset.classes) < 2 and not dataset.multi_label:
        raise InputError(f"{dataset} has one class, so no label of it can be told from another.")
    Review.objects.filter(dataset=dataset).delete()
    return Review.objects.create(dataset=dataset)


def run_review(pk: int, on_progress: OnProgress = lambda share: None) -> None:
    Review.run_if_unclaimed(pk, lambda review: _review(review, on_progress))


def _review(review: Review, on_progress: OnProgress) -> None:
    from nas.engine.evaluation import label_quality  # loads scikit-learn

    def show(share: float) -> None:
        review.record(progress=share)
        on_progress(share)

    dataset = review.dataset
    with transaction.atomic():
        dataset.lock()
        clips = list(dataset.kept)
    backbone, compute_features = _select_feature_extractor()
    features = _load_clip_features(dataset, clips, compute_features, backbone, show)
    targets = targets_of(dataset, clips, None)
    folds, multi_label = np.array([clip.fold for clip in clips]), dataset.multi_label
    scores = label_quality.predict_out_of_fold(features, targets, folds, multi_label)
    show((1 + FEATURE_TIME_SHARE) / 2)
    beliefs = label_quality.compute_label_confidence(scores, targets, multi_label)
    heard = scores >= 0.5 if multi_label else scores == scores.max(axis=1, keepdims=True)
    ranking = [
        Suspect(
            clips[i].pk, clips[i].labels, float(beliefs[i]), [*compress(dataset.classes, heard[i])]
        )
        for i in np.argsort(beliefs, kind="stable").tolist()
    ]
    shown = np.sort(np.random.default_rng(0).permutation(len(clips))[:MAX_POINTS])
    places = label_quality.project_tsne(features[shown]).astype(float).round(2).tolist()
    review.record(
        state=State.DONE,
        progress=1,
        backbone=backbone.name if backbone else "",
        agreement=float(((heard == targets) | np.isnan(targets)).all(axis=1).mean()),
        ranking_data=msgspec.msgpack.encode(ranking),
        points={clips[i].pk: place for i, place in zip(shown.tolist(), places, strict=True)},
    )


def _select_feature_extractor() -> tuple[BackboneStore | None, Callable[[IO[bytes]], Floats]]:
    """Return the backbone and its embedding if it is available, or else hand-made features."""
    from nas.engine.evaluation import clip_features  # loads SciPy

    try:
        backbone = fetch_backbone(DEFAULT_BACKBONE)
    except InputError:
        return None, clip_features.compute_clip_features
    embedder = backbone.load_embedder(spaces.build_by_name(backbone.name, 1))
    return backbone, partial(clip_features.compute_clip_embedding, embedder)


def _load_clip_features(
    dataset: Dataset,
    clips: list[Clip],
    compute_features: Callable[[IO[bytes]], Floats],
    backbone: BackboneStore | None,
    on_progress: OnProgress,
) -> Floats:
    """Dropped clips are included, so that the cache survives every edit but an addition."""
    digests = list(dict.fromkeys(dataset.clips.values_list("digest", flat=True)))

    def compute_row(digest: str) -> Floats:
        with default_storage.open(stored_name(dataset.pk, digest)) as file:
            return compute_features(file)[None]

    def iter_rows() -> Iterator[Floats]:
        for index, row in enumerate(ordered_map(compute_row, digests)):
            if index % 50 == 0:
                on_progress(FEATURE_TIME_SHARE * index / len(digests))
            yield row

    key = cache.compute_key(backbone.weights_digest if backbone else "portraits", digests)
    rows = cache.read_or_write(cache_folder(dataset.pk), key, iter_rows())
    row_indices = {digest: index for index, digest in enumerate(digests)}
    return rows.rows[[row_indices[clip.digest] for clip in clips]]
