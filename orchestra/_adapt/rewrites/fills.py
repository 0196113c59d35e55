"""Bounding the huge negative number with which a mask hides scores from a Softmax.

It stretches the quantiser's range until every real score rounds to the same step.
"""

from __future__ import annotations

import numpy as np
import onnx
from onnx import numpy_helper

from orchestra._graph.index import GraphIndex

_HUGE = -1e4
_CARRIERS = {
    *("Add", "Sub", "Mul", "Div", "Min", "Max", "Clip", "Where", "Cast", "Identity", "Trilu"),
    *("Concat", "Expand", "Flatten", "Gather", "Reshape", "Slice", "Squeeze", "Unsqueeze"),
    *("Tile", "Transpose"),
}


def bound_fills(model: onnx.ModelProto, bound: float) -> str:
    index, lowest = GraphIndex(model), 0.0
    for weight in model.graph.initializer:
        if weight.data_type != onnx.TensorProto.FLOAT:
            continue
        values = numpy_helper.to_array(weight)
        if (values <= _HUGE).any() and _reaches_softmax(index, weight.name):
            lowest = min(lowest, float(values.min()))
            bounded = np.where(values <= _HUGE, np.float32(bound), values)
            weight.CopyFrom(numpy_helper.from_array(bounded, weight.name))
    return f"changed the mask's fill from {lowest:.2g} to {bound:g}" if lowest else ""


def _reaches_softmax(index: GraphIndex, name: str) -> bool:
    waiting, seen = [name], {name}
    while waiting:
        for use in index.consumers[waiting.pop()]:
            if use.node.op_type in ("Softmax", "LogSoftmax"):
                return True
            if use.node.op_type in _CARRIERS and use.node.output[0] not in seen:
                seen.add(use.node.output[0])
                waiting.append(use.node.output[0])
    return False
