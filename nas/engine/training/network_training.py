"""The steps of an experiment that need torch: initialising, training and exporting a network."""

import io

import numpy as np
import torch
from torch import Tensor

from nas.engine.architectures.layers import Architecture
from nas.engine.data.corpus import Corpus
from nas.engine.data.folds import Split
from nas.engine.evaluation.results import Recipe, is_published_recipe
from nas.engine.tflite.head import Head
from nas.engine.training.backbone_store import BackboneStore
from nas.engine.training.batches import Batches
from nas.engine.training.checkpoints import load_backbone_network
from nas.engine.training.export import export_tflite
from nas.engine.training.loop import OnPoint, train_network
from nas.engine.training.network import FloatModelScorer
from nas.engine.training.teacher import load_teacher

CALIBRATION_WINDOWS = 64


def pretrain_network(
    architecture: Architecture,
    corpus: Corpus,
    recipe: Recipe,
    kept_classes: list[int],
    on_point: OnPoint,
) -> bytes:
    """Return weights for an experiment to start from. The head keeps only `kept_classes`."""
    clips = np.arange(len(corpus.clips))
    split = Split(clips, clips[:0], clips[:0])
    network, _ = train_network(architecture, corpus, split, recipe, on_point)
    weights = network.cpu().state_dict()
    for name in [name for name in weights if name.startswith(f"{len(network) - 1}.")]:
        # With no rows it fits nothing, so is not loaded.
        weights[name] = weights[name][kept_classes]
    content = io.BytesIO()
    torch.save(weights, content)
    return content.getvalue()


def train_and_export(
    architecture: Architecture,
    corpus: Corpus,
    split: Split,
    recipe: Recipe,
    on_point: OnPoint,
    backbone: BackboneStore | None,
    head: Head | None,
    pretrained_weights: bytes | None,
) -> tuple[bytes, int, FloatModelScorer | None]:
    """Return the .tflite file, the step count and, if the file is int8, the float network."""
    weights = None
    if backbone and head:
        weights = _load_backbone_weights(architecture, backbone, head)
    elif pretrained_weights:
        weights = torch.load(io.BytesIO(pretrained_weights), weights_only=True)
    teacher = load_teacher(recipe.teacher, backbone, corpus) if recipe.teacher else None
    network, steps = train_network(architecture, corpus, split, recipe, on_point, weights, teacher)
    batches = Batches(corpus, split.training, architecture.front_end, recipe.seed)
    calibration = batches.draw_plain(CALIBRATION_WINDOWS)[0]
    is_published = is_published_recipe(recipe.name, architecture.name)
    tflite = export_tflite(architecture, network, calibration, scale_logits=not is_published)
    is_quantised = architecture.number_type == "int8"
    return tflite, steps, FloatModelScorer(architecture, network) if is_quantised else None


def _load_backbone_weights(
    architecture: Architecture, backbone: BackboneStore, head: Head
) -> dict[str, Tensor]:
    network = load_backbone_network(architecture, backbone.weights_path)
    state = {"0.weight": torch.tensor(head.weight), "0.bias": torch.tensor(head.bias)}
    network[-1].load_state_dict(state)
    return network.state_dict()
