"""Everything a sensor must know about a model besides its weights."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from msgspec import Struct

from sensors_agent.frontend import AnyFrontEnd, Floats

QUIET = "quiet"
UNKNOWN = "unknown"
SCORE_STEPS = 256  # an int8 softmax or sigmoid counts in 256ths

Activation = Literal["", "softmax", "sigmoid"]


def score_bytes(scores: Floats) -> bytes:
    """As scores travel and are stored."""
    return np.rint(scores * SCORE_STEPS).clip(0, 255).astype(np.uint8).tobytes()


class NoiseGate(Struct, frozen=True):
    """Keeps a microphone's own noise from reading as a class. Levels are in dBFS(A)."""

    hiss_scores: list[float]  # for each class, a little over the most that such noise scores
    quiet_db: float = -90.0  # about the self-noise of common MEMS microphones
    faint_db: float = -65.0  # below this, no class means quiet rather than unknown
    hiss_db: float = -80.0  # 40 dB(A) on a −26 dBFS microphone; louder windows always pass

    def passes(self, scores: np.ndarray, levels_db: np.ndarray) -> np.ndarray:
        """For (windows, classes)."""
        level = levels_db[:, None]
        return (level >= self.hiss_db) | ((level >= self.quiet_db) & (scores > self.hiss_scores))


class SelfTest(Struct, frozen=True):
    audio: bytes  # little-endian int16, repeated to fill a window
    feature_profile: list[float]
    scores: list[float]


class Manifest(Struct, frozen=True):
    model: int
    name: str
    labels: list[str]
    thresholds: list[float]
    front_end: AnyFrontEnd
    arena_bytes: int
    self_test: SelfTest
    gate: NoiseGate
    multi_label: bool = False
    activation: Activation = ""  # for an imported model that gives logits

    @property
    def answers(self) -> list[str]:
        return [*self.labels, QUIET, UNKNOWN]

    def answered(self, scores: np.ndarray, levels_db: np.ndarray) -> np.ndarray:
        """Which of `answers` each window gets: the classes at or above their thresholds, or else
        quiet or unknown. Never more than one, unless the model is multi-label."""
        heard = (scores >= self.thresholds) & self.gate.passes(scores, levels_db)
        if not self.multi_label:
            heard &= np.arange(len(self.labels)) == scores.argmax(axis=1)[:, None]
        nothing, is_faint = ~heard.any(axis=1), levels_db < self.gate.faint_db
        return np.column_stack([heard, nothing & is_faint, nothing & ~is_faint])

    def shown_for(self, scores: np.ndarray, levels_db: np.ndarray) -> list[list[str]]:
        """Each window's answers by name, highest score first."""
        windows, columns = np.nonzero(self.answered(scores, levels_db))
        order = np.argsort(-scores[windows, columns % len(self.labels)], kind="stable")
        names, shown = self.answers, [list[str]() for _ in scores]
        for window, column in zip(windows[order].tolist(), columns[order].tolist(), strict=True):
            shown[window].append(names[column])
        return shown

    def shown(self, scores: Sequence[float], level_db: float) -> list[str]:
        return self.shown_for(np.array([scores]), np.array([level_db]))[0]

    def list_gated_classes(self, scores: Floats, level_db: float) -> list[str]:
        """Return the classes that would be reported if the level were above the noise gate."""
        shown = self.shown(scores.tolist(), level_db)
        ungated = self.classes_in(self.shown(scores.tolist(), self.gate.hiss_db))
        return [name for name in ungated if name not in shown]

    def classes_in(self, shown: list[str]) -> list[str]:
        return [name for name in shown if name in self.labels]
