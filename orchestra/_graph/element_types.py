"""The element type of each value. ONNX's own inference stops at the runtime's operators."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import onnx

from orchestra._graph.walk import attribute
from orchestra._graph.wiring import sorted_nodes

_FLOAT = onnx.TensorProto.FLOAT
FLOATS = {_FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.DOUBLE, onnx.TensorProto.BFLOAT16}
_MAKE_FLOATS = {"DequantizeLinear", "MatMulIntegerToFloat", "EmbedLayerNormalization", "GatherBlockQuantized"}


def default_opset(proto: onnx.ModelProto) -> int | None:
    return next((entry.version for entry in proto.opset_import if entry.domain in ("", "ai.onnx")), None)


def element_types(
    graph: onnx.GraphProto, opset: int, outer: Mapping[str, int] | None = None
) -> dict[str, int]:
    """Give the types of a graph's values and of the `outer` ones, with 0 for unknown."""
    types = dict(outer or {}) | {tensor.name: tensor.data_type for tensor in graph.initializer}
    types |= {value.name: value.type.tensor_type.elem_type for value in graph.input}
    declared = {v.name: v.type.tensor_type.elem_type for v in (*graph.value_info, *graph.output)}
    for node in sorted_nodes(graph):
        for name, kind in zip(node.output, _output_types(node, types, opset), strict=False):
            types[name] = declared.get(name) or kind
    return types


def _output_types(node: onnx.NodeProto, types: Mapping[str, int], opset: int) -> Sequence[int]:
    given = [types.get(name, 0) for name in node.input]
    found = [0] * len(node.output)
    if node.op_type == "Cast":
        return [attribute(node, "to")]
    if node.op_type in ("Constant", "ConstantOfShape"):
        tensor = attribute(node, "value")
        floats = node.op_type != "Constant" or any("float" in entry.name for entry in node.attribute)
        return [tensor.data_type if tensor is not None else _FLOAT if floats else 0]
    if body := attribute(node, "then_branch") or attribute(node, "body"):
        inner = element_types(body, opset, types)
        return [inner.get(value.name, 0) for value in body.output][-len(found) :]
    if node.op_type in _MAKE_FLOATS:
        return [next((kind for kind in given if kind in FLOATS), 0), *found[1:]]
    if node.domain not in ("", "ai.onnx") or not onnx.defs.has(node.op_type, opset):
        keeps = given and node.domain != "ai.onnx.ml" and not node.op_type.startswith("Q")
        return [given[0] if keeps else 0, *found[1:]]
    schema = onnx.defs.get_schema(node.op_type, opset)
    bound = {formal.type_str: kind for formal, kind in zip(schema.inputs, given, strict=False) if kind}
    formals = [*schema.outputs, *[schema.outputs[-1]] * len(found)]
    return [bound.get(formal.type_str, 0) for formal in formals[: len(found)]]
