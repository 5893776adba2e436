"""What the demo has made: everything marked as synthetic."""

import shutil
from functools import partial
from pathlib import Path

from django.conf import settings
from django.db import transaction

from devices import sensors
from devices.models import Day, Delivery, Rollout, Sensor
from devices.readings.filing import file_everything
from nas.datasets.models import Dataset
from nas.registry.models import ModelVersion
from nas.searches.models import Search
from nas.support.jobs import ACTIVE
from nas.support.races import atomic_with_reruns, lock_for_deleting


def demo_folder() -> Path:
    return Path(settings.DATA_DIR) / "demo"


def demo_exists() -> bool:
    return any(kind.objects.filter(synthetic=True).exists() for kind in (Sensor, Dataset))


def first_training() -> Search | None:
    """The run that the demo's sensors are waiting for."""
    if ModelVersion.objects.filter(synthetic=True).exists():
        return None
    return Search.objects.filter(dataset__synthetic=True, state__in=ACTIVE).first()


@atomic_with_reruns
def remove_demo() -> list[str]:
    """Returns the demo models that were kept, because the user's own sensors depend on them."""
    file_everything()  # so that every reading of the user's own sensors is seen below
    rollouts = set(Rollout.objects.filter(deliveries__sensor__synthetic=True))
    sensors.delete_all(Sensor.objects.filter(synthetic=True))
    Rollout.objects.filter(pk__in=[r.pk for r in rollouts], deliveries=None).delete()
    for dataset in Dataset.objects.filter(synthetic=True):
        dataset.discard()
    lock_for_deleting(models := ModelVersion.objects.filter(synthetic=True))
    kept = []
    for model in models:
        if _is_in_use(model):
            kept.append(model.name)
        else:
            transaction.on_commit(partial(model.bundle.delete, save=False))
            model.delete()
    transaction.on_commit(partial(shutil.rmtree, demo_folder(), ignore_errors=True))
    return kept


def describe_removal(kept: list[str]) -> str:
    exception = f" Kept {', '.join(kept)}, which your own sensors have used." if kept else ""
    return f"Removed the demo.{exception}"


def _is_in_use(model: ModelVersion) -> bool:
    return (
        Delivery.objects.filter(rollout__model=model).exists()
        or Sensor.objects.filter(running_model=model).exists()
        or Day.objects.filter(model=model).exists()
    )
