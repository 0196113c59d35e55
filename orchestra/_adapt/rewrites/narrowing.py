"""Narrowing float64 to float32, inputs and outputs included."""

from __future__ import annotations

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from orchestra._graph.walk import all_graphs, all_nodes, all_tensors


def narrow_float64(model: onnx.ModelProto) -> str:
    changed = False
    for tensor in all_tensors(model):
        if tensor.data_type == TensorProto.DOUBLE:
            values = numpy_helper.to_array(tensor).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
            changed = True
    for node in all_nodes(model):
        for setting in node.attribute:
            if setting.name in ("to", "dtype") and setting.i == TensorProto.DOUBLE:
                setting.i, changed = TensorProto.FLOAT, True
    for graph in all_graphs(model):
        for value in (*graph.input, *graph.output, *graph.value_info):
            if value.type.tensor_type.elem_type == TensorProto.DOUBLE:
                value.type.tensor_type.elem_type, changed = TensorProto.FLOAT, True
    return "narrowed float64 to float32" if changed else ""
