"""Makes a model version from the backbone's own AudioSet classes, with no dataset."""

import difflib
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
from django.db import transaction

from nas.datasets.class_lists import URBAN
from nas.datasets.pretrained import fetch_audioset_classes, fetch_backbone
from nas.engine.architectures.backbone import DEFAULT_BACKBONE
from nas.engine.evaluation import calibration
from nas.engine.evaluation.scoring import build_noise_gate
from nas.engine.hardware import costs, targets
from nas.engine.tflite import profiling
from nas.engine.tflite.parser import TFLiteGraph
from nas.engine.tflite.runner import ThreadSafeClassifier
from nas.engine.training.starter import export_starter_model
from nas.registry.models import STARTER_RECIPE, ModelVersion, StarterJob
from nas.registry.publishing import next_name, sign_bundle
from nas.support.downloads import OnProgress
from nas.support.jobs import State
from nas.support.names import checked_name, choose, key
from sensors_agent import selftest
from sensors_agent.errors import InputError

DEFAULT_NAME = "starter"
STARTER_TARGETS = (targets.DEFAULT_TARGET, "esp32-s3-psram")
# Written by benchmarks/starter.py. A class that it omits gets the minimum threshold.
THRESHOLDS_PATH = Path(__file__).with_name("starter_thresholds.json")
# Each urban class takes the highest score of these AudioSet classes.
URBAN_AUDIOSET_CLASSES = {
    "vehicle": ("Vehicle", "Motor vehicle (road)", "Car", "Truck", "Bus", "Engine"),
    "honking": ("Vehicle horn, car horn, honking", "Air horn, truck horn", "Toot"),
    "aircraft": ("Aircraft", "Fixed-wing aircraft, airplane", "Helicopter", "Jet engine"),
    "siren": ("Siren", "Emergency vehicle", "Civil defense siren"),
    "human": ("Speech", "Shout", "Laughter", "Children playing", "Crowd", "Chatter"),
    "bark": ("Dog", "Bark", "Bow-wow"),
    "bird song": ("Bird", "Bird vocalization, bird call, bird song", "Chirp, tweet"),
    "church bell": ("Church bell", "Change ringing (campanology)"),
    "music": ("Music",),
    "wind": ("Wind", "Wind noise (microphone)"),
    "rain": ("Rain", "Raindrop", "Rain on surface"),
}


def create_starter_job(
    classes: Sequence[str] = (), name: str = "", target: str = targets.DEFAULT_TARGET
) -> StarterJob:
    """Validate the request and queue it. With no `classes`, the model has the urban ones."""
    choose(dict.fromkeys(STARTER_TARGETS), target, "starter model target")
    return StarterJob.objects.create(
        name=checked_name(name or DEFAULT_NAME, "model"),
        classes=list(dict.fromkeys(_resolve_class_names(classes))) if classes else [],
        target=target,
    )


def run_starter_job(pk: int, on_progress: OnProgress = lambda title, share: None) -> None:
    StarterJob.run_if_unclaimed(pk, lambda job: _build_starter_model(job, on_progress))


def _resolve_class_names(typed_names: Sequence[str]) -> list[str]:
    """Return AudioSet's spelling of each name. A unique synonym, such as `car horn`, is enough."""
    known = fetch_audioset_classes()
    resolved = []
    for typed in typed_names:
        matches = [name for name in known if key(name) == key(typed)] or [
            name for name in known if key(typed) in map(key, name.split(", "))
        ]
        if len(matches) != 1:
            similar = matches or [name for name in known if key(typed) in key(name)][:5]
            similar = similar or difflib.get_close_matches(typed.capitalize(), known, 5)
            advice = f" Similar classes: {'; '.join(similar)}." if similar else ""
            raise InputError(f"{typed!r} does not name one AudioSet class.{advice}")
        resolved.append(matches[0])
    return resolved


def _build_starter_model(job: StarterJob, on_progress: OnProgress) -> None:
    def report_progress(title: str, share: float) -> None:
        job.record(activity=title, progress=share)
        on_progress(title, share)

    store = fetch_backbone(DEFAULT_BACKBONE, lambda title, share: report_progress(title, share / 2))
    known = fetch_audioset_classes()
    groups = {name: (name,) for name in job.classes} or URBAN_AUDIOSET_CLASSES
    report_progress("Exporting the model", 0.5)
    target = targets.BUILT_IN[job.target]
    architecture, tflite = export_starter_model(
        store,
        [[known.index(name) for name in names] for names in groups.values()],
        int8=target.processor == "esp32-s3",
    )
    if len(tflite) > target.flash_bytes:
        raise InputError(
            f"A model of {len(groups)} classes does not fit {target.name}. Pick fewer."
        )
    classifier = ThreadSafeClassifier(tflite, architecture.front_end)
    defaults = msgspec.json.decode(THRESHOLDS_PATH.read_bytes(), type=dict[str, float])
    minimum = calibration.get_minimum_threshold(len(groups), multi_label=True)
    thresholds = calibration.clamp_thresholds(
        np.array([defaults.get(name, minimum) for name in groups]), TFLiteGraph(tflite).score_range
    )
    gate, self_test = build_noise_gate(classifier), selftest.record(classifier.get_classifier())
    latency_ms = profiling.measure_latency_ms(classifier.get_classifier())
    measured_costs = profiling.measure_costs(tflite, costs.estimate_costs(architecture))
    with transaction.atomic():
        version = ModelVersion(
            name=next_name(job.name),
            number_type=architecture.number_type,
            architecture_data=msgspec.to_builtins(architecture),
            costs_data=msgspec.to_builtins(measured_costs),
            recipe={
                "name": STARTER_RECIPE,
                "backbone": store.name,
                "audioset_classes": groups,
                "class_list": None if job.classes else msgspec.to_builtins(URBAN),
            },
        )
        sign_bundle(
            version,
            tflite,
            latency_ms,
            labels=list(groups),
            thresholds=thresholds,
            gate=gate,
            multi_label=True,
            self_test=self_test,
        )
        job.record(state=State.DONE, progress=1, result=version)
