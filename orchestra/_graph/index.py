"""The index of a model's graph, and following a value through it."""

from __future__ import annotations

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray

from orchestra._graph.walk import all_graphs, attribute, declared_shape, fed_inputs, weight_names
from orchestra._graph.wiring import SHAPE_READERS, reads, sorted_nodes

Shape = tuple[int | str | None, ...]

SAME_SHAPE = frozenset({"Identity", "Cast", "CastLike", "DequantizeLinear", "QuantizeLinear"})
SAME_VALUES = SAME_SHAPE | {"Reshape", "Squeeze", "Unsqueeze", "Flatten", "Transpose", "Expand", "Tile"}
MOVES_VALUES = SAME_VALUES | {"Slice", "Gather", "Split", "Concat"}
_LARGEST_CONSTANT = 64


def is_integer(dtype: str) -> bool:
    return dtype.startswith(("int", "uint"))


def words(name: str) -> set[str]:
    return set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()))


class Use(NamedTuple):
    node: onnx.NodeProto
    slot: int
    offset: int = 0
    """The sum of the integer constants added to the value on its way here."""

    def operand(self, slot: int) -> str:
        return str(self.node.input[slot]) if slot < len(self.node.input) else ""

    @property
    def other(self) -> str:
        return self.operand(1 if self.slot == 0 else 0)


class GraphIndex:
    """The producers and consumers of each value, the constants, and the running order.

    `Model.index` builds it once. Everyone shares it, so nobody may change it or its `proto`.
    """

    def __init__(self, proto: onnx.ModelProto) -> None:
        self.proto = proto
        graphs = all_graphs(self.proto)
        self.inputs = {value.name: declared_shape(value.type) for value in fed_inputs(proto)}
        self.outputs = tuple(value.name for value in proto.graph.output)
        self.weights = {tensor.name: tensor for graph in graphs for tensor in graph.initializer}
        self.branches = len(graphs) > 1
        self.outer_producers = producers_in(proto.graph)
        """Those of the main graph alone. Branches may reuse its names, and each other's."""
        self.producers = dict(self.outer_producers)
        for graph in graphs[1:]:
            self.producers |= producers_in(graph)
        self.consumers: dict[str, list[Use]] = defaultdict(list)
        for node in (node for graph in graphs for node in graph.node if node.output):
            for slot, name in enumerate(node.input):
                if name:
                    self.consumers[name].append(Use(node, slot))
            if node.op_type == "Constant" and (tensor := constant_tensor(node)) is not None:
                self.weights[node.output[0]] = tensor

    @cached_property
    def nodes(self) -> list[onnx.NodeProto]:
        """The main graph's nodes in running order. A node's "place" is its position here."""
        return sorted_nodes(self.proto.graph)

    @cached_property
    def reads(self) -> list[list[str]]:
        """What the node at each place reads, its subgraphs included."""
        return [reads(node) for node in self.nodes]

    @cached_property
    def writes(self) -> list[tuple[str, ...]]:
        return [tuple(filter(None, node.output)) for node in self.nodes]

    @cached_property
    def places(self) -> dict[str, int]:
        """The place of each value's producer."""
        return {name: place for place, names in enumerate(self.writes) for name in names}

    @cached_property
    def constants(self) -> set[str]:
        """The main graph's values that follow from its weights alone."""
        found = weight_names(self.proto)
        for read, written in zip(self.reads, self.writes, strict=True):
            if found.issuperset(read):
                found.update(written)
        return found

    @cached_property
    def varying(self) -> set[str]:
        """The main graph's values that depend on the values of the inputs, and not just on their shapes."""
        found = set(self.inputs)
        for node, read, written in zip(self.nodes, self.reads, self.writes, strict=True):
            if node.op_type not in SHAPE_READERS and not found.isdisjoint(read):
                found.update(written)
        return found

    def uses(self, name: str, through: frozenset[str] = MOVES_VALUES) -> Iterator[Use]:
        """Where a value ends up, past the operators in `through`. `Add` is passed with a constant only."""
        queue, seen = deque([(name, 0)]), {name}
        while queue:
            value, offset = queue.popleft()
            for use in self.consumers.get(value, ()):
                operator = use.node.op_type
                added: float | None = 0
                if operator == "Add":
                    added = self.number(use.other)
                    added = added if added is not None and added.is_integer() else None
                if (
                    operator in through
                    and added is not None
                    and (use.slot == 0 or operator in ("Concat", "Add"))
                ):
                    fresh = [output for output in use.node.output if output not in seen]
                    seen.update(fresh)
                    queue.extend((output, offset + int(added)) for output in fresh)
                else:
                    yield use._replace(offset=offset)

    def origin(self, name: str, through: frozenset[str] = SAME_VALUES) -> str:
        seen = set()
        while (
            name not in seen and (node := self.producers.get(name)) and node.op_type in through and node.input
        ):
            seen.add(name)
            name = node.input[0]
        return name

    def made_by(self, name: str) -> str:
        node = self.producers.get(self.origin(name))
        return str(node.op_type) if node else ""

    def feeding_inputs(self, name: str) -> Iterator[str]:
        """The model inputs that a value is computed from, nearest first."""
        queue, seen = deque([name]), {name}
        while queue:
            value = queue.popleft()
            if value in self.inputs:
                yield value
            elif node := self.producers.get(value):
                queue.extend(source for source in node.input if source not in seen)
                seen.update(node.input)

    def constant(self, name: str) -> NDArray[Any] | None:
        """The numbers in a small constant, flattened."""
        tensor = self.weights.get(self.origin(name, SAME_VALUES - {"DequantizeLinear", "QuantizeLinear"}))
        if tensor is None or prod(tensor.dims) > _LARGEST_CONSTANT or tensor.external_data:
            return None
        try:
            return np.array(onnx.numpy_helper.to_array(tensor).real, dtype=np.float64).reshape(-1)
        except (ValueError, TypeError, KeyError):
            return None

    def number(self, name: str) -> float | None:
        values = self.constant(name)
        return float(values[0]) if values is not None and values.size == 1 else None

    def weight_shape(self, name: str) -> tuple[int, ...] | None:
        tensor = self.weights.get(self.origin(name, SAME_SHAPE))
        return None if tensor is None else tuple(tensor.dims)

    def shape(self, name: str) -> Shape | None:
        origin = self.origin(name, SAME_SHAPE)
        if origin in self.weights:
            return self.weight_shape(origin)
        return self.inputs[origin] if origin in self.inputs else self._inferred.get(name)

    @cached_property
    def _inferred(self) -> dict[str, Shape | None]:
        # Inference copies the model, so large weights go in as inputs of the same shape.
        graph = self.proto.graph
        small = [t for t in graph.initializer if prod(t.dims) <= _LARGEST_CONSTANT and not t.external_data]
        weights = [onnx.helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in graph.initializer]
        light = onnx.helper.make_graph(
            graph.node, "light", fed_inputs(self.proto) + weights, graph.output, small
        )
        try:
            model = onnx.helper.make_model(light, opset_imports=self.proto.opset_import)
            light = onnx.shape_inference.infer_shapes(model).graph
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
            light = graph
        return {value.name: declared_shape(value.type) for value in (*light.value_info, *light.output)}


def producers_in(graph: onnx.GraphProto) -> dict[str, onnx.NodeProto]:
    return {name: node for node in graph.node for name in node.output if name}


def constant_tensor(node: onnx.NodeProto) -> onnx.TensorProto | None:
    for name in ("value_int", "value_ints", "value_float", "value_floats"):
        if (value := attribute(node, name)) is not None:
            return onnx.numpy_helper.from_array(np.array(value))
    tensor: onnx.TensorProto | None = attribute(node, "value")
    return tensor


def inlined(proto: onnx.ModelProto) -> onnx.ModelProto:
    if not proto.functions:
        return proto
    from onnx.inliner import inline_local_functions

    try:
        return inline_local_functions(proto)
    except (RuntimeError, ValueError, onnx.checker.ValidationError):
        # The runtime says what is wrong with such a model when it loads it.
        return proto
