"""A model version as files to take away."""

import re
from collections.abc import Callable
from typing import NamedTuple

import msgspec
from django.template.loader import render_to_string

from nas.datasets import pretrained
from nas.datasets.catalogue import credits_for
from nas.engine.hardware.timing import PROCESSORS
from nas.registry.device_times import DeviceTimes
from nas.registry.models import ModelVersion
from nas.support.jobs import State
from sensors_agent.frontend import window_seconds


def c_array(version: ModelVersion) -> bytes:
    """A header for C11 or C++, aligned as TFLite Micro needs it."""
    content, manifest = version.read_tflite(), version.manifest
    name = "model_" + version.name.replace("-", "_")
    rows = (content[start : start + 16] for start in range(0, len(content), 16))
    lines = [
        f"// {version.name}, from ESC-NAS. Its arena is about {manifest.arena_bytes} bytes.",
        f"// Its input: {_front_end(version)}",
        "#pragma once",
        "#include <stdalign.h>",
        "",
        f"static const char *const {name}_labels[] = {{",
        *(f'  "{_c_text(label)}",' for label in manifest.labels),
        "};",
        f"static const float {name}_thresholds[] = {{",
        *(f"  {threshold:.6f}f," for threshold in manifest.thresholds),
        "};",
        f"static const unsigned int {name}_len = {len(content)};",
        f"alignas(16) static const unsigned char {name}[] = {{",
        *(f"  0x{row.hex(' ').replace(' ', ', 0x')}," for row in rows),
        "};",
    ]
    return ("\n".join(lines) + "\n").encode()


def card(version: ModelVersion) -> bytes:
    """In Markdown."""
    version.check_exists()
    sources = [*filter(None, [version.snapshot]), *version.also_learnt_from.all()]
    context = {
        "version": version,
        "front_end": _front_end(version),
        "window_seconds": window_seconds(version.manifest.front_end),
        "times": device_times(version),
        "credits": credits_for({layout for source in sources for layout in source.layouts}),
        "backbone_credit": pretrained.CREDIT,
        "assessments": version.assessments.filter(state=State.DONE),
    }
    return re.sub(r"\n{3,}", "\n\n", render_to_string("models/card.md", context)).encode()


def device_times(version: ModelVersion) -> dict[str, object]:
    times = DeviceTimes().everywhere(version.architecture)
    return {PROCESSORS.get(device, device): time for device, time in times.items()}


def _front_end(version: ModelVersion) -> str:
    return msgspec.json.encode(version.manifest.front_end).decode()


def _c_text(text: str) -> str:
    """Octal escapes, since they end after three digits. A question mark could begin a trigraph."""
    return "".join(
        chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?' else f"\\{byte:03o}"
        for byte in text.encode()
    )


class Download(NamedTuple):
    suffix: str
    make: Callable[[ModelVersion], bytes]


DOWNLOADS = {
    "tflite": Download(".tflite", ModelVersion.read_tflite),
    "bundle": Download(".bundle", ModelVersion.read_bundle),
    "header": Download(".h", c_array),
    "card": Download(".md", card),
}
