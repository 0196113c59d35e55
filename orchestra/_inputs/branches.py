"""Inputs that choose which branch of an `If` runs."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import onnx

from orchestra._graph.index import SAME_VALUES, GraphIndex, Use
from orchestra._graph.walk import attribute, subgraphs
from orchestra.plugin import Finding, Tensor

_TESTS: dict[str, Callable[[float, float], bool]] = {
    "Equal": operator.eq,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
}
_KEEP_THE_VALUE = (SAME_VALUES | {"Gather", "Slice"}) - {"QuantizeLinear", "DequantizeLinear"}


class Switch(NamedTuple):
    """An `If` whose condition is one input, or a comparison of that with a number."""

    node: onnx.NodeProto
    negated: bool = False
    test: Use | None = None
    number: float = 0

    def takes_then(self, value: float) -> bool:
        if self.test is None:
            return bool(value) != self.negated
        sides = (self.number, value) if self.test.slot else (value, self.number)
        return _TESTS[self.test.node.op_type](*sides) != self.negated

    def values(self) -> list[float]:
        """Give values on both sides of the test, with the one that it names first."""
        return [self.number, self.number + 1, self.number - 1] if self.test else [1, 0]

    def branch(self, then: bool) -> onnx.GraphProto:
        graph: onnx.GraphProto = attribute(
            self.node, "then_branch" if then else "else_branch", onnx.GraphProto()
        )
        return graph


def find_switches(graph: GraphIndex | None, inputs: Sequence[Tensor]) -> dict[str, list[Switch]]:
    if graph is None or not graph.branches:
        return {}
    single = [t for t in inputs if t.kind == "tensor" and t.dtype != "string" and set(t.shape or ()) <= {1}]
    return {t.name: found for t in single if (found := list(_switches(graph, t.name, False, None)))}


def _switches(graph: GraphIndex, name: str, negated: bool, test: Use | None) -> Iterator[Switch]:
    for use in graph.uses(name, _KEEP_THE_VALUE):
        kind = use.node.op_type
        if kind == "If":
            yield Switch(use.node, negated, test, (graph.number(test.other) or 0) if test else 0)
        elif kind == "Not" and not negated:
            yield from _switches(graph, use.node.output[0], True, test)
        elif kind in _TESTS and not (test or negated) and graph.number(use.other) is not None:
            yield from _switches(graph, use.node.output[0], False, use)


def tested_value(switches: Sequence[Switch]) -> float:
    """Give the value that the outermost test asks for."""
    first = switches[0]
    return next((value for value in first.values() if first.takes_then(value) != first.negated), 1)


def taken(switches: Mapping[str, Sequence[Switch]], values: Mapping[str, float]) -> dict[str, bool]:
    """Give the value of each condition that these values of the inputs decide."""
    return {s.node.input[0]: s.takes_then(value) for name, value in values.items() for s in switches[name]}


def branch_notes(name: str, switches: Sequence[Switch], values: Sequence[Any]) -> Iterator[Finding]:
    """Say which side of an input's first `If` runs, and how to run the other."""
    switch, key = switches[0], f"inputs.{name}"
    sides = {switch.takes_then(value) for value in values}
    which = f'the If "{switch.node.name}"' if switch.node.name else "its If"
    if len(sides) != 1:
        if sides:
            yield Finding(
                code="branch", severity="info", key=key, message=f"{name}: both branches of {which} run"
            )
        return
    then = sides.pop()
    ran, other = (
        f"{'then' if side else 'else'} branch ({_count(switch.branch(side))})" for side in (then, not then)
    )
    shown = str(bool(values[0])).lower() if switch.test is None else f"{values[0]:.10g}"
    message = f"{name}: {shown} runs the {ran} of {which}; its {other} is neither timed nor checked"
    hint = f"To run that one, set {key}.value."
    yield Finding(code="branch", severity="info", key=key, message=message, hint=hint)


def _count(graph: onnx.GraphProto) -> str:
    nodes = sum(len(part.node) for part in (graph, *subgraphs(graph.node)))
    return f"{nodes:,} node" if nodes == 1 else f"{nodes:,} nodes"
