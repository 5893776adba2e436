"""Fits a linear head to embeddings, by one-versus-rest logistic regression with an L2 penalty."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from nas.engine.tflite.head import Head
from sensors_agent.frontend import Floats

L2_PENALTY = 0.005
MAX_ITERATIONS = 40
# Added to each standard deviation, as a share of their mean. A channel that is nearly constant in
# training would otherwise get a huge weight, and decide the score of unfamiliar sound.
DEVIATION_FLOOR = 0.25
# The strongest directions are shrunk before optimising, which L-BFGS needs to converge quickly.
PRECONDITIONED_DIRECTIONS = 48


@dataclass(frozen=True)
class Examples:
    """Each array has a row for each window."""

    embeddings: Floats
    targets: Floats  # (windows, classes); NaN where a multi-label class is unknown
    weights: Floats

    def select_rows(self, rows: np.ndarray) -> Examples:
        return Examples(self.embeddings[rows], self.targets[rows], self.weights[rows])

    def scale_weights(self, total: float) -> Examples:
        factor = np.float32(total / max(float(self.weights.sum()), 1e-9))
        return Examples(self.embeddings, self.targets, self.weights * factor)


def join_examples(parts: Sequence[Examples]) -> Examples:
    return Examples(
        np.concatenate([part.embeddings for part in parts]),
        np.concatenate([part.targets for part in parts]),
        np.concatenate([part.weights for part in parts]),
    )


def fit_head(examples: Examples, multi_label: bool) -> Head:
    """Return the head that minimises weighted binary cross-entropy on standardised embeddings.

    Each class must explain a window by itself, which rejects more unfamiliar sounds than a softmax
    loss does. A single-label head gets a last unit of 0, for a window that no class explains.
    """
    weights = examples.scale_weights(1).weights
    mean = weights @ examples.embeddings
    inputs = examples.embeddings - mean
    deviation = np.sqrt(weights @ np.square(inputs))
    deviation += np.float32(DEVIATION_FLOOR * deviation.mean() + 1e-12)
    inputs /= deviation
    directions, shrinkage = _find_strong_directions(inputs, weights)
    is_known, targets = ~np.isnan(examples.targets), np.nan_to_num(examples.targets)
    row_weights = weights[:, None] * is_known
    feature_count, unit_count = inputs.shape[1], targets.shape[1]

    def precondition(matrix: Floats) -> Floats:
        return matrix - directions @ (shrinkage[:, None] * (directions.T @ matrix))

    def unpack_parameters(parameters: np.ndarray) -> tuple[Floats, Floats]:
        matrix = parameters.astype(np.float32).reshape(feature_count + 1, unit_count)
        return precondition(matrix[:-1]), matrix[-1]

    def compute_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        weight, bias = unpack_parameters(parameters)
        logits = inputs @ weight + bias
        losses = np.logaddexp(0, logits) - targets * logits
        errors = (expit(logits.clip(min=-30)) - targets) * row_weights
        loss = (losses * row_weights).sum(dtype=float) + L2_PENALTY * np.vdot(weight, weight)
        gradient = precondition((errors.T @ inputs).T + 2 * L2_PENALTY * weight)
        return loss, np.vstack([gradient, errors.sum(axis=0)]).ravel().astype(float)

    initial = np.zeros((feature_count + 1) * unit_count)
    options = {"maxiter": MAX_ITERATIONS, "maxcor": 5, "ftol": 1e-4}
    weight, bias = unpack_parameters(
        minimize(compute_loss, initial, jac=True, method="L-BFGS-B", options=options).x
    )
    weight = (weight / deviation[:, None]).T.astype(np.float32)
    extra_units = (0, 0 if multi_label else 1)
    bias = np.pad(bias - weight @ mean, extra_units)
    return Head(np.pad(weight, [extra_units, (0, 0)]), bias, multi_label)


def _find_strong_directions(inputs: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the leading principal directions, and the share to remove from each."""
    random = np.random.default_rng(0)
    basis = random.standard_normal((inputs.shape[1], PRECONDITIONED_DIRECTIONS), np.float32)
    for _ in range(2):
        basis = np.linalg.qr(inputs.T @ (weights[:, None] * (inputs @ basis)))[0]
    projected = inputs @ basis
    variances, rotation = np.linalg.eigh(projected.T @ (weights[:, None] * projected))
    return basis @ rotation, 1 - variances.clip(min=1) ** -0.5
