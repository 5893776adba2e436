"""An installation that has been in use for a while. Its history is synthetic."""

import contextlib
import io
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np
import soundfile

from benchmarks._crowd import site_with_sensors
from benchmarks._processes import Site
from benchmarks.history import WINDOW_MS, fill

# The usual size. A class has 40 clips, and each rollout went to every sensor.
SENSORS, CLASSES, MODELS, TRIALS, ROLLOUTS, ALERTS = 200, 10, 20, 20, 20, 2000
HEARD_SENSORS, HEARD_DAYS = 5, 1


@contextlib.contextmanager
def grown_site(esc50: Path, scale: int) -> Iterator[Site]:
    """It holds the dataset `sounds`, its models `sounds-v1` and `-v2`, and `clips.zip`."""
    with site_with_sensors(SENSORS * scale) as (site, model):
        _write_clips(esc50, CLASSES * scale, archive := site.folder / "clips.zip")
        site.command("import_dataset", archive, "--name", "sounds")
        for _ in range(2):
            site.command(
                "train",
                "sounds",
                "--arch",
                "compact-w8-d2-t20",
                "--epochs",
                1,
                "--backbone",
                "none",
            )
        _add_searches(MODELS * scale)
        _add_rollouts(ROLLOUTS * scale, ALERTS * scale)
        windows = HEARD_DAYS * scale * 86_400_000 // WINDOW_MS
        fill(model, round(time.time() * 1000), 0, windows, HEARD_SENSORS)
        yield site


def _write_clips(esc50: Path, classes: int, target: Path) -> None:
    """Past ESC-50's own classes come the same again, shifted in time."""
    with zipfile.ZipFile(target, "w") as archive:
        for number in range(classes):
            for path in sorted(esc50.glob(f"audio/*-{number % 50}.*")):
                samples, rate = soundfile.read(path, dtype="int16")
                shifted, content = np.roll(samples, 997 * (number // 50)), io.BytesIO()
                soundfile.write(content, shifted, rate, format="WAV")
                archive.writestr(f"class {number}/{path.stem}-{number}.wav", content.getvalue())


def _add_searches(count: int) -> None:
    """Copies of the latest run, each as a search with its candidates and its model."""
    from nas.engine.hardware import targets
    from nas.searches.models import Search, Trial
    from nas.searches.targets import all_targets

    search = Search.objects.latest("pk")
    trial, model = search.trials.latest("pk"), search.model
    assert model
    search.strategy, search.space = "bayes", "compact"
    search.target_data = msgspec.to_builtins(all_targets()[targets.DEFAULT_TARGET])
    trial.role, trial.model, trial.curve = Trial.Role.CANDIDATE, None, trial.curve[:1] * 50
    for number in range(count):
        model.pk, model.name = None, f"earlier-v{number}"
        model.save()
        search.pk, search.model = None, model
        search.save()
        for trial.number in range(1, TRIALS + 1):
            trial.pk, trial.search = None, search
            trial.architecture_name = f"compact-w{8 + 4 * (trial.number % 7)}-d{2 + number % 3}"
            trial.save()


def _add_rollouts(count: int, alerts: int) -> None:
    from django.utils import timezone

    from devices.models import Alert, Delivery, Event, Rollout, Sensor
    from devices.rollouts.deliveries import move
    from nas.registry.models import ModelVersion

    sensors = list(Sensor.objects.all())
    for model in ModelVersion.objects.filter(name__startswith="earlier")[:count]:
        rollout = Rollout.objects.create(model=model, audience="all sensors", state="done")
        Delivery.objects.bulk_create(
            Delivery(rollout=rollout, sensor=sensor, state="done", reported_at=timezone.now())
            for sensor in sensors
        )
        Event.objects.bulk_create(
            Event(who="admin", what="Noted.", rollout=rollout) for _ in "abcde"
        )
    move(rollout.deliveries.all(), Delivery.State.DONE)
    Sensor.objects.update(running_model=model, hardware="Raspberry Pi 3 Model B Plus Rev 1.3")
    Alert.objects.bulk_create(
        Alert(sensor=sensors[number % len(sensors)], message="Loud.") for number in range(alerts)
    )
