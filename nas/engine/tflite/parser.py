"""The operators of a .tflite file, read from the file itself."""

import math
from collections import Counter
from typing import Any

import numpy as np
from msgspec import Struct

from nas.engine.architectures.graph import Kind, Operator
from sensors_agent.manifest import SCORE_STEPS

_SELECTIONS = ("SLICE", "STRIDED_SLICE", "RESHAPE", "QUANTIZE", "DEQUANTIZE")
_BITS = {"BOOL": 8, "FLOAT16": 16, "FLOAT64": 64, "COMPLEX64": 64, "INT4": 4, "INT8": 8,
         "UINT8": 8, "INT16": 16, "INT64": 64}  # fmt: skip
_KINDS: dict[str, Kind] = {
    "CONV_2D": "conv", "DEPTHWISE_CONV_2D": "depthwise", "FULLY_CONNECTED": "dense", "ADD": "add",
    "MUL": "add", "PAD": "pad", "TRANSPOSE": "transpose",
}  # fmt: skip


class TFLiteLayer(Struct, frozen=True):
    operator: str  # by its name in the TFLite schema, such as CONV_2D
    shape: list[int]  # of its output
    weight_bytes: int
    live_bytes: int  # of all the activations that must exist while it runs
    macs: int  # for one window


class TFLiteGraph:
    def __init__(self, tflite: bytes) -> None:
        from ai_edge_litert import schema_py_generated as schema  # large, and seldom needed

        self._model = schema.ModelT.InitFromPackedBuf(tflite)
        self._graph = self._model.subgraphs[0]
        self._operator_names, self._type_names = (
            {code: name for name, code in vars(codes).items() if name.isupper()}
            for codes in (schema.BuiltinOperator, schema.TensorType)
        )

    @property
    def input_shapes(self) -> list[list[int]]:
        return [self._get_shape(tensor) for tensor in self._graph.inputs]

    @property
    def operator_names(self) -> set[str]:
        return set(map(self._get_name, self._model.operatorCodes or ()))

    @property
    def number_type(self) -> str:
        """Of most of what it computes, such as int8."""
        sizes: Counter[str] = Counter()
        for step in self._graph.operators:
            kind = self._type_names[self._graph.tensors[step.outputs[0]].type]
            sizes[kind.lower()] += math.prod(self._get_shape(step.outputs[0]))
        return sizes.most_common(1)[0][0]

    @property
    def score_range(self) -> tuple[float, float]:
        """The lowest and highest score that the quantised logits and the protocol allow."""
        lowest, highest = 0.0, 1.0
        steps = [s for s in self._graph.operators if self._get_step_name(s) not in _SELECTIONS]
        name, logits = self._get_step_name(steps[-1]), self._graph.tensors[steps[-1].inputs[0]]
        if name in ("LOGISTIC", "SOFTMAX") and self._type_names[logits.type] == "INT8":
            scale, zero = float(logits.quantization.scale[0]), int(logits.quantization.zeroPoint[0])
            bounds = np.array([-128 - zero, 127 - zero]) * scale
            if name == "SOFTMAX":  # one unit at an end of the range, and the others at the other
                bounds = np.array([-255, 255]) * scale - np.log(max(1, logits.shape[-1] - 1))
            lowest, highest = ((1 + np.tanh(bounds / 2)) / 2).tolist()
        return lowest, min(highest, 1 - 1 / SCORE_STEPS)

    def list_layers(self) -> list[TFLiteLayer]:
        steps = self._graph.operators
        born = dict.fromkeys(self._graph.inputs, 0)
        born |= {tensor: at for at, step in enumerate(steps) for tensor in step.outputs}
        last_use = born | {tensor: at for at, step in enumerate(steps) for tensor in step.inputs}
        return [
            TFLiteLayer(
                operator=self._get_step_name(step),
                shape=self._get_shape(step.outputs[0]),
                weight_bytes=sum(
                    self._get_bytes(t) for t in step.inputs if t >= 0 and t not in born
                ),
                live_bytes=sum(self._get_bytes(t) for t in born if born[t] <= at <= last_use[t]),
                macs=self._get_fan_in(step) * math.prod(self._get_shape(step.outputs[0])),
            )
            for at, step in enumerate(steps)
        ]

    def list_operators(self) -> tuple[Operator, ...]:
        """As the estimates of time and memory take them."""
        graph = [Operator("input", (), self._get_map_shape(self._graph.inputs[0]))]
        position = {self._graph.inputs[0]: 0}
        for step in self._graph.operators:
            kind = _KINDS.get(self._get_step_name(step), "pool")
            if kind == "conv" and self._get_shape(step.inputs[1])[1:3] == [1, 1]:
                kind = "pointwise"
            inputs = tuple(position[tensor] for tensor in step.inputs if tensor in position)
            position |= dict.fromkeys(step.outputs, len(graph))
            graph.append(
                Operator(
                    kind,
                    inputs or (0,),
                    self._get_map_shape(step.outputs[0]),
                    self._get_fan_in(step),
                )
            )
        return tuple(graph)

    def _get_name(self, code: Any) -> str:
        number = max(code.builtinCode, code.deprecatedBuiltinCode)
        return code.customCode.decode() if code.customCode else self._operator_names[number]

    def _get_step_name(self, step: Any) -> str:
        return self._get_name(self._model.operatorCodes[step.opcodeIndex])

    def _get_fan_in(self, step: Any) -> int:
        match _KINDS.get(self._get_step_name(step)):
            case "conv" | "dense":
                return math.prod(self._get_shape(step.inputs[1])[1:])
            case "depthwise":
                return math.prod(self._get_shape(step.inputs[1])[:-1])
        return 0

    def _get_shape(self, tensor: int) -> list[int]:
        shape = self._graph.tensors[tensor].shape
        return [] if shape is None else list(map(int, shape))

    def _get_map_shape(self, tensor: int) -> tuple[int, int, int]:
        *outer, width, channels = [1, 1, *self._get_shape(tensor)]
        return math.prod(outer), width, channels

    def _get_bytes(self, tensor: int) -> int:
        bits = _BITS.get(self._type_names[self._graph.tensors[tensor].type], 32)
        return math.prod(self._get_shape(tensor)) * bits // 8
