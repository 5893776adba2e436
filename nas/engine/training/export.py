"""From a trained torch network to a .tflite file."""

import os
import warnings
from typing import Any

import numpy as np
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from nas.engine.architectures import layers as spec
from nas.engine.native_output import captured_stderr
from nas.engine.tflite.head import Head, append_head
from nas.engine.training.network import Network
from sensors_agent.classifier import Classifier
from sensors_agent.frontend import Floats

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
with captured_stderr():
    import tensorflow as tf

    tf.config.set_visible_devices([], "GPU")  # any GPU's memory is torch's


def export_tflite(
    architecture: spec.Architecture,
    network: Network,
    calibration: Floats,
    scale_logits: bool = False,
) -> bytes:
    """Return the complete file. `calibration` holds inputs that set each tensor's int8 range.

    `scale_logits` scales a saturated head down, in `network` too, so that the two still agree.
    """
    embedding_model = export_embedding_model(architecture, network, calibration)
    with captured_stderr():  # LiteRT announces its delegate
        embedder = Classifier(embedding_model, architecture.front_end)
    embeddings = np.array(
        [embedder.run_network(embedder.quantise_features(x)) for x in calibration]
    )
    head = Head(*_get_weights(next(network[-1].children())), architecture.multi_label)
    if scale_logits:
        factor = head.find_logit_factor(embeddings)
        head = head.scale_logits(factor)
        for parameter in network[-1].parameters():
            parameter.data *= factor
    return append_head(embedding_model, architecture, head, embeddings)


def export_embedding_model(
    architecture: spec.Architecture, network: Network, calibration: Floats
) -> bytes:
    """Return a file of every layer but the head, whose output is the head's input."""
    modules = list(network.cpu().eval())[:-1]

    def embed(inputs: Any) -> Any:
        return tf.reshape(_apply_layers(architecture.layers[:-1], modules, inputs, []), [1, -1])

    signature = [tf.TensorSpec((1, *architecture.front_end.shape), tf.float32)]
    with captured_stderr(), warnings.catch_warnings(action="ignore"):
        function = tf.function(embed, signature, autograph=False).get_concrete_function()
        converter = tf.lite.TFLiteConverter.from_concrete_functions([function])
        if architecture.number_type == "int8":
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            converter.representative_dataset = lambda: ([window[None]] for window in calibration)
            converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
            converter.inference_input_type = converter.inference_output_type = tf.int8
        return bytes(converter.convert())


def _apply_layers(layers: tuple[spec.Layer, ...], modules: Any, maps: Any, taps: list[Any]) -> Any:
    for layer, module in zip(layers, modules, strict=True):
        _, height, width, _ = maps.shape
        match layer:
            case spec.Conv():
                maps = _apply_convolution(layer, module, maps)
            case spec.MaxPool():
                padding = "SAME" if layer.round_up else "VALID"
                maps = tf.nn.max_pool2d(maps, layer.size, layer.size, padding)
            case spec.ChannelsToHeight():
                maps = tf.transpose(maps, [0, 3, 2, 1])
            case spec.Residual():
                maps += _apply_layers(layer.layers, module, maps, taps)
            # Pools stand in for means: ESP-NN has a fast kernel only for them.
            case spec.GlobalAverage():
                maps = tf.nn.avg_pool2d(maps, (height, width), 1, "VALID")
            case spec.MeanPlusMax():
                maps = tf.nn.avg_pool2d(maps, (1, width), 1, "VALID")
                mean = tf.nn.avg_pool2d(maps, (height, 1), 1, "VALID")
                maps = mean + tf.nn.max_pool2d(maps, (height, 1), 1, "VALID")
            # Here a mean is needed: a pool would keep its input's much coarser int8 scale.
            case spec.SqueezeExcite():
                means = tf.reduce_mean(maps, (1, 2))
                if layer.tapped:
                    taps.append(means)
                hidden = tf.nn.relu(_apply_dense(module.squeeze, means))
                maps *= tf.reshape(tf.sigmoid(_apply_dense(module.excite, hidden)), [1, 1, 1, -1])
            case spec.PooledEmbedding():
                parts = [*taps, tf.reduce_mean(maps, (1, 2))]
                if layer.hidden_units:
                    parts.append(_apply_hard_swish(_apply_dense(module.hidden, parts[-1])))
                maps = tf.reshape(tf.concat(parts, axis=1), [1, 1, 1, -1])
            case spec.Dense():
                flat = _apply_dense(module[0], tf.reshape(maps, [1, -1]))
                maps = tf.reshape(_apply_activation(layer, flat), [1, 1, 1, -1])
    return maps


def _apply_dense(module: nn.Module, values: Any) -> Any:
    weight, bias = _get_weights(module)
    return tf.nn.bias_add(tf.matmul(values, weight.T), bias)


def _apply_activation(layer: spec.Conv | spec.Dense, values: Any) -> Any:
    if layer.hard_swish:
        return _apply_hard_swish(values)
    return tf.nn.relu(values) if layer.relu else values


def _apply_hard_swish(values: Any) -> Any:
    """The converter fuses this expression into HARD_SWISH."""
    return values * tf.nn.relu6(values + 3) * (1 / 6)


def _apply_convolution(layer: spec.Conv, module: Any, maps: Any) -> Any:
    folded = fuse_conv_bn_eval(module[0], module[1]) if layer.batch_norm else module[0]
    weight, bias = _get_weights(folded)
    pads_separately = layer.pads_separately(tuple(maps.shape[1:3]))
    if pads_separately:
        maps = tf.pad(maps, [(0, 0), *((side, side) for side in layer.padding), (0, 0)])
    padding = "SAME" if layer.padded and not pads_separately else "VALID"
    strides = [1, *layer.stride, 1]
    if layer.depthwise:
        maps = tf.nn.depthwise_conv2d(maps, weight.transpose(2, 3, 0, 1), strides, padding)
    else:
        maps = tf.nn.conv2d(maps, weight.transpose(2, 3, 1, 0), strides, padding)
    return _apply_activation(layer, tf.nn.bias_add(maps, bias))


def _get_weights(module: nn.Module) -> tuple[np.ndarray, np.ndarray]:
    state = module.state_dict()
    return state["weight"].numpy(), state["bias"].numpy()
