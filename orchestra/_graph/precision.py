"""Which of a model's tensors have been through its narrowest numbers."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

import onnx

from orchestra._graph.index import GraphIndex
from orchestra._graph.walk import all_graphs, attribute, fed_inputs, subgraphs
from orchestra._graph.wiring import SHAPE_READERS
from orchestra._protocol.tensors import TYPE_NAMES
from orchestra.plugin import Precision

_QUANTISED_WORDS = [
    "Quantize",
    "Dequantize",
    "QLinear",
    "Integer",
    "NBits",
    "Bnb4",
    "QGemm",
    "QAttention",
    "QOrdered",
    "QMoE",
]
_WIDE_FLOATS = {"float", "float16", "bfloat16"}


def is_small_float(dtype: str) -> bool:
    return dtype.startswith(("float8", "float4"))


def float_precision(dtypes: Collection[str]) -> Precision:
    if "bfloat16" in dtypes:
        return "bf16"
    return "fp16" if "float16" in dtypes else "fp32"


def is_quantiser(node: onnx.NodeProto) -> bool:
    """Tell whether a node is ONNX's QuantizeLinear, or a vendor's with the same inputs."""
    return bool(node.op_type.endswith("QuantizeLinear") and len(node.input) > 1)


def is_dequantiser(node: onnx.NodeProto) -> bool:
    return bool(node.op_type.endswith("DequantizeLinear") and len(node.input) > 1)


def stored_type(node: onnx.NodeProto, weights: Mapping[str, onnx.TensorProto]) -> str:
    """Give the type that a quantiser gives or a dequantiser takes, or "" if nothing beside it says."""
    for name in node.input[2:3] if is_quantiser(node) else (*node.input[2:3], node.input[0]):
        if name in weights:
            return TYPE_NAMES.get(weights[name].data_type, "")
    return TYPE_NAMES.get(attribute(node, "output_dtype"), "") if is_quantiser(node) else ""


def has_quantised_nodes(proto: onnx.ModelProto, nodes: Sequence[onnx.NodeProto]) -> bool:
    named = {kind for kind in {node.op_type for node in nodes} if _has_quantised_name(kind)}
    if not named:
        return False
    weights = {tensor.name: tensor for graph in all_graphs(proto) for tensor in graph.initializer}
    weights |= {n.output[0]: t for n in nodes if n.op_type == "Constant" and (t := attribute(n, "value"))}
    fed = {value.name for value in fed_inputs(proto)}
    return any(_quantises(node, weights, fed) for node in nodes if node.op_type in named)


def _has_quantised_name(operator: str) -> bool:
    return any(word in operator for word in _QUANTISED_WORDS)


def _quantises(node: onnx.NodeProto, weights: Mapping[str, onnx.TensorProto], fed: Collection[str]) -> bool:
    """A vendor's pair may only cast to a float. And to read integers that were fed loses nothing."""
    if is_dequantiser(node) and node.input[0] in fed:
        return False
    if is_quantiser(node) or is_dequantiser(node):
        return stored_type(node, weights) not in _WIDE_FLOATS
    return _has_quantised_name(node.op_type)


def coarse_tensors(graph: GraphIndex, precision: Precision) -> set[str]:
    """Give the main graph's tensors that are at the model's `precision`, or are computed from one that is."""

    def is_coarse(number: int | None) -> bool:
        dtype = TYPE_NAMES.get(number or 0, "")
        return is_small_float(dtype) if precision == "quantised" else float_precision([dtype]) == precision

    def coarsens(node: onnx.NodeProto) -> bool:
        if node.op_type == "Cast":
            return is_coarse(attribute(node, "to"))
        if precision == "quantised" and _quantises(node, graph.weights, graph.inputs):
            return True
        return any(name in stored for name in node.input)

    stored = {name for name, tensor in graph.weights.items() if is_coarse(tensor.data_type)}
    found = stored | {v.name for v in graph.proto.graph.input if is_coarse(v.type.tensor_type.elem_type)}
    for node, read, written in zip(graph.nodes, graph.reads, graph.writes, strict=True):
        if node.op_type in SHAPE_READERS:
            continue
        inner = (each for body in subgraphs([node]) for each in body.node)
        if not found.isdisjoint(read) or coarsens(node) or any(map(coarsens, inner)):
            found.update(written)
    return found
