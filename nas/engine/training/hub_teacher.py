"""A Hugging Face audio model as a teacher."""

import hashlib
import threading
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch

from nas.engine.training.network import select_device
from sensors_agent.errors import InputError
from sensors_agent.frontend import TINY, Floats

PIECE_SECONDS = 10  # what AST takes at once


class HubTeacherModel:
    """Gives an embedding for each piece of a clip. Its tokens have no known layout, so no maps."""

    band_centres_hz = np.empty(0)

    def __init__(self, name: str) -> None:
        self._name, self._lock = name, threading.Lock()
        self._loaded: tuple[Any, Any] | None = None

    @property
    def cache_key(self) -> str:
        """Changes when a directory's files do, so that the cache never serves an earlier model."""
        files = sorted(Path(self._name).glob("*")) if Path(self._name).is_absolute() else []
        stamps = [(file.name, file.stat().st_mtime_ns, file.stat().st_size) for file in files]
        return f"{self._name} {hashlib.sha256(repr(stamps).encode()).hexdigest()}"

    @property
    def sample_rate(self) -> int:
        return int(self._load_once()[0].sampling_rate)

    @torch.no_grad()
    def compute_embeddings(self, samples: Floats) -> Floats:
        (extractor, model), rate, rows = self._load_once(), self.sample_rate, []
        samples = samples / (np.abs(samples).max() + TINY)
        for piece in np.array_split(samples, -(-len(samples) // (PIECE_SECONDS * rate))):
            inputs = extractor(piece, sampling_rate=rate, return_tensors="pt").to(model.device)
            embedding = model(**inputs).last_hidden_state[0].mean(dim=0).cpu().numpy()
            rows.append(np.append(piece.std() + TINY, embedding))
        return np.array(rows, np.float32)

    def compute_maps(self, samples: Floats) -> Floats:
        return np.empty((1, 0), np.float32)

    def _load_once(self) -> tuple[Any, Any]:
        """Trials that find every clip in the cache never load the model."""
        with self._lock:
            self._loaded = self._loaded or _load_model(self._name)
            return self._loaded


def _load_model(name: str) -> tuple[Any, Any]:
    import transformers  # an optional extra

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    warnings.filterwarnings("ignore", "At least one mel filter")  # as AST was trained
    try:
        # Weights only: neither a pickle nor the model's own code gets to run.
        extractor = transformers.AutoFeatureExtractor.from_pretrained(name, trust_remote_code=False)
        model = transformers.AutoModel.from_pretrained(
            name, trust_remote_code=False, use_safetensors=True, dtype=torch.float32
        )
    except (OSError, ValueError) as error:
        raise InputError(
            f"The teacher {name} cannot be loaded as an audio model: {error}"
        ) from error
    if not hasattr(extractor, "sampling_rate"):
        raise InputError(f"The teacher {name} does not take audio.")
    encoder = model.get_encoder() if model.config.is_encoder_decoder else model
    return extractor, encoder.to(select_device()).eval()
