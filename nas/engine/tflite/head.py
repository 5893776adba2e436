"""Appends a network's last dense layer and its activation to an exported embedding model.

The head is written here and not by TensorFlow's converter, so that a cached backbone takes a new
head in milliseconds, and so that the int8 range of the logits is chosen explicitly.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils

from nas.engine.architectures.layers import Architecture
from sensors_agent.frontend import Floats
from sensors_agent.manifest import SCORE_STEPS

# A logit this far from the decision gives a score that rounds to 0 or to the highest step.
SATURATED_LOGIT = 6.5
# A score has 8 bits, so thresholds above this would have few steps left.
MAX_TYPICAL_SCORE = 0.97
BUFFER_ALIGNMENT = 16

_TENSOR_TYPES = {
    np.dtype(np.float32): schema.TensorType.FLOAT32,
    np.dtype(np.int32): schema.TensorType.INT32,
    np.dtype(np.int8): schema.TensorType.INT8,
}


@dataclass(frozen=True)
class Head:
    weight: Floats  # (units, embedding size)
    bias: Floats
    multi_label: bool

    def compute_logits(self, embeddings: Floats) -> Floats:
        return embeddings @ self.weight.T + self.bias

    def compute_scores(self, embeddings: Floats) -> Floats:
        logits = self.compute_logits(embeddings)
        if self.multi_label:
            return (1 + np.tanh(logits / 2)) / 2
        scores = np.exp(logits - logits.max(axis=1, keepdims=True))
        return np.asarray(scores / scores.sum(axis=1, keepdims=True))

    def scale_logits(self, factor: float) -> Head:
        return Head(self.weight * factor, self.bias * factor, self.multi_label)

    def find_logit_factor(self, embeddings: Floats) -> float:
        """Return the factor up to 1 that keeps typical detections below MAX_TYPICAL_SCORE."""
        for factor in (0.9**exponent for exponent in range(40)):
            top_scores = self.scale_logits(factor).compute_scores(embeddings).max(axis=1)
            detections = top_scores[top_scores > 0.5]
            if not len(detections) or np.median(detections) <= MAX_TYPICAL_SCORE:
                break
        return factor


def append_head(
    embedding_model: bytes, architecture: Architecture, head: Head, embeddings: Floats
) -> bytes:
    """Return the complete file. `embeddings` are from training windows, and set int8 ranges."""
    editor = _GraphEditor(embedding_model)
    unit_count, pieces = architecture.head.units, architecture.head.pieces
    if architecture.number_type == "int8":
        operands = _quantise_head(editor, head, embeddings)
        logit_quantisation = _choose_logit_quantisation(head, embeddings)
        score_quantisation = _build_quantisation(1 / SCORE_STEPS, -128)
    else:
        operands = [editor.add_constant(np.float32(array)) for array in (head.weight, head.bias)]
        logit_quantisation = score_quantisation = None

    def append_reshape(shape: list[int]) -> None:
        editor.append_operator("RESHAPE", shape, logit_quantisation, [editor.add_indices(shape)])

    dense_shape, dense_options = [1, unit_count * pieces], schema.FullyConnectedOptionsT()
    editor.append_operator(
        "FULLY_CONNECTED", dense_shape, logit_quantisation, operands, dense_options
    )
    if pieces > 1:
        append_reshape([1, unit_count, pieces, 1])
        pool = schema.Pool2DOptionsT(schema.Padding.VALID, 1, 1, pieces, 1)
        editor.append_operator("MAX_POOL_2D", [1, unit_count, 1, 1], logit_quantisation, [], pool)
        append_reshape([1, unit_count])
    if architecture.multi_label:
        editor.append_operator("LOGISTIC", [1, unit_count], score_quantisation, [])
    else:
        options = schema.SoftmaxOptionsT(beta=1.0)
        editor.append_operator("SOFTMAX", [1, unit_count], score_quantisation, [], options)
    if architecture.has_other:
        shape = [1, architecture.classes]
        bounds = [editor.add_indices([0, 0]), editor.add_indices(shape)]
        editor.append_operator("SLICE", shape, score_quantisation, bounds)
    return editor.serialise()


def _quantise_head(editor: _GraphEditor, head: Head, embeddings: Floats) -> list[int]:
    """Add the weight and bias tensors, with a scale for each unit, and return their indices."""
    input_scale = editor.output_tensor.quantization.scale[0]
    # The second bound keeps the bias inside int32 when a unit's weights are nearly zero.
    scales = np.maximum(
        np.abs(head.weight).max(axis=1) / 127, (np.abs(head.bias) + 1) / input_scale / 2**28
    )
    weight = np.rint(head.weight / scales[:, None]).astype(np.int8)
    rounding_offset = (head.weight - weight * scales[:, None]) @ embeddings.mean(axis=0)
    bias = np.rint((head.bias + rounding_offset) / (scales * input_scale)).astype(np.int32)
    return [
        editor.add_constant(weight, _build_quantisation(scales, 0)),
        editor.add_constant(bias, _build_quantisation(scales * input_scale, 0)),
    ]


def _choose_logit_quantisation(head: Head, embeddings: Floats) -> Any:
    """Spend the 256 steps on the logits that change a score."""
    low, high = -SATURATED_LOGIT, SATURATED_LOGIT
    if not head.multi_label:
        top_logits = head.compute_logits(embeddings).max(axis=1).tolist()
        # Every saturated unit adds to the softmax's denominator, so more units need more range.
        low = min(0, min(top_logits) - SATURATED_LOGIT - math.log(len(head.bias)))
        high = max(0, max(top_logits) + 2)
    scale = (high - low) / 255
    return _build_quantisation(scale, round(-128 - low / scale))


def _build_quantisation(scales: Any, zero_point: int) -> Any:
    scales = np.atleast_1d(np.float32(scales))
    return schema.QuantizationParametersT(
        scale=scales, zeroPoint=np.full(len(scales), zero_point, np.int64)
    )


class _AlignedBuffer(schema.BufferT):
    """Aligned as the schema requires and ESP-NN expects, which the generated Python omits."""

    def Pack(self, builder: Any) -> Any:  # noqa: N802
        builder.Prep(BUFFER_ALIGNMENT, 0 if self.data is None else len(self.data))
        return super().Pack(builder)


class _GraphEditor:
    """Extends a single-output model, one operator at a time."""

    def __init__(self, tflite: bytes) -> None:
        self._model = schema.ModelT.InitFromPackedBuf(tflite)
        self._graph = self._model.subgraphs[0]

    @property
    def output_tensor(self) -> Any:
        return self._graph.tensors[self._graph.outputs[0]]

    def add_indices(self, values: list[int]) -> int:
        return self.add_constant(np.array(values, np.int32))

    def add_constant(self, values: Any, quantisation: Any = None) -> int:
        self._model.buffers.append(schema.BufferT(np.frombuffer(values.tobytes(), np.uint8)))
        buffer_index = len(self._model.buffers) - 1
        return self._add_tensor(
            list(values.shape), _TENSOR_TYPES[values.dtype], buffer_index, quantisation
        )

    def append_operator(
        self,
        name: str,
        shape: list[int],
        quantisation: Any,
        operands: list[int],
        options: Any = None,
    ) -> None:
        """Apply the operator to the current output, and make its result the output."""
        code, codes = getattr(schema.BuiltinOperator, name), self._model.operatorCodes
        known_codes = [max(entry.builtinCode, entry.deprecatedBuiltinCode) for entry in codes]
        if code not in known_codes:
            known_codes.append(code)
            codes.append(schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code))
        inputs = [self._graph.outputs[0], *operands]
        outputs = [self._add_tensor(shape, self.output_tensor.type, 0, quantisation)]
        options_name = type(options).__name__.removesuffix("T") if options else "NONE"
        options_type = getattr(schema.BuiltinOptions, options_name)
        self._graph.operators.append(
            schema.OperatorT(known_codes.index(code), inputs, outputs, options_type, options)
        )
        self._graph.outputs = outputs

    def serialise(self) -> bytes:
        self._model.buffers = [_AlignedBuffer(buffer.data) for buffer in self._model.buffers]
        self._model.signatureDefs = None  # they name the embedding as the output
        return bytes(flatbuffer_utils.convert_object_to_bytearray(self._model))

    def _add_tensor(
        self, shape: list[int], tensor_type: int, buffer_index: int, quantisation: Any
    ) -> int:
        index = len(self._graph.tensors)
        self._graph.tensors.append(
            schema.TensorT(shape, tensor_type, buffer_index, f"head/{index}", quantisation)
        )
        return index
