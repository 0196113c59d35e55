"""Turning a draft into a model, in float or in QDQ form."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from orchestra._optests.generated.draft import Draft
from orchestra._optests.specimen import Arrays, Specimen, declare

_IR_VERSION = 10
_INPUT_SCALE, _INPUT_ZERO = 1 / 16, 128  # Every plain value is a whole number of steps.
_LEAST_SCALE = 1 / 256


def build(
    operator: str, draft: Draft, float_answer: Arrays | None = None, *, copies: bool = False
) -> Specimen:
    """With `float_answer`, which gives the outputs' ranges, build the QDQ form."""
    graph, inputs, names = onnx.GraphProto(name=operator), Arrays(), []

    def scaling(kind: str, source: str, target: str, scale: float, zero: int) -> onnx.NodeProto:
        constants: Arrays = {
            f"{target}_scale": np.array(scale, np.float32),
            f"{target}_zero": np.array(zero, np.uint8),
        }
        graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in constants.items())
        return helper.make_node(kind, [source, *constants], [target], name=f"to_{target}")

    for index, operand in enumerate(draft.operands):
        if operand is None:
            names.append("")
            continue
        name, array = f"x{index}", operand.array
        names.append(name)
        if float_answer and operand.data:
            array = np.asarray(np.round(array / _INPUT_SCALE) + _INPUT_ZERO, np.uint8)
            names[-1] = f"{name}_float"
            graph.node.append(scaling("DequantizeLinear", name, names[-1], _INPUT_SCALE, _INPUT_ZERO))
        if operand.constant:
            graph.initializer.append(numpy_helper.from_array(array, name))
        else:
            graph.input.append(declare(name, array))
            inputs[name] = array
    while not names[-1]:
        names.pop()
    outputs = [f"y{index}" for index in range(draft.outputs)]
    floats = {name: value for name, value in (float_answer or {}).items() if value.dtype.kind == "f"}
    written = [f"{name}_float" if name in floats else name for name in outputs]
    graph.node.append(helper.make_node(operator, names, written, name=operator, **draft.attributes))
    for name, value in floats.items():
        scale, zero = (_INPUT_SCALE, _INPUT_ZERO) if copies else _covering(value)
        graph.node.append(scaling("QuantizeLinear", f"{name}_float", name, scale, zero))
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
    opsets = [helper.make_opsetid("", draft.opset)]
    return Specimen(onnx.ModelProto(ir_version=_IR_VERSION, graph=graph, opset_import=opsets), inputs)


def _covering(value: NDArray[Any]) -> tuple[float, int]:
    low, high = float(value.min(initial=0)), float(value.max(initial=0))
    scale = max((high - low) / 255, _LEAST_SCALE)
    return scale, round(-low / scale)  # It raises for NaN, which has no QDQ form.
