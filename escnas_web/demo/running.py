"""Sets the demo up, picking up wherever it was stopped, and keeps its agents running."""

import contextlib
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator

from django.db import transaction

from devices import sensors
from devices.models import Sensor
from devices.rollouts.starting import Audience, start_rollout
from escnas_web.demo import sounds
from escnas_web.demo.contents import demo_exists, demo_folder, first_training, remove_demo
from nas.datasets.models import Dataset
from nas.datasets.ordering import import_now
from nas.engine.architectures.backbone import NO_BACKBONE
from nas.registry.models import ModelVersion
from nas.searches.starting import create_training, hand_to_workers
from nas.support.jobs import State
from sensors_agent.errors import InputError

DATASET_NAME = "Demo city"
CLIPS_PER_CLASS = 20
TRAINING_SECONDS = 12
# Places in Amsterdam, each with the sounds that its synthetic street mostly plays.
PLACES = {
    "Demo Centraal": (52.3784, 4.8990, ("engine", "horn", "siren")),
    "Demo Dam": (52.3731, 4.8926, ("bells", "horn")),
    "Demo Westerpark": (52.3864, 4.8750, ("birds", "dog")),
    "Demo Jordaan": (52.3752, 4.8790, ("bells", "dog", "rain")),
    "Demo Vondelpark": (52.3580, 4.8686, ("birds", "dog", "rain")),
    "Demo Leidseplein": (52.3641, 4.8829, ("horn", "engine")),
    "Demo De Pijp": (52.3545, 4.8935, ("jackhammer", "engine")),
    "Demo Weesperplein": (52.3613, 4.9080, ("siren", "engine")),
    "Demo Artis": (52.3667, 4.9165, ("birds", "rain")),
    "Demo Oosterpark": (52.3570, 4.9230, ("dog", "birds", "siren")),
    "Demo Java-eiland": (52.3780, 4.9290, ("rain", "jackhammer")),
    "Demo Noord": (52.3868, 4.9080, ("jackhammer", "horn")),
}


def run_demo(server: str, say: Callable[[str], None]) -> None:
    """Returns when the demo has been removed."""
    demo_sensors = Sensor.objects.filter(synthetic=True)
    try:
        if not ModelVersion.objects.filter(synthetic=True).exists() and not first_training():
            say("synthesising street sounds and training a model on them.")
            hand_to_workers(
                create_training(
                    _dataset(), "compact-w16-d2", backbone=NO_BACKBONE, budget=TRAINING_SECONDS
                )
            )
    except InputError as error:
        say(f"not started. {error}")
        return
    with contextlib.ExitStack() as agents:
        for sensor in demo_sensors.all():
            agents.enter_context(_agent(sensor, server))
        while first_training():
            time.sleep(0.25)
        model = ModelVersion.objects.filter(synthetic=True).last()
        if model and (waiting := list(demo_sensors.filter(desired=None))):
            try:
                start_rollout(model, Audience.of(waiting), "the demo")
                say(f"rolled {model} out to {len(waiting)} agents. Open the map.")
            except InputError as error:  # they are pinned, or it was deleted; the agents run on
                say(f"nothing was rolled out. {error}")
        elif demo_exists() and not model:
            say("its training did not finish. See the Searches page.")
        while demo_exists():
            time.sleep(1)
    remove_demo()  # whatever the agents wrote while they were stopping


@transaction.atomic
def add_demo_sensors() -> None:
    if not Sensor.objects.filter(synthetic=True).exists():
        for name, (latitude, longitude, _) in PLACES.items():
            sensors.register(name, latitude, longitude, synthetic=True)


def _dataset() -> Dataset:
    for earlier in Dataset.objects.filter(synthetic=True):
        if earlier.state == State.DONE:
            return earlier
        earlier.discard()
    folder = demo_folder() / "dataset"
    sounds.write_dataset(folder, CLIPS_PER_CLASS)
    dataset = import_now(DATASET_NAME, str(folder), synthetic=True)
    shutil.rmtree(folder, ignore_errors=True)
    if not Sensor.objects.filter(synthetic=True).exists():
        remove_demo()
        raise InputError("It was removed meanwhile.")
    return dataset


@contextlib.contextmanager
def _agent(sensor: Sensor, server: str) -> Iterator[None]:
    state = demo_folder() / f"sensor-{sensor.pk}"
    state.mkdir(parents=True, exist_ok=True)
    street = state / "street.wav"
    sounds.write_street(street, PLACES[sensor.name][2], seed=sensor.pk)
    command = [sys.executable, "-P", "-m", "sensors_agent", "--server", server]
    command += ["--state", str(state), "--source", str(street)]
    # A new code on every start: it also pins the certificate if the server now speaks TLS.
    command += ["--enrol", sensors.issue_code(sensor)]
    with (
        (state / "agent.log").open("wb") as log,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as process,
    ):
        try:
            yield
        finally:
            process.terminate()
