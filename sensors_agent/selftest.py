"""Proof that a sensor computes what the server computed, before a model goes live."""

import numpy as np

from sensors_agent.classifier import Classifier
from sensors_agent.errors import InputError
from sensors_agent.frontend import AnyFrontEnd, Floats, features
from sensors_agent.manifest import Manifest, SelfTest

SIGNAL_SAMPLES = 3000
PROFILE_POINTS = 32
FEATURE_TOLERANCE = 0.01
# int8 kernels round differently from one processor and runtime to the next.
SCORE_TOLERANCE = 0.1


def record(classifier: Classifier) -> SelfTest:
    """A decaying sweep in noise: synthetic, so that no dataset audio reaches a sensor."""
    position = np.linspace(0, 1, SIGNAL_SAMPLES)
    sweep = np.sin(0.2 * np.pi * SIGNAL_SAMPLES * position**2) * np.exp(-3 * position)
    noise = np.random.default_rng(0).uniform(-0.02, 0.02, SIGNAL_SAMPLES)
    audio = np.rint((sweep + noise) * 16000).astype("<i2").tobytes()
    window = window_of(audio, classifier.front_end)
    return SelfTest(
        audio=audio,
        feature_profile=_profile(classifier.front_end, window).round(4).tolist(),
        scores=classifier.score_window(window).tolist(),
    )


def run(classifier: Classifier, manifest: Manifest) -> float:
    """Refuse a model that is wrong here. Returns its milliseconds per window."""
    expected = manifest.self_test
    window = window_of(expected.audio, manifest.front_end)
    profile = _profile(manifest.front_end, window)
    _compare("features", profile, expected.feature_profile, FEATURE_TOLERANCE)
    _compare("scores", classifier.score_window(window), expected.scores, SCORE_TOLERANCE)
    return sorted(classifier.time_windows(window, repeats=5))[2]  # np.median would load numpy.ma


def window_of(audio: bytes, front_end: AnyFrontEnd) -> Floats:
    samples = np.frombuffer(audio, "<i2").astype(np.float32) / np.float32(32768)
    return np.resize(samples, front_end.window_samples)


def _profile(front_end: AnyFrontEnd, window: Floats) -> np.ndarray:
    """Features at evenly spaced places. Scores alone can saturate and hide a wrong front end."""
    values = features(front_end, window).ravel()
    return values[np.arange(PROFILE_POINTS) * (len(values) - 1) // (PROFILE_POINTS - 1)].astype(
        float
    )


def _compare(what: str, found: np.ndarray, expected: list[float], tolerance: float) -> None:
    if len(found) != len(expected):
        raise InputError(f"Self-test failed: {len(found)} {what}, not {len(expected)}.")
    difference = float(np.abs(found - expected).max())
    if not difference <= tolerance:
        raise InputError(
            f"Self-test failed: {what} differ from the server's by {difference:.3f} "
            f"(allowed: {tolerance})."
        )
