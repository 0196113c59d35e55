"""Faults to plant inside the layers of the model that a provider is given."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

_CONVOLUTIONS = {"Conv", "QLinearConv"}
_PRODUCTS = _CONVOLUTIONS | {"Gemm", "MatMul", "MatMulInteger", "MatMulNBits"}
_BIAS_SLOTS = {"Conv": 2, "Gemm": 2, "QLinearConv": 8}


def weighted_layers(index, count):
    """Give the results of products with weights, evenly spread through a model."""
    nodes = [
        node
        for node in index.nodes
        if node.op_type in _PRODUCTS
        and node.input[3 if node.op_type == "QLinearConv" else 1] in index.constants
    ]
    return [nodes[int((number + 0.5) * len(nodes) / count)].output[0] for number in range(count)]


def _producer(graph, name):
    return next(node for node in graph.node if name in node.output)


def _reader(graph, name):
    return next((node for node in graph.node if name in node.input), None)


def _insert_after(graph, node, operator, operand, **attributes):
    name, node.output[0] = node.output[0], "sound"
    graph.initializer.append(numpy_helper.from_array(operand, "fault"))
    graph.node.append(helper.make_node(operator, ["sound", "fault"], [name], **attributes))


def _scaled(factor):
    def plant(graph, name, index):
        node = _producer(graph, name)
        if node.op_type == "QLinearConv":
            scale = numpy_helper.to_array(index.weights[node.input[4]]) * np.float32(factor)
            graph.initializer.append(numpy_helper.from_array(scale, "fault"))
            node.input[4] = "fault"
            return True
        if node.op_type == "MatMulInteger":
            node = _reader(graph, name)
        _insert_after(graph, node, "Mul", np.float32(factor))
        return True

    return plant


def _swap_channels(graph, name, index):
    node = _producer(graph, name)
    attributes = {entry.name: entry.i for entry in node.attribute}
    shape = index.weight_shape(node.input[3 if node.op_type == "QLinearConv" else 1])
    first = node.op_type in _CONVOLUTIONS or attributes.get("transB") or "N" in attributes
    order = np.arange(shape[0] if first else shape[-1])
    if order.size < 2:
        return False
    pair = np.random.default_rng(0).choice(order, 2, replace=False)
    order[pair] = pair[::-1]
    _insert_after(graph, node, "Gather", order, axis=1 if node.op_type in _CONVOLUTIONS else -1)
    return True


def _drop_bias(graph, name, index):
    node = _producer(graph, name)
    if len(node.input) > (slot := _BIAS_SLOTS.get(node.op_type, len(node.input))):
        del node.input[slot:]
        return True
    passed = ("Cast", "Mul", "QuantizeLinear", "DequantizeLinear")
    while (node := _reader(graph, name)) and node.op_type in passed:
        name = node.output[0]
    if not node or node.op_type != "Add" or index.constants.isdisjoint(node.input):
        return False
    node.op_type, node.input[:] = "Identity", [name]
    return True


KINDS = {
    "dropped bias": _drop_bias,
    "two channels swapped": _swap_channels,
    "scale 10% off": _scaled(1.1),
    "scale 2% off": _scaled(1.02),
}


def spoilt(proto, kind, name, index):
    """Give a copy with a fault in the layer that makes `name`, or None if it has nothing to spoil."""
    copy = onnx.ModelProto()
    copy.CopyFrom(proto)
    return copy if KINDS[kind](copy.graph, name, index) else None
