"""Turning a trained or imported file into a model version with a signed bundle."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from django.core.files.base import ContentFile
from django.db import transaction
from django.utils.text import slugify

from nas.datasets.class_lists import ClassList
from nas.datasets.colours import reserve_colours
from nas.datasets.models import Snapshot
from nas.datasets.pretrained import WEIGHTS
from nas.engine.architectures.layers import Architecture
from nas.engine.evaluation import detection, metrics
from nas.engine.evaluation.results import CONDITIONS, FoldTestResult, Recipe, TrainingResult
from nas.registry.models import ModelVersion
from nas.registry.signing import signing_key
from nas.support.rows import take_turn
from sensors_agent import bundle, selftest
from sensors_agent.classifier import Classifier
from sensors_agent.manifest import Manifest


@dataclass(frozen=True)
class Origin:
    """What a model was made from."""

    snapshot: Snapshot
    labels: list[str]
    architecture: Architecture
    recipe: Recipe
    test_fold: int | None
    pretraining: Sequence[Snapshot] = ()
    class_list: ClassList | None = None
    background: Snapshot | None = None
    backbone_error: str = ""  # why the default backbone was not used


@transaction.atomic
def publish(
    origin: Origin, outcome: TrainingResult, tests: dict[int, FoldTestResult]
) -> ModelVersion:
    snapshot, architecture = origin.snapshot, origin.architecture
    results = [test.detection for test in tests.values() if test.detection]
    teacher = origin.recipe.teacher
    version = ModelVersion(
        name=next_name(snapshot.name),
        synthetic=snapshot.is_synthetic,
        snapshot=snapshot,
        number_type=architecture.number_type,
        architecture_data=msgspec.to_builtins(architecture),
        recipe={
            **msgspec.to_builtins(origin.recipe),
            "steps": outcome.steps,
            "backbone": architecture.backbone or (teacher if teacher in WEIGHTS else ""),
            "backbone_error": origin.backbone_error,
            "pretraining": [source.summary for source in origin.pretraining],
            "class_list": msgspec.to_builtins(origin.class_list),
            "background": origin.background and origin.background.summary,
        },
        test_fold=origin.test_fold,
        detection_data=msgspec.to_builtins(detection.pool_results(results) if results else None),
        costs_data=msgspec.to_builtins(outcome.costs),
    )
    store_test_results(version, tests)
    sign_bundle(
        version,
        outcome.tflite,
        outcome.latency_ms,
        labels=origin.labels,
        thresholds=outcome.thresholds,
        gate=outcome.gate,
        multi_label=architecture.multi_label,
        self_test=selftest.record(Classifier(outcome.tflite, architecture.front_end)),
    )
    version.also_learnt_from.set(filter(None, [*origin.pretraining, origin.background]))
    return version


def store_test_results(version: ModelVersion, tests: dict[int, FoldTestResult]) -> None:
    """Set the fields of `version` that hold its scores on these test folds."""
    evaluations = [test.evaluation for test in tests.values()]
    in_float = [test.float_evaluation for test in tests.values() if test.float_evaluation]
    version.score = metrics.score_over_folds(evaluations)
    version.float_score = metrics.score_over_folds(in_float) if in_float else None
    version.fold_results = [
        {
            "fold": fold,
            "clips": test.evaluation.clips,
            "score": test.evaluation.score,
            "float_score": test.float_evaluation and test.float_evaluation.score,
        }
        for fold, test in sorted(tests.items())
    ]
    version.evaluation_data = msgspec.to_builtins(metrics.pool_evaluations(evaluations))
    version.mistakes_data = msgspec.to_builtins(
        [m for test in tests.values() for m in test.mistakes]
    )
    version.robustness = {
        name: metrics.score_over_folds([test.conditions[name] for test in tests.values()])
        for name in CONDITIONS
    }


@transaction.atomic
def sign_bundle(
    version: ModelVersion, tflite: bytes, latency_ms: tuple[float, float], **stated: Any
) -> None:
    """Save it with its bundle. `stated` is the rest of the manifest."""
    version.latency_p50_ms, version.latency_p95_ms = latency_ms
    version.manifest_data = {}  # it needs the row's id
    version.save()
    manifest = Manifest(
        model=version.pk,
        name=version.name,
        front_end=version.architecture.front_end,
        arena_bytes=version.costs.arena_bytes,
        **stated,
    )
    reserve_colours(manifest.labels)
    version.manifest_data = msgspec.to_builtins(manifest)
    content = bundle.pack(bundle.Bundle(manifest, tflite), signing_key())
    version.bundle.save(f"{version.name}.bundle", ContentFile(content))


def next_name(family: str) -> str:
    prefix = f"{slugify(family)[:80] or 'model'}-v"
    take_turn("naming a model")
    taken = ModelVersion.objects.filter(name__startswith=prefix).values_list("name", flat=True)
    numbers = [name.removeprefix(prefix) for name in taken]
    return f"{prefix}{max((int(text) for text in numbers if text.isdecimal()), default=0) + 1}"
