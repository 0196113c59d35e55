"""A model's twin, which rounds its weights and the results of its arithmetic as a provider might."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial

import numpy as np
import onnx

from orchestra._graph.element_types import FLOATS, element_types
from orchestra._graph.model import Model
from orchestra._graph.walk import fed_inputs
from orchestra._graph.wiring import MOVES, SHAPE_READERS, sorted_nodes
from orchestra._protocol.tensors import Value
from orchestra._reference.reach import Reach, find_reach
from orchestra._reference.rewriting import FLOAT, OPSET_WITH_WHERE, PREFIX, ModelCopy, set_nodes
from orchestra._reference.rounding import EXACT, FLOAT_BITS, Rounding
from orchestra._runtime.values import run_unbound
from orchestra.plugin import Approximation

_LEAN = f"{PREFIX}lean"
_APPROXIMATE = f"{PREFIX}approximate"
_RANGES = {"Tanh": 2.0, "Sigmoid": 1.0, "Erf": 2.0, "Softmax": 1.0}
_WAVES = 4099.0
# Their float inputs after the first are settings, such as a scale, which providers keep exact.
# MatMulNBits packs its scales when it loads, and gives zeros if they are computed.
_FIRST_INPUT_ONLY = {
    "Resize",
    "Upsample",
    "Pow",
    "QuantizeLinear",
    "NonMaxSuppression",
    "Dropout",
    "MatMulNBits",
}
_NO_INPUT = {"Range", "OneHot", "Cast", "CastLike", "DequantizeLinear", "Loop", "Scan", "If", "Equal"}
_APPROXIMATED = {"Softmax", "Sigmoid", "Gelu", "FastGelu", "BiasGelu", "QuickGelu", "Erf"}


class Twin:
    """One session serves every precision, since the bits to keep are inputs."""

    def __init__(
        self,
        model: Model,
        custom_ops: str | None,
        exposed: Iterable[str] = (),
        reach: Reach | None = None,
        approximations: Iterable[Approximation] = (),
    ) -> None:
        """`exposed` are inner tensors to give as outputs too. Raises what the runtime does."""
        copy = ModelCopy(model)
        fed = {value.name for value in fed_inputs(copy.proto)}
        _Rounder(copy, reach or find_reach(model, model), approximations).rewrite(copy.proto.graph, fed)
        self.session = copy.session(custom_ops, twin_settings(EXACT, 0), exposed)

    def run(self, inputs: Mapping[str, Value], rounding: Rounding, draw: int = 0) -> dict[str, Value]:
        return run_unbound(self.session, {**inputs, **twin_settings(rounding, draw)})


def twin_settings(rounding: Rounding, draw: int) -> dict[str, Value]:
    """Draw 0 rounds. Each later one keeps a bit more and doubles the error, which gives fresh errors
    of the same size, and still leaves alone the numbers that are exact, such as a mask's ones.
    """
    settings: dict[str, Value] = {}
    for kind, bits in rounding.by_kind().items():
        dropped = FLOAT_BITS - bits - draw
        settings[f"{PREFIX}{kind}_split"] = np.array(2.0 ** max(1, dropped) + 1, np.float32)
        gain = 0.0 if bits == FLOAT_BITS else (-2.0) ** draw
        settings[f"{PREFIX}{kind}_gain"] = np.array(gain, np.float32)
    # An approximated Softmax does not sum to 1, an error that no later sum averages away.
    lean = 0.0 if rounding.functions == FLOAT_BITS else (-1) ** draw * 2.0**-rounding.functions / 4
    settings[_LEAN] = np.array(1 - lean, np.float32)
    settings[_APPROXIMATE] = np.array(0 if rounding == EXACT else (-1) ** draw, np.float32)
    return settings


class _Rounder:
    """Rounds each float that arithmetic reads, unless it only serves to work out shapes."""

    def __init__(self, copy: ModelCopy, reach: Reach, approximations: Iterable[Approximation]) -> None:
        self._errors = {each.operator: each.error for each in approximations if each.when == "always"}
        self._copy = copy
        self._reach = reach
        self._types: dict[str, int] = {}
        self._varying: set[str] = set()
        """Tensors that depend on the values of the inputs."""
        self._weight_kinds = dict(reach.weight_kinds)

    def rewrite(self, graph: onnx.GraphProto, varying: set[str], all_plain: bool | None = None) -> None:
        """A subgraph is `all_plain` or not as its node is."""
        self._varying |= varying
        outer = self._types
        self._types = element_types(graph, self._copy.opset, outer)
        nodes: list[onnx.NodeProto] = []
        rounded: dict[tuple[str, str], str] = {}
        for node in sorted_nodes(graph):
            plain = (
                self._reach.plain.issuperset(filter(None, node.output)) if all_plain is None else all_plain
            )
            inner = [entry.g for entry in node.attribute if entry.HasField("g")]
            for body in inner:
                self.rewrite(body, {value.name for value in body.input}, plain)
            if node.op_type in MOVES and node.input[0] in self._weight_kinds:
                self._weight_kinds[node.output[0]] = self._weight_kinds[node.input[0]]
            if inner or (node.op_type not in SHAPE_READERS and not self._varying.isdisjoint(node.input)):
                self._varying.update(filter(None, node.output))
                for slot, name in enumerate(node.input[: _slots_rounded(node)]):
                    if name and self._types.get(name) in FLOATS:
                        key = name, self._kind(name, plain=plain)
                        if key not in rounded:
                            rounded[key] = self._round(*key, nodes)
                        node.input[slot] = rounded[key]
            nodes.append(node)
            if node.op_type in _APPROXIMATED and self._types[node.output[0]] in FLOATS:
                self._round_result(node, nodes)
            if node.op_type in self._errors and self._types[node.output[0]] in FLOATS:
                self._approximate_result(node.op_type, nodes)
        set_nodes(graph, nodes)
        self._types = outer

    def _kind(self, name: str, *, plain: bool) -> str:
        """Give the kind of `Rounding` for a tensor, as a node that is `plain` or not reads it."""
        if name not in self._varying:
            return "plain_weights" if plain else self._weight_kinds.get(name, "weights")
        if plain:
            return "plain_values"
        # Rows of a table are as coarse as the table, where that is coarser than values are.
        return "weights" if self._weight_kinds.get(name) == "weights" else "values"

    def _round_result(self, node: onnx.NodeProto, nodes: list[onnx.NodeProto]) -> None:
        name, unrounded = node.output[0], f"{PREFIX}unrounded/{node.output[0]}"
        node.output[0], self._types[unrounded] = unrounded, self._types[name]
        self._round(unrounded, "functions", nodes, leans=node.op_type == "Softmax")
        nodes[-1].output[0] = name

    def _approximate_result(self, operator: str, nodes: list[onnx.NodeProto]) -> None:
        """Add to the last node's result an error that does not shrink with the value, as a table's does."""
        add, constant = partial(self._copy.add, nodes), partial(self._copy.constant, nodes)
        name = nodes[-1].output[0]
        nodes[-1].output[0] = f"{PREFIX}exact/{name}"
        exact = add("Cast", nodes[-1].output[0], to=FLOAT)
        if operator in _RANGES:
            span = constant(_RANGES[operator])
        else:
            span = add("Sub", add("ReduceMax", exact, keepdims=0), add("ReduceMin", exact, keepdims=0))
        # Half of the worst error is a typical one, and a fast wave gives each value its own.
        size = add("Mul", add("Mul", span, constant(self._errors[operator] / 2)), _APPROXIMATE)
        wave = add("Sin", add("Add", add("Mul", exact, constant(_WAVES)), _APPROXIMATE))
        add("Cast", add("Add", exact, add("Mul", wave, size)), to=self._types[name])
        nodes[-1].output[0] = name

    def _round(self, name: str, setting: str, nodes: list[onnx.NodeProto], *, leans: bool = False) -> str:
        def add(operator: str, *inputs: str, to: int | None = None) -> str:
            return self._copy.add(nodes, operator, *inputs, to=to)

        kind = self._types[name]
        exact = name if kind == FLOAT else add("Cast", name, to=FLOAT)
        # Veltkamp's splitting keeps the leading bits. Unlike a cast, it overflows no sooner than a float.
        scaled = add("Mul", exact, f"{PREFIX}{setting}_split")
        leading = add("Sub", scaled, add("Sub", scaled, exact))
        result = add("Add", exact, add("Mul", add("Sub", leading, exact), f"{PREFIX}{setting}_gain"))
        if leans:
            result = add("Mul", result, _LEAN)
        if self._copy.opset >= OPSET_WITH_WHERE:  # Infinity, and a fill value near it, have become NaN.
            result = add("Where", add("IsNaN", result), exact, result)
        return result if kind == FLOAT else add("Cast", result, to=kind)


def _slots_rounded(node: onnx.NodeProto) -> int:
    if node.op_type in MOVES or node.op_type in _NO_INPUT or node.op_type.startswith("QLinear"):
        return 0
    return 1 if node.op_type in _FIRST_INPUT_ONLY else len(node.input)
