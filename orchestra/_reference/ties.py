"""A copy of a model that decides each near-tie the other way, to show what follows from it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np
import onnx

from orchestra._graph.element_types import FLOATS, element_types
from orchestra._graph.model import Model
from orchestra._graph.walk import attribute
from orchestra._graph.wiring import MOVES, sorted_nodes
from orchestra._protocol.tensors import Value
from orchestra._reference.rewriting import FLOAT, OPSET_WITH_WHERE, PREFIX, ModelCopy, set_nodes
from orchestra._runtime.values import run_unbound

_DECISIONS = {"ArgMax", "ArgMin", "TopK", "Hardmax", "Round", "Floor", "Ceil", "Sign", "Cast"}
_DECISIONS |= {"Less", "LessOrEqual", "Greater", "GreaterOrEqual"}
_SHARE, _TURNS = f"{PREFIX}share", f"{PREFIX}turns"
_LEAST_SHARE = 3e-5  # Providers approximate functions to about a third of this.
_LEAST_BITS = 8
_FILL = 9000.0
_PATTERNS = (8.0, 13.0)
_OPSET_WITH_GATHER_ELEMENTS = 11


class TieBreaker:
    """It shifts the scores that each decision reads, and leaves them as they are for all other readers."""

    def __init__(self, model: Model, custom_ops: str | None) -> None:
        """Raises what the runtime does."""
        self._session = None
        if (index := model.index) and any(_decides(node) for node in index.nodes):
            copy = ModelCopy(model)
            if copy.opset >= OPSET_WITH_WHERE and _shift_decisions(copy, index.varying):
                self._session = copy.session(custom_ops, [_SHARE, _TURNS])

    def answers(self, inputs: Mapping[str, Value], bits: int) -> Iterator[dict[str, Value]]:
        """Shift as rounding to `bits` can. Each pattern is run both ways, so that one flips a tie."""
        share = max(_LEAST_SHARE, 2 * 2.0 ** -max(bits, _LEAST_BITS))
        for turns in _PATTERNS if self._session else ():
            for sign in (1, -1):
                settings = {_SHARE: sign * share, _TURNS: turns / share}
                scalars = {name: np.array(value, np.float32) for name, value in settings.items()}
                yield run_unbound(self._session, {**inputs, **scalars})


def _decides(node: onnx.NodeProto) -> bool:
    return node.op_type in _DECISIONS and attribute(node, "to") not in FLOATS


def _shift_decisions(copy: ModelCopy, varying: set[str]) -> bool:
    graph, nodes, changed = copy.proto.graph, list[onnx.NodeProto](), False
    types, inexact = element_types(graph, copy.opset), set[str]()
    for node in sorted_nodes(graph):
        shifted = [slot for slot, name in enumerate(node.input) if name in inexact] if _decides(node) else []
        if node.op_type == "TopK" and copy.opset < _OPSET_WITH_GATHER_ELEMENTS:
            shifted = []
        scores = node.input[0] if shifted else ""
        copies = node.op_type in MOVES or node.op_type in ("Cast", "TopK")
        computes = not inexact.isdisjoint(node.input) if copies else node.op_type not in _DECISIONS
        inexact.update(n for n in node.output if computes and n in varying and types.get(n) in FLOATS)
        for slot in shifted[:1]:
            node.input[slot] = _shifted(copy, nodes, node.input[slot], types[node.input[slot]])
            changed = True
        nodes.append(node)
        if shifted and node.op_type == "TopK":
            values, node.output[0] = node.output[0], f"{PREFIX}shifted/{node.output[0]}"
            copy.add(nodes, "GatherElements", scores, node.output[1], axis=attribute(node, "axis", -1))
            nodes[-1].output[0] = values
    set_nodes(graph, nodes)
    return changed


def _shifted(copy: ModelCopy, nodes: list[onnx.NodeProto], name: str, kind: int) -> str:
    """Add a share of each score's size and of the usual size, times a quick sine of the score."""

    def add(operator: str, *inputs: str, **attributes: int) -> str:
        return copy.add(nodes, operator, *inputs, **attributes)

    score = add("Cast", name, to=FLOAT)
    size = add("Abs", score)
    live = add("Where", add("Less", size, copy.constant(nodes, _FILL)), size, copy.constant(nodes, 0))
    usual = add("ReduceMean", live, keepdims=0)
    pattern = add("Sin", add("Add", add("Mul", add("Div", score, usual), _TURNS), copy.constant(nodes, 1)))
    moved = add("Add", score, add("Mul", add("Mul", add("Add", size, usual), _SHARE), pattern))
    # An exact zero, as a Relu gives, is on no edge.
    moved = add("Where", add("Greater", size, copy.constant(nodes, 0)), moved, score)
    return add("Cast", add("Where", add("IsNaN", moved), score, moved), to=kind)
