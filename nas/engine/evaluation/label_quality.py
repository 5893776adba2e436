"""A quick classifier's view of a dataset: which labels it doubts, and which clips are alike."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.manifold import TSNE
from sklearn.preprocessing import StandardScaler

from sensors_agent.frontend import Floats

# Firm enough that a few wrong labels cannot be learnt. Chosen on the ESC-50 classes outside ESC-10.
PENALTY = 20


def predict_out_of_fold(
    features: Floats, targets: Floats, folds: np.ndarray, multi_label: bool
) -> Floats:
    """Each clip's scores, from a model fitted to the other folds."""
    inputs, scores = _standardise_features(features), np.zeros_like(targets)
    for fold in np.unique(folds):
        held, rest = folds == fold, folds != fold
        if not multi_label:
            scores[held] = _fit_and_predict(
                inputs[rest], targets[rest].argmax(axis=1), inputs[held], scores.shape[1]
            )
            continue
        for column, target in enumerate(targets.T):
            known = rest & ~np.isnan(target)
            scores[held, column] = _fit_and_predict(
                inputs[known], target[known].astype(int), inputs[held], 2
            )[:, 1]
    return scores


def compute_label_confidence(scores: Floats, targets: Floats, multi_label: bool) -> Floats:
    """How likely each clip's label seems, or the least likely of its answers."""
    if not multi_label:
        return np.asarray((scores * targets).sum(axis=1))
    return np.asarray(np.nan_to_num(1 - np.abs(targets - scores), nan=1).min(axis=1))


def project_tsne(features: Floats) -> np.ndarray:
    """Labels play no part, so a clip among another class's sounds like them."""
    perplexity = min(30, max(1, (len(features) - 1) / 3))
    layout = TSNE(perplexity=perplexity, max_iter=500, init="random", random_state=0)
    return np.asarray(layout.fit_transform(_standardise_features(features)))


def _standardise_features(features: Floats) -> Floats:
    return np.asarray(StandardScaler().fit_transform(features).clip(-6, 6))


def _fit_and_predict(
    inputs: Floats, labels: np.ndarray, query_inputs: Floats, classes: int
) -> np.ndarray:
    scores, seen = np.zeros((len(query_inputs), classes)), np.unique(labels)
    if len(seen) < 2:
        scores[:, seen] = 1
        return scores
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = LogisticRegression(alpha=PENALTY, tol=1e-3).fit(inputs, labels)
    scores[:, seen] = model.predict_proba(query_inputs)
    return scores
