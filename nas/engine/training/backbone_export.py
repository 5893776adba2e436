"""The subprocess of BackboneStore: reads an architecture, and writes its embedding model."""

import sys
from pathlib import Path

import msgspec
import numpy as np

from nas.engine.architectures.layers import Architecture
from nas.engine.data.scenes import generate_calibration_windows
from nas.engine.training.backbone_store import ExportedBackbone
from nas.engine.training.checkpoints import load_backbone_network, read_checkpoint_layers
from nas.engine.training.export import export_embedding_model
from sensors_agent.errors import InputError
from sensors_agent.frontend import features

CALIBRATION_WINDOW_COUNT = 48


def export_backbone(architecture: Architecture, weights_path: Path) -> bytes:
    """Return an encoded ExportedBackbone."""
    front_end, network = architecture.front_end, load_backbone_network(architecture, weights_path)
    window_count = CALIBRATION_WINDOW_COUNT if architecture.number_type == "int8" else 0
    windows = generate_calibration_windows(front_end, window_count)
    calibration = np.array([features(front_end, window) for window in windows])
    weight, bias = (values.numpy().tobytes() for values in read_checkpoint_layers(weights_path)[-1])
    tflite = export_embedding_model(architecture, network, calibration)
    return msgspec.msgpack.encode(ExportedBackbone(tflite, weight, bias))


if __name__ == "__main__":
    requested = msgspec.msgpack.decode(sys.stdin.buffer.read(), type=Architecture)
    try:
        sys.stdout.buffer.write(export_backbone(requested, Path(sys.argv[1])))
    except InputError as error:
        sys.exit(str(error))
