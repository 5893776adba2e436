"""Runs one .tflite file from several threads."""

import threading

from nas.engine.native_output import captured_stderr
from sensors_agent.classifier import Classifier, WindowScorer
from sensors_agent.frontend import AnyFrontEnd, Floats
from sensors_agent.manifest import Activation


class ThreadSafeClassifier(WindowScorer):
    """Gives each thread its own instance of the agent's Classifier."""

    def __init__(self, tflite: bytes, front_end: AnyFrontEnd, activation: Activation = "") -> None:
        self.tflite, self.front_end, self._activation = tflite, front_end, activation
        self._local = threading.local()
        with captured_stderr():  # LiteRT announces its delegate, once in each process
            self.get_classifier()

    def get_classifier(self) -> Classifier:
        if not hasattr(self._local, "classifier"):
            self._local.classifier = Classifier(self.tflite, self.front_end, self._activation)
        classifier: Classifier = self._local.classifier
        return classifier

    def score_window(self, window: Floats) -> Floats:
        return self.get_classifier().score_window(window)
