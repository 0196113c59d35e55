"""The work of each node of a graph, from its operator and shapes.

A product or convolution costs its multiply-adds, and any other node the elements that it handles.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import onnx
import onnx.inliner

from orchestra._graph.walk import all_graphs, attribute, declared_shape, subgraphs

StaticShape = tuple[int, ...]

_LARGEST_KEPT_ELEMENTS = 256  # Shape inference reads shapes and axes, and never a weight.
_GUESSED_DEPTH = 64
_SHAPES = {"Shape", "Size"}
_FREE = {*_SHAPES, "Constant", "Flatten", "Identity", "If", "Loop", "Reshape", "Scan", "Squeeze", "Unsqueeze"}
_CONVERSIONS = {"Cast", "DequantizeLinear", "QuantizeLinear"}
_CONVERSION_COST = 0.25  # Most are folded into a neighbour.
_SELECTIONS = {"Gather", "GatherBlockQuantized", "GatherElements", "GatherND", "Slice"}
_RECURRENT = {"GRU", "LSTM", "RNN", "DynamicQuantizeLSTM"}
_SECOND_OPERAND = {"QLinearConv": 3, "QLinearMatMul": 3, "QGemm": 3}


@dataclass(frozen=True, kw_only=True)
class NodeWork:
    name: str
    operator: str
    reads: tuple[str, ...]
    writes: tuple[str, ...]
    work: float
    constant: bool
    """Whether it depends on no input, so that the runtime does it once."""


def family(operator: str) -> str:
    """Give one name to the operators that the runtime's rewriting turns into each other."""
    if "Conv" in operator:
        return "Conv"
    return "MatMul" if _is_product(operator) or "Attention" in operator else operator


def _is_product(operator: str) -> bool:
    return "MatMul" in operator or "Gemm" in operator


def steps(proto: onnx.ModelProto, inputs: Mapping[str, StaticShape]) -> list[NodeWork]:
    """Give every node, after those that it reads from. The body of a loop or a branch counts once."""
    model = _shaped(proto, inputs)
    sizes = _Sizes(model)
    varying = set(inputs) or {value.name for value in proto.graph.input}
    varying |= {value.name for graph in subgraphs(model.graph.node) for value in graph.input}
    found = []
    for node in _in_order(model.graph.node):
        inner = [value.name for graph in subgraphs([node]) for value in graph.output]
        reads = tuple(filter(None, [*node.input, *inner]))
        constant = varying.isdisjoint(reads)
        sizes.note(node, [name for name in reads if constant or name in varying])
        if not constant:
            varying.update(node.output)
        found.append(
            NodeWork(
                name=node.name,
                operator=node.op_type,
                reads=reads,
                writes=tuple(filter(None, node.output)),
                work=0 if constant else sizes.work(node),
                constant=constant,
            )
        )
    return found


def _in_order(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        for entry in node.attribute:
            yield from _in_order(entry.g.node)
        yield node


def _shaped(proto: onnx.ModelProto, inputs: Mapping[str, StaticShape]) -> onnx.ModelProto:
    """Give a copy without weights, in which every shape that follows from the inputs' is written down."""
    model = onnx.ModelProto(
        ir_version=max(proto.ir_version, 4), opset_import=proto.opset_import, functions=proto.functions
    )
    graph, describe = model.graph, onnx.helper.make_tensor_value_info
    graph.node.extend(proto.graph.node)
    for node in graph.node:
        if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            node.domain = ""  # Inference stops at the runtime's own, which 16-bit models use.
    graph.output.extend(onnx.ValueInfoProto(name=value.name) for value in proto.graph.output)
    weights = {tensor.name for tensor in proto.graph.initializer}
    for value in proto.graph.input:
        if value.name in inputs:
            graph.input.append(describe(value.name, value.type.tensor_type.elem_type, inputs[value.name]))
        elif value.name not in weights:
            graph.input.append(value)
    for tensor in proto.graph.initializer:
        if math.prod(tensor.dims) > _LARGEST_KEPT_ELEMENTS or tensor.external_data:
            graph.input.append(describe(tensor.name, tensor.data_type, tensor.dims))
        else:
            graph.initializer.append(tensor)
    graph.value_info.extend(value for value in proto.graph.output if _known(value))
    # The runtime loads graphs that onnx rejects. Sizes are then followed from node to node.
    with contextlib.suppress(RuntimeError, ValueError, onnx.checker.ValidationError):
        model = onnx.inliner.inline_local_functions(model) if model.functions else model
    with contextlib.suppress(RuntimeError, ValueError, onnx.shape_inference.InferenceError):
        model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    return model


def _known(value: onnx.ValueInfoProto) -> bool:
    shape = declared_shape(value.type)
    return shape is not None and all(isinstance(size, int) for size in shape)


class _Sizes:
    """How many elements each tensor has. Where inference gives up, it follows from the node's inputs."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._shapes: dict[str, StaticShape] = {}
        for graph in all_graphs(model):
            self._shapes |= {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}
            for value in filter(_known, (*graph.input, *graph.value_info, *graph.output)):
                self._shapes[value.name] = tuple(dim.dim_value for dim in value.type.tensor_type.shape.dim)
        self._elements: dict[str, float] = {name: math.prod(shape) for name, shape in self._shapes.items()}

    def note(self, node: onnx.NodeProto, sources: list[str]) -> None:
        for name in node.output:
            if name not in self._elements:
                self._elements[name] = self._guess(node, sources)

    def work(self, node: onnx.NodeProto) -> float:
        operator = node.op_type
        read, written = self._largest(node.input), self._largest(node.output)
        if operator in _FREE:
            return 0
        if operator in _CONVERSIONS:
            return written * _CONVERSION_COST
        if operator in _SELECTIONS:
            return written
        if operator == "EPContext":  # The least that it can do.
            return sum(self._elements.get(name, 1) for name in (*node.input, *node.output))
        if family(operator) == "Conv" and (weight := self._second(node)):
            positions = self._largest(node.input[:1]) if "Transpose" in operator else written
            return positions * math.prod(weight[1:])
        if _is_product(operator):
            return written * self._depth(node)
        if operator == "GroupQueryAttention":
            return self._attention(node)
        if operator in _RECURRENT or operator == "Einsum" or "Attention" in operator or "MoE" in operator:
            return self._with_weights(node)
        return max(read, written)

    def _attention(self, node: onnx.NodeProto) -> float:
        """Each element of the queries meets every position twice: its key, and then its value."""
        *_, past, head = self._shapes.get(node.input[3]) or (0, _GUESSED_DEPTH)
        queries = self._largest(node.output[:1])
        return float(2 * queries * (past + queries / (attribute(node, "num_heads") * head)))

    def _with_weights(self, node: onnx.NodeProto) -> float:
        """Every row of the first input meets every element of the largest other one."""
        first = self._shapes.get(node.input[0])
        rows = self._largest(node.input[:1]) / max(first[-1] if first else _GUESSED_DEPTH, 1)
        return rows * max(self._largest(node.input[1:]), self._largest(node.input[:1]))

    def _depth(self, node: onnx.NodeProto) -> int:
        """Give the length of the sums in a product."""
        if depth := attribute(node, "K"):
            return int(depth)
        if first := self._shapes.get(node.input[0]):
            return first[-2] if attribute(node, "transA") and len(first) > 1 else first[-1]
        if second := self._second(node):
            return second[-2] if not attribute(node, "transB") and len(second) > 1 else second[-1]
        return _GUESSED_DEPTH

    def _guess(self, node: onnx.NodeProto, sources: list[str]) -> float:
        kind, second = family(node.op_type), self._second(node)
        if node.op_type in _SHAPES:
            return 1
        first = self._largest(node.input[:1])
        if _is_product(node.op_type) and (second or attribute(node, "N")):
            width = attribute(node, "N") or second[0 if attribute(node, "transB") else -1]
            return float(first * width / max(self._depth(node), 1))
        if kind == "Conv" and len(second) > 1:
            channels = max(second[1] * attribute(node, "group", 1), 1)
            return float(first * second[0] / channels / math.prod(attribute(node, "strides", [])))
        if node.op_type == "Gather" and (table := self._shapes.get(node.input[0])):
            return self._largest(node.input[1:]) * math.prod(table[1:])
        if node.op_type == "GatherBlockQuantized" and (table := self._shapes.get(node.input[2])):
            return self._largest(node.input[1:2]) * table[-1] * int(attribute(node, "block_size", 128))
        if node.op_type == "GroupQueryAttention":  # With no keys, its first input holds all three.
            heads, others = (
                attribute(node, "num_heads"),
                0 if node.input[1] else attribute(node, "kv_num_heads"),
            )
            return float(first * heads / (heads + 2 * others))
        return self._largest(sources)

    def _second(self, node: onnx.NodeProto) -> StaticShape:
        position = _SECOND_OPERAND.get(node.op_type, 1)
        return self._shapes.get(node.input[position], ()) if position < len(node.input) else ()

    def _largest(self, names: Iterable[str]) -> float:
        return max((self._elements.get(name, 1) for name in names if name), default=1)
