"""What differs between recipes: the examples, the optimisers and their schedule."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import nn

from nas.engine.architectures.layers import Architecture, MeanPlusMax
from nas.engine.data.corpus import Corpus
from nas.engine.data.folds import Split
from nas.engine.evaluation.results import DEFAULT_RECIPE, PAPER_RECIPE, Recipe, is_published_recipe
from nas.engine.training.batches import Batches
from nas.engine.training.muon import Muon
from nas.engine.training.paper_batches import PaperBatches
from sensors_agent.frontend import Floats, KaldiMel, LogMel, Waveform

# Muon's rate, AdamW's rate and the weight decay, for networks with and without batch norm.
NORMED, UNNORMED = (0.025, 0.006, 0.16), (0.02, 0.003, 0.1)
WARM_UP = 0.1
FINE_TUNING_RATE, FINE_TUNING_BATCH = 1e-4, 32
LOG_MEL_BATCH, WAVEFORM_BATCH, PAPER_BATCH = 48, 16, 64
MANY_CLIPS = 500  # from here a compact network gains from twice the batch, at √2 times the rates
FULL_DECAY_STEPS = 4000  # a longer run gets as much weight decay in all, and so less at each step
# A network that pools over time learns more in a second from many brief crops than from a few whole
# windows. It gets longer ones at the end.
CROP_SECONDS, MULTI_LABEL_CROP_SECONDS, FINAL_CROP_SECONDS = 0.8, 1.6, 2.5
BRIEF_UNTIL = 0.9


@dataclass(frozen=True)
class TrainingSetup:
    batch: Callable[[float], tuple[Floats, Floats]]  # inputs and targets, at this progress
    batch_size: int
    optimisers: list[torch.optim.Optimizer]
    schedule: Callable[[float], float]  # from progress to a share of each optimiser's full rate
    unaugmented: Callable[[], Floats] | None = None  # for batch norm's final statistics
    full_decay_steps: float = math.inf
    batches: Batches | None = None  # distillation reads the origins of its crops

    def adjust(self, progress: float, steps_done: int) -> None:
        """A run that follows the clock learns its number of steps as it goes."""
        decay_share = min(1, self.full_decay_steps * progress / steps_done) if steps_done else 1
        for optimiser in self.optimisers:
            group, full = optimiser.param_groups[0], optimiser.defaults
            group["lr"] = full["lr"] * self.schedule(progress)
            group["weight_decay"] = full["weight_decay"] * decay_share


def build_training_setup(
    recipe: Recipe,
    network: nn.Module,
    architecture: Architecture,
    corpus: Corpus,
    split: Split,
) -> TrainingSetup:
    front_end = architecture.front_end
    if recipe.name == PAPER_RECIPE:
        sgd = torch.optim.SGD(
            network.parameters(), lr=0.1, momentum=0.9, weight_decay=5e-4, nesterov=True
        )
        mixes = PaperBatches(corpus, split.training, front_end, recipe.seed)
        return TrainingSetup(
            lambda _: mixes.draw_augmented(PAPER_BATCH), PAPER_BATCH, [sgd], get_paper_rate_factor
        )

    is_default = recipe.name == DEFAULT_RECIPE
    background = split.background.training if split.background else None
    batches = Batches(
        corpus,
        split.training,
        front_end,
        recipe.seed,
        is_default,
        background,
        generated_negatives=not is_published_recipe(recipe.name, architecture.name),
        has_other=architecture.has_other,
    )
    if architecture.backbone:
        return _build_fine_tuning_setup(network, architecture, batches)
    is_compact = MeanPlusMax() in architecture.layers
    scale = 2 if is_compact and len(split.training) >= MANY_CLIPS else 1
    size = WAVEFORM_BATCH if isinstance(front_end, Waveform) else LOG_MEL_BATCH * scale

    def batch(progress: float) -> tuple[Floats, Floats]:
        if isinstance(front_end, LogMel) and is_compact:
            seconds = MULTI_LABEL_CROP_SECONDS if corpus.multi_label else CROP_SECONDS
            seconds = seconds if progress < BRIEF_UNTIL else FINAL_CROP_SECONDS
            frames = round(seconds * front_end.sample_rate / front_end.hop)
            batches.set_crop_length(min(front_end.frames, frames))
        return batches.draw_augmented(size)

    settles = is_default and isinstance(front_end, LogMel)
    unaugmented = (lambda: batches.draw_plain_with_negatives(size)) if settles else None
    optimisers = _build_optimisers(network, math.sqrt(scale))
    return TrainingSetup(
        batch, size, optimisers, _get_one_cycle_factor, unaugmented, FULL_DECAY_STEPS, batches
    )


def _build_fine_tuning_setup(
    network: nn.Module, architecture: Architecture, batches: Batches
) -> TrainingSetup:
    front_end = architecture.front_end
    assert isinstance(front_end, KaldiMel)
    crop_frames = round(FINAL_CROP_SECONDS * front_end.sample_rate / front_end.hop)
    batches.set_crop_length(min(front_end.frames, crop_frames))
    weights = [weight for weight in network.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(weights, FINE_TUNING_RATE, weight_decay=0, fused=True)
    return TrainingSetup(
        lambda _: batches.draw_augmented(FINE_TUNING_BATCH),
        FINE_TUNING_BATCH,
        [optimiser],
        _get_one_cycle_factor,
    )


def _build_optimisers(network: nn.Module, boost: float) -> list[torch.optim.Optimizer]:
    """Muon for convolutions that mix channels, AdamW for the rest."""
    mixing: list[nn.Parameter] = []
    others: list[nn.Parameter] = []
    for weight in network.parameters():
        (mixing if weight.ndim == 4 and weight.shape[1] > 1 else others).append(weight)
    is_normed = any(isinstance(module, nn.BatchNorm2d) for module in network.modules())
    muon_rate, adam_rate, decay = NORMED if is_normed else UNNORMED
    adam = torch.optim.AdamW(others, adam_rate * boost, weight_decay=decay, fused=True)
    return [Muon(mixing, muon_rate * boost, decay), adam] if mixing else [adam]


def get_paper_rate_factor(progress: float) -> float:
    """A tenth for the first 10 of 2,000 epochs, then divided by 10 at 30, 60 and 90%."""
    return 0.1 if progress < 10 / 2000 else 0.1 ** sum(progress >= drop for drop in (0.3, 0.6, 0.9))


def _get_one_cycle_factor(progress: float) -> float:
    return min(0.1 + 0.9 * progress / WARM_UP, (1 - progress) / (1 - WARM_UP))
