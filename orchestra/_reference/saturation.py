"""Keeping the reference's integer products exact.

An x64 CPU without VNNI sums pairs of uint8 x int8 products in 16 bits, which saturate. Its uint8 x uint8
kernels do not, and moving a weight and its zero point up by 128 changes no product.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper

from orchestra._graph.index import GraphIndex
from orchestra._graph.walk import all_graphs
from orchestra._protocol.sessions import CPU_PROVIDER
from orchestra._runtime.sessions import create_session

_INT8, _UINT8, _INT32 = onnx.TensorProto.INT8, onnx.TensorProto.UINT8, onnx.TensorProto.INT32
_SHIFT = 128
_PREFIX = "orchestra_unsigned/"


class _Slots(NamedTuple):
    input_zero: int | None
    """None if the operator quantises its input itself, which it does to uint8."""
    weights: dict[int, int]
    """The slot of each weight, and that of its zero point."""


_PRODUCTS = {
    "MatMulInteger": _Slots(2, {1: 3}),
    "ConvInteger": _Slots(2, {1: 3}),
    "QLinearConv": _Slots(2, {3: 5}),
    "QLinearMatMul": _Slots(2, {3: 5}),
    "QGemm": _Slots(2, {3: 5}),
    "MatMulIntegerToFloat": _Slots(4, {1: 5}),
    "QAttention": _Slots(6, {1: 7}),
    "DynamicQuantizeMatMul": _Slots(None, {1: 3}),
    "DynamicQuantizeLSTM": _Slots(None, {1: 9, 2: 11}),
}


@functools.cache
def cpu_saturates() -> bool:
    """Tell whether the CPU provider gets a product of large uint8 and int8 numbers wrong on this machine."""
    depth = 64
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["x", "w"], ["y"])],
        "product",
        [helper.make_tensor_value_info("x", _UINT8, [4, depth])],
        [helper.make_tensor_value_info("y", _INT32, None)],
        [numpy_helper.from_array(np.full((depth, 16), 127, np.int8), "w")],
    )
    proto = helper.make_model(graph, ir_version=7, opset_imports=[helper.make_opsetid("", 13)])
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = create_session(proto.SerializeToString(), options, [(CPU_PROVIDER, {})])
    (product,) = session.run(None, {"x": np.full((4, depth), 255, np.uint8)})
    return bool((product != depth * 255 * 127).any())


def may_have_products(content: bytes) -> bool:
    """Look through a model's file, which is quicker than parsing it."""
    return any(word in content for word in (b"Integer", b"QLinear", b"QGemm", b"QAttention", b"DynamicQ"))


def make_weights_unsigned(proto: onnx.ModelProto) -> bool:
    """Rewrite each uint8 x int8 product as uint8 x uint8, and tell whether there was any."""
    index, changed = GraphIndex(proto), False
    types = {name: tensor.data_type for name, tensor in index.weights.items()}
    types |= {value.name: value.type.tensor_type.elem_type for value in proto.graph.input}
    for graph in reversed(all_graphs(proto)):
        for place, node in reversed(list(enumerate(graph.node))):
            for slot, zero_slot in _signed_weights(node, index, types):
                changed = True
                node.input.extend([""] * (zero_slot + 1 - len(node.input)))
                added = _shift(node, slot, index) + _shift(node, zero_slot, index)
                for new in reversed(added):
                    graph.node.insert(place, new)
    return changed


def _signed_weights(node: onnx.NodeProto, index: GraphIndex, types: dict[str, int]) -> list[tuple[int, int]]:
    def is_signed(owner: onnx.NodeProto, *slots: int) -> bool:
        return any(types.get(owner.input[slot]) == _INT8 for slot in slots if slot < len(owner.input))

    if (slots := _PRODUCTS.get(node.op_type)) is None:
        return []
    if slots.input_zero is not None and is_signed(node, 0, slots.input_zero):
        return []
    source = index.producers.get(index.origin(node.input[0], frozenset({"Reshape", "Transpose"})))
    if source and source.op_type == "QuantizeLinear" and is_signed(source, 2):
        return []
    return [pair for pair in slots.weights.items() if is_signed(node, *pair)]


def _shift(node: onnx.NodeProto, slot: int, index: GraphIndex) -> list[onnx.NodeProto]:
    """Move one operand up, and give the nodes that must come before `node`."""
    name, shifted = node.input[slot], f"{_PREFIX}{node.output[0]}/{slot}"

    def constant(output: str, value: np.generic) -> onnx.NodeProto:
        return helper.make_node("Constant", [], [output], value=numpy_helper.from_array(np.array(value)))

    stored = index.weights.get(name)
    declared = any(value.name == name for value in (*index.proto.graph.input, *index.proto.graph.output))
    if stored and stored.raw_data and len(index.consumers[name]) == 1 and not declared:
        stored.raw_data = (np.frombuffer(stored.raw_data, np.uint8) ^ _SHIFT).tobytes()
        stored.data_type = _UINT8
        for value in index.proto.graph.value_info:
            if value.name == name:
                value.type.tensor_type.elem_type = _UINT8
        return []
    node.input[slot] = shifted
    if not name:
        return [constant(shifted, np.uint8(_SHIFT))]
    return [
        constant(f"{shifted}/by", np.int32(_SHIFT)),
        helper.make_node("Cast", [name], [f"{shifted}/wide"], to=_INT32),
        helper.make_node("Add", [f"{shifted}/wide", f"{shifted}/by"], [f"{shifted}/sum"]),
        helper.make_node("Cast", [f"{shifted}/sum"], [shifted], to=_UINT8),
    ]
