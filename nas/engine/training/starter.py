"""Exports the backbone with a subset of its own AudioSet outputs."""

from collections.abc import Sequence

import numpy as np
from msgspec import structs

from nas.engine.architectures.backbone import BackboneDesign, build_audioset_architecture
from nas.engine.architectures.layers import Architecture, Dense
from nas.engine.data.scenes import generate_calibration_windows
from nas.engine.tflite.head import Head, append_head
from nas.engine.training.backbone_store import BackboneStore

SAMPLE_WINDOW_COUNT = 16
# The level of a typical unscaled recording, at which the published outputs score faint sounds best.
STARTER_PEAK_POWER = 5.0


def export_starter_model(
    store: BackboneStore, groups: Sequence[Sequence[int]], int8: bool
) -> tuple[Architecture, bytes]:
    """Return a model whose class i scores the maximum of the AudioSet outputs in `groups[i]`."""
    pieces = max(map(len, groups))
    design = BackboneDesign(store.name, int8=int8)
    architecture = build_audioset_architecture(design, Dense(len(groups), pieces=pieces))
    front_end = structs.replace(architecture.front_end, peak_power=STARTER_PEAK_POWER)
    architecture = structs.replace(architecture, front_end=front_end)
    embedder, published = store.load_embedder(architecture), store.load_audioset_head(architecture)
    rows = np.concatenate([np.resize(group, pieces) for group in groups])
    windows = generate_calibration_windows(architecture.front_end, SAMPLE_WINDOW_COUNT)
    embeddings = np.array([embedder.embed_window(window) for window in windows])
    head = Head(published.weight[rows], published.bias[rows], multi_label=True)
    return architecture, append_head(embedder.tflite, architecture, head, embeddings)
