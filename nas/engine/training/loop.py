"""The training loop. Unless it is given epochs, its schedule follows the clock and ends on time."""

import math
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn

from nas.engine.architectures.graph import list_operators
from nas.engine.architectures.layers import Architecture
from nas.engine.data.corpus import Corpus
from nas.engine.data.folds import Split
from nas.engine.evaluation import metrics
from nas.engine.evaluation.results import CurvePoint, Recipe
from nas.engine.training.batches import Batches
from nas.engine.training.distillation import Distiller
from nas.engine.training.heap import retain_freed_memory
from nas.engine.training.network import Network, convert_to_scores, select_device
from nas.engine.training.recipes import build_training_setup
from nas.engine.training.teacher import Teacher
from sensors_agent.errors import InputError
from sensors_agent.frontend import LogMel

MIN_CURVE_POINTS, MAX_CURVE_POINTS = 20, 200
CURVE_SECONDS = 10  # a long run gets more points, so that it is seen to move
SETTLING_BATCHES = 10

OnPoint = Callable[[CurvePoint], None]


@retain_freed_memory()
def train_network(
    architecture: Architecture,
    corpus: Corpus,
    split: Split,
    recipe: Recipe,
    on_point: OnPoint = lambda point: None,
    pretrained: dict[str, Tensor] | None = None,
    teacher: Teacher | None = None,
) -> tuple[Network, int]:
    """Returns the final weights and the number of steps. Validation clips only draw the curve."""
    torch.manual_seed(recipe.seed)
    device = select_device()
    network = Network(architecture)
    # Layers that are sized by the number of classes start afresh when that differs.
    shapes = {name: value.shape for name, value in network.state_dict().items()}
    usable = {
        name: value for name, value in (pretrained or {}).items() if value.shape == shapes[name]
    }
    network.load_state_dict(usable, strict=False)
    for module in list(network)[: architecture.frozen_layer_count]:
        module.requires_grad_(False)
    distiller = teacher and Distiller(teacher, architecture, network, split.training)
    trained_modules = nn.ModuleList([network, distiller] if distiller else [network]).to(device)
    setup = build_training_setup(recipe, trained_modules, architecture, corpus, split)
    validate = _build_validator(architecture, corpus, split, device)
    norms = [module for module in network.modules() if isinstance(module, nn.BatchNorm2d)]
    precision = torch.autocast(
        device.type, torch.bfloat16, _should_use_bfloat16(architecture, device)
    )
    steps = (recipe.epochs or 0) * math.ceil(len(split.training) / setup.batch_size)

    started, step, progress = time.monotonic(), 0, 0.0
    last = CurvePoint(0, 0, 0, 0, None)
    losses = []
    while progress < 1:
        corpus.checkpoint()
        setup.adjust(progress, step)
        step += 1
        for norm in norms:  # a plain mean at first, or a short run keeps the initial statistics
            norm.momentum = max(0.1, 1 / step)
        batch = setup.batch(progress)
        inputs, targets = (torch.from_numpy(array).to(device) for array in batch)
        with precision:
            logits = network(inputs)
        loss = compute_loss(logits, targets, architecture.multi_label)
        losses.append(loss.detach())
        if distiller and setup.batches:
            loss = loss + distiller.compute_loss(setup.batches.origins)
        trained_modules.zero_grad()
        loss.backward()
        for optimiser in setup.optimisers:
            optimiser.step()

        elapsed = time.monotonic() - started
        progress = min(1, step / steps if steps else elapsed / recipe.seconds)
        points = MAX_CURVE_POINTS if elapsed - last.seconds > CURVE_SECONDS else MIN_CURVE_POINTS
        if int(progress * points) > int(last.progress * points):
            mean_loss = torch.stack(losses).mean().item()
            losses.clear()
            if not math.isfinite(mean_loss):
                raise InputError(f"Training diverged by step {step}. Try another seed.")
            with precision:
                score, validation_map = validate(network)
            last = CurvePoint(progress, step, elapsed, mean_loss, score, validation_map)
            on_point(last)
    if distiller:
        distiller.remove_hooks()
    if norms and setup.unaugmented:
        # Masks and noise shift the statistics away from those of real windows.
        batches = (setup.unaugmented() for _ in range(SETTLING_BATCHES))
        torch.optim.swa_utils.update_bn(map(torch.from_numpy, batches), network, device)
    return network, step


def compute_loss(logits: Tensor, targets: Tensor, multi_label: bool) -> Tensor:
    if not multi_label:
        return nn.functional.kl_div(logits.log_softmax(dim=1), targets, reduction="batchmean")
    known = ~targets.isnan()
    total = nn.functional.binary_cross_entropy_with_logits(
        logits, targets.nan_to_num(), weight=known.float(), reduction="sum"
    )
    return total / known.sum().clamp(min=1)


def _build_validator(
    architecture: Architecture, corpus: Corpus, split: Split, device: torch.device
) -> Callable[[Network], tuple[float, float] | tuple[None, None]]:
    """Return a function from a network to its validation score and mean average precision."""
    if not len(split.validation):
        return lambda network: (None, None)
    window_count = (
        128 if isinstance(architecture.front_end, LogMel) else 32
    )  # keeps the curve cheap
    held_out = Batches(corpus, split.validation, architecture.front_end, seed=0)
    inputs, targets = held_out.draw_plain(min(window_count, len(split.validation)))

    @torch.no_grad()
    def validate(network: Network) -> tuple[float, float]:
        network.eval()
        parts = [network(part.to(device)) for part in torch.from_numpy(inputs).split(16)]
        network.train()
        multi_label = architecture.multi_label
        scores = convert_to_scores(torch.cat(parts).cpu(), multi_label)[:, : architecture.classes]
        thresholds = metrics.choose_f1_thresholds(scores, targets) if multi_label else None
        score = metrics.evaluate_scores(scores, targets, thresholds).score
        return score, metrics.compute_average_precision(scores, targets)

    return validate


def _should_use_bfloat16(architecture: Architecture, device: torch.device) -> bool:
    """It pays where the hardware has it, except in depthwise layers, which it slows."""
    if any(operator.kind == "depthwise" for operator in list_operators(architecture)):
        return False
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()
