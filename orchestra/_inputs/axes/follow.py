"""One pass over a graph, which gathers what its operators demand of the inputs' free dimensions.

ONNX's own inference has no arithmetic, and never says which axes met. The demands only guide a guess, which
the reference then tries, so an operator with no rule here costs knowledge and never correctness.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import onnx

from orchestra._graph.index import constant_tensor
from orchestra._inputs.axes import layers, layouts, terms
from orchestra._inputs.axes.folding import FOLDS
from orchestra._inputs.axes.trace import LARGEST_VALUE, Demands, Form, ShapeTrace, TracedNode, UnknownError

_MOST_NODES = 10_000
"""A model repeats its layers, so later ones say nothing new about its inputs."""
_RULES = layouts.RULES | layers.RULES
# A rule is written for a valid node. Of any other, the runtime will say what is wrong.
_NOT_KNOWN = (UnknownError, LookupError, ValueError, TypeError, ArithmeticError, AttributeError)


def follow(graph: onnx.GraphProto, inputs: Mapping[str, Form], branches: Mapping[str, bool]) -> Demands:
    """`branches` holds the conditions whose value is known."""
    trace = ShapeTrace(shapes=dict(inputs))
    _visit(graph, trace, branches, iter(range(_MOST_NODES)))
    return trace.demands


def _visit(
    graph: onnx.GraphProto, trace: ShapeTrace, branches: Mapping[str, bool], budget: Iterator[int]
) -> None:
    for tensor in itertools.islice(graph.initializer, _MOST_NODES):
        trace.define(tensor.name, tensor)
    for node, _ in zip(graph.node, budget, strict=False):
        call = TracedNode(trace, node)
        try:
            if node.op_type == "If":
                _choice(call, branches, budget)
            elif node.op_type in ("Loop", "Scan"):
                _first_iteration(call, branches, budget)
            else:
                _apply(call)
        except _NOT_KNOWN:
            continue


def _apply(call: TracedNode) -> None:
    trace, operator, output = call.trace, call.node.op_type, call.node.output[0]
    if operator == "Constant":
        if (tensor := constant_tensor(call.node)) is not None:
            trace.define(output, tensor)
    elif operator == "Shape":
        _store(trace, output, call.shape()[call.attribute("start") : call.attribute("end")])
    elif operator == "Size":
        _store(trace, output, terms.product(call.shape()))
    elif operator in layers.KEEP_SHAPE or operator in _RULES:
        shape = call.shape() if operator in layers.KEEP_SHAPE else _RULES[operator](call)
        trace.shapes[output] = shape
        if operator == "Conv" or (operator in layers.KEEP_SHAPE and call.inputs[0] in trace.convolved):
            trace.convolved.add(output)
        if operator == "Split" or operator.startswith("Skip"):
            trace.shapes.update(dict.fromkeys(filter(None, call.node.output), shape))
        if operator in FOLDS and _is_small(shape):
            _store(trace, output, FOLDS[operator](call, shape))


def _is_small(shape: Form) -> bool:
    sizes = [size for size in shape if isinstance(size, int)]
    return len(sizes) == len(shape) <= 2 and math.prod(sizes) <= LARGEST_VALUE


def _store(trace: ShapeTrace, name: str, value: Any) -> None:
    trace.values[name] = np.asarray(value, object)
    trace.shapes[name] = trace.values[name].shape


def _first_iteration(call: TracedNode, branches: Mapping[str, bool], budget: Iterator[int]) -> None:
    body, shapes = call.attribute("body"), [call.maybe(slot) for slot in range(len(call.inputs))]
    count = call.attribute("num_scan_inputs", 0)
    axes = call.attribute("scan_input_axes") or [0] * count
    steps: terms.SizeTerm = None
    for slot, axis in enumerate(axes, len(shapes) - count):
        sizes = list(shapes[slot] or ())
        if sizes:
            steps = call.equal(steps, sizes.pop(axis))
            call.role(steps, "time")
            shapes[slot] = tuple(sizes)
    call.trace.shapes.update(zip((value.name for value in body.input), shapes, strict=True))
    _visit(body, call.trace, branches, budget)


def _choice(call: TracedNode, branches: Mapping[str, bool], budget: Iterator[int]) -> None:
    """Follow the branch that runs. When that depends on a size, the first is what the graph tests for."""
    trace, condition = call.trace, call.inputs[0]
    value = trace.value(condition)
    taken = branches.get(condition, value is None or value.item() != 0)
    graph = call.attribute("then_branch" if taken else "else_branch")
    _visit(graph, trace, branches, budget)
    for outer, inner in zip(call.node.output, graph.output, strict=True):
        trace.shapes[outer] = trace.shapes.get(inner.name)
        if (value := trace.value(inner.name)) is not None:
            trace.values[outer] = value
