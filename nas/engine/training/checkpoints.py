"""Loads an EfficientAT checkpoint into a backbone's torch module."""

import pickle
import re
from pathlib import Path

import torch
from torch import Tensor, nn

from nas.engine.architectures.layers import Architecture
from nas.engine.training.network import Network
from sensors_agent.errors import InputError

BATCH_NORM_EPSILON = 1e-3


def load_backbone_network(architecture: Architecture, weights_path: Path) -> Network:
    """Return the network with every layer but the head taken from `weights_path`."""
    network = Network(architecture)
    modules = [m for m in network.modules() if isinstance(m, nn.Conv2d | nn.Linear)][:-1]
    layers = read_checkpoint_layers(weights_path)[: len(modules)]
    if [module.weight.shape for module in modules] != [weight.shape for weight, _ in layers]:
        raise InputError(f"{weights_path} does not have the layers of {architecture.backbone}.")
    for module, (weight, bias) in zip(modules, layers, strict=True):
        module.load_state_dict({"weight": weight, "bias": bias})
    return network


def read_checkpoint_layers(weights_path: Path) -> list[tuple[Tensor, Tensor]]:
    """Return each layer's weight and bias in execution order, with batch norm folded in."""
    try:
        state = torch.load(weights_path, map_location="cpu", weights_only=True)
        keys = [key for key, value in state.items() if value.ndim > 1]
        keys.sort(key=lambda key: ("classifier" in key, list(map(int, re.findall(r"\d+", key)))))
        return [_read_layer(state, key.removesuffix(".weight")) for key in keys]
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, AttributeError) as error:
        raise InputError(f"{weights_path} is not an EfficientAT checkpoint.") from error


def _read_layer(state: dict[str, Tensor], prefix: str) -> tuple[Tensor, Tensor]:
    weight = state[f"{prefix}.weight"]
    if weight.ndim == 2:
        return weight, state[f"{prefix}.bias"]
    norm = f"{prefix.removesuffix('.0')}.1"
    scale = state[f"{norm}.weight"] / (state[f"{norm}.running_var"] + BATCH_NORM_EPSILON).sqrt()
    bias = state[f"{norm}.bias"] - scale * state[f"{norm}.running_mean"]
    # The checkpoint's maps are (frequency, time), and ours are (time, frequency).
    return (weight * scale[:, None, None, None]).transpose(2, 3), bias
