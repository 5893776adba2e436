"""Taking in a .tflite file that was made elsewhere."""

from pathlib import PurePath
from typing import Any

import msgspec
from django.core.files import File
from django.db import transaction

from nas.engine.evaluation import calibration, metrics
from nas.engine.tflite import inspection
from nas.registry.label_lists import read_labels
from nas.registry.models import ModelVersion
from nas.registry.publishing import next_name, sign_bundle
from nas.support.names import choose
from sensors_agent.errors import InputError
from sensors_agent.manifest import NoiseGate

MAX_BYTES, MAX_LABEL_BYTES = 60 * 2**20, 2**20  # with its manifest, it must fit a bundle


def import_model(
    tflite: File,
    labels: File,
    name: str = "",
    multi_label: bool = False,
    threshold: float | None = None,
    **input_format: Any,
) -> ModelVersion:
    if (tflite.size or 0) > MAX_BYTES or (labels.size or 0) > MAX_LABEL_BYTES:
        raise InputError(f"A model is at most {MAX_BYTES // 2**20} MiB, and its labels 1 MiB.")
    names = read_labels(labels.read(), PurePath(str(labels.name)).name)
    if threshold is not None and not 0 < threshold < 1:
        raise InputError("The threshold must be between 0 and 1.")
    if len(names) == 1 and not multi_label:
        raise InputError("With one label, a model can only be imported as multi-label.")
    stated, content = inspection.InputFormat(**input_format), tflite.read()
    choose(inspection.INPUTS, stated.input, "input format")
    found = inspection.inspect_model(content, stated, len(names), multi_label)
    usual = (
        metrics.DEFAULT_THRESHOLD
        if multi_label
        else calibration.get_minimum_threshold(len(names), multi_label)
    )
    file = PurePath(str(tflite.name))
    with transaction.atomic():
        version = ModelVersion(
            name=next_name(name or file.stem),
            imported_from=file.name[:255],
            number_type=found.number_type,
            architecture_data=msgspec.to_builtins(found.network),
            costs_data=msgspec.to_builtins(found.costs),
        )
        sign_bundle(
            version,
            content,
            found.latency_ms,
            labels=names,
            thresholds=[threshold or usual] * len(names),
            gate=NoiseGate([0] * len(names)),  # what hiss scores depends on its level, for these
            multi_label=multi_label,
            self_test=found.self_test,
            activation=found.activation,
        )
    return version
