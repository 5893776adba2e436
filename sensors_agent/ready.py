"""A model that has been verified, loaded and self-tested."""

from dataclasses import dataclass

import numpy as np
import soxr

from sensors_agent import selftest
from sensors_agent.bundle import unpack
from sensors_agent.classifier import Classifier
from sensors_agent.frontend import Floats, window_seconds
from sensors_agent.manifest import Manifest


@dataclass(frozen=True)
class ReadyModel:
    manifest: Manifest
    classifier: Classifier
    latency_ms: float

    @classmethod
    def from_bundle(cls, content: bytes, public_key: bytes) -> "ReadyModel":
        """Raises InputError with the step that failed."""
        bundle = unpack(content, public_key)
        classifier = Classifier.of(bundle.tflite, bundle.manifest)
        return cls(bundle.manifest, classifier, selftest.run(classifier, bundle.manifest))

    @property
    def seconds(self) -> float:
        return window_seconds(self.manifest.front_end)

    def score(self, audio: Floats, rate: int) -> Floats:
        """For the last window of this audio."""
        front_end, window = self.manifest.front_end, audio[-round(self.seconds * rate) :]
        if rate != front_end.sample_rate:
            window = soxr.resample(window, rate, front_end.sample_rate)
        # Rounding can leave it a sample long or short.
        return self.classifier.score_window(np.resize(window, front_end.window_samples))
