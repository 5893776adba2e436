"""Locates or downloads the pretrained backbones and AudioSet's class list."""

import csv
from pathlib import Path
from typing import NamedTuple

from django.conf import settings

from nas.datasets.models import get_shared_cache_directory
from nas.engine.architectures.backbone import AUDIOSET_CLASS_COUNT
from nas.engine.training.backbone_store import BackboneStore
from nas.support.downloads import OnProgress, download_file
from sensors_agent.errors import InputError

# Short and with no retry, so that a machine with no network falls back at once.
DOWNLOAD_TIMEOUT_SECONDS = 10
CREDIT = (
    "F. Schmid, K. Koutini and G. Widmer. Efficient Large-Scale Audio Tagging via "
    "Transformer-to-CNN Knowledge Distillation. ICASSP, 2023"
)


class PretrainedFile(NamedTuple):
    base_url: str
    name: str
    sha256: str


_RELEASE_URL = "https://github.com/fschmid56/EfficientAT/releases/download/v0.0.1/"
WEIGHTS = {
    "mn04": PretrainedFile(
        _RELEASE_URL,
        "mn04_as_mAP_432.pt",
        "899a8c6217063f6941793102a2780b3dd788ab11fce468d9cf5f0577c453321c",
    ),
    "mn10": PretrainedFile(
        _RELEASE_URL,
        "mn10_as_mAP_471.pt",
        "0bd7dc2443af498c289a2e739f02ebb515d6aa3fd3ab9db539c86123ae368a4e",
    ),
}
AUDIOSET_CLASSES = PretrainedFile(
    "https://raw.githubusercontent.com/fschmid56/EfficientAT/"
    "a425fdce92572e602a1d5634799bd9f1f2efa806/metadata/",
    "class_labels_indices.csv",
    "cdd1049833c4b86127c2773ac0d14a2754b6a6d0d1798002ed5c66e699708429",
)


def fetch_backbone(name: str, on_progress: OnProgress = lambda title, share: None) -> BackboneStore:
    """Return the backbone, or raise InputError if it is neither present nor downloadable."""
    weights_path = _fetch_file(WEIGHTS[name], on_progress)
    return BackboneStore(name, weights_path, get_shared_cache_directory())


def fetch_audioset_classes() -> list[str]:
    """Return AudioSet's class names, in the order of the backbone's outputs."""
    path = _fetch_file(AUDIOSET_CLASSES, lambda title, share: None)
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        names = [row.get("display_name") or "" for row in csv.DictReader(file)]
    if len(names) != AUDIOSET_CLASS_COUNT or not all(names):
        raise InputError(f"{path} must have {AUDIOSET_CLASS_COUNT} rows with a display_name.")
    return names


def _fetch_file(file: PretrainedFile, on_progress: OnProgress) -> Path:
    if settings.PRETRAINED_DIR and (path := settings.PRETRAINED_DIR / file.name).is_file():
        return Path(path)
    try:
        return download_file(
            file.base_url,
            file.name,
            f"sha256:{file.sha256}",
            settings.DATA_DIR / "pretrained",
            on_progress,
            retry_count=0,
            timeout_seconds=DOWNLOAD_TIMEOUT_SECONDS,
        )
    except InputError as error:
        raise InputError(
            f"{file.name} is unavailable. Put it in the directory that ESCNAS_PRETRAINED_DIR "
            f"names, or allow its download. {error}"
        ) from error
