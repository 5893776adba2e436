"""A backbone's weights, and the embedding models that are exported from them and cached."""

import hashlib
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np
from filelock import FileLock

from nas.engine.architectures.layers import Architecture
from nas.engine.data.cache import compute_key
from nas.engine.data.embeddings import Embedder
from nas.engine.data.generated import SCENE_VERSION
from nas.engine.tflite.head import Head
from sensors_agent.errors import InputError
from sensors_agent.files import write_atomically

EXPORT_VERSION = 1  # part of the cache key: increment it when the exported graph changes
EXPORT_TIMEOUT_SECONDS = 900
EXPORT_MODULE = "nas.engine.training.backbone_export"


class ExportedBackbone(msgspec.Struct):
    tflite: bytes
    audioset_weight: bytes  # float32
    audioset_bias: bytes


@dataclass(frozen=True)
class BackboneStore:
    name: str
    weights_path: Path
    cache_directory: Path

    @cached_property
    def weights_digest(self) -> str:
        return hashlib.sha256(self.weights_path.read_bytes()).hexdigest()

    def load_embedder(self, architecture: Architecture) -> Embedder:
        """Return every layer of `architecture` but its head."""
        return Embedder(self._load_export(architecture).tflite, architecture.front_end)

    def load_audioset_head(self, architecture: Architecture) -> Head:
        """Return the checkpoint's own last layer, which is cached with every export."""
        export = self._load_export(architecture)
        bias = np.frombuffer(export.audioset_bias, np.float32)
        weight = np.frombuffer(export.audioset_weight, np.float32).reshape(len(bias), -1)
        return Head(weight, bias, multi_label=True)

    def _load_export(self, architecture: Architecture) -> ExportedBackbone:
        """The first call runs a subprocess, so that callers load neither torch nor TensorFlow."""
        graph = (architecture.layers[:-1], architecture.front_end, architecture.number_type)
        key = compute_key(repr((EXPORT_VERSION, SCENE_VERSION, graph)), [self.weights_digest])
        path = self.cache_directory / f"{key}.msgpack"
        self.cache_directory.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                write_atomically(path, self._export_model(architecture))
        return msgspec.msgpack.decode(path.read_bytes(), type=ExportedBackbone)

    def _export_model(self, architecture: Architecture) -> bytes:
        process = subprocess.run(
            [sys.executable, "-P", "-m", EXPORT_MODULE, self.weights_path],
            input=msgspec.msgpack.encode(architecture),
            capture_output=True,
            timeout=EXPORT_TIMEOUT_SECONDS,
        )
        if process.returncode:
            cause = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise InputError(f"Exporting {architecture.name} failed. {cause}")
        return process.stdout
