"""The original with a conversion's rounding put into it, so that a remedy can be tried without converting."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import onnx

from orchestra._graph.index import GraphIndex
from orchestra._graph.model import Model
from orchestra._graph.walk import attribute
from orchestra._graph.wiring import is_heavy, sorted_nodes
from orchestra._locate.layers import are_floats, powers
from orchestra._locate.steps import Array, Conversion, Steps
from orchestra._protocol.tensors import Value
from orchestra._reference.estimates import Arrays, load_arrays
from orchestra._reference.rewriting import FLOAT, PREFIX, ModelCopy, set_nodes
from orchestra._runtime.values import run_unbound
from orchestra._verify.meanings import Meanings

Rounding = Mapping[str, Steps | Array | None]
"""An activation's steps, or a weight's values. What is None or not named stays as in the original."""

_PARTS = ("scale", "least", "most")


class Simulation:
    """Steps and weights are inputs of one session, so a trial costs only its inferences."""

    def __init__(
        self,
        original: Model,
        conversion: Conversion,
        feeds: Sequence[dict[str, Value]],
        custom_ops: str | None,
        on_progress: Callable[[], object],
    ) -> None:
        assert original.index is not None
        self.feeds = feeds
        self._original, self._graph, self._conversion = original, original.index, conversion
        self._on_progress, self._meanings = on_progress, Meanings(original)
        copy = ModelCopy(original)
        self._rounded = _add_rounding(copy, conversion)
        settings = [f"{PREFIX}{part}/{name}" for name in conversion.activations for part in _PARTS]
        exposed = [*conversion.activations, *self._rounded.values()]
        self._session = copy.session(custom_ops, settings, exposed, for_many_samples=True)
        self._expected = [self.outputs(feed, {}) for feed in feeds]

    def _run(self, feed: dict[str, Value], rounding: Rounding) -> Arrays:
        self._on_progress()
        inputs = dict(feed)
        for name, weight in self._conversion.weights.items():
            given = rounding.get(name)
            inputs[f"{PREFIX}weight/{name}"] = given if isinstance(given, np.ndarray) else weight.exact
        for name in self._conversion.activations:
            steps = rounding.get(name)
            for part in _PARTS:
                inputs[f"{PREFIX}{part}/{name}"] = np.array(getattr(steps, part, 0), np.float32)
        return load_arrays(run_unbound(self._session, inputs))

    def exact(self, feed: dict[str, Value]) -> Arrays:
        """Give the activations, with nothing rounded."""
        return self._run(feed, {})

    def outputs(self, feed: dict[str, Value], rounding: Rounding) -> Arrays:
        found = self._run(feed, rounding)
        return {name: found[self._rounded.get(name, name)] for name in self._graph.outputs}

    def error(self, rounding: Rounding) -> float:
        return self.error_of([self.outputs(feed, rounding) for feed in self.feeds])

    def error_of(self, answers: Sequence[Arrays]) -> float:
        """Give the error's power over the signal's in the worst output, or the worst part of a joined one."""
        sums: dict[tuple[str, int], Array] = {}
        for feed, actual, expected in zip(self.feeds, answers, self._expected, strict=True):
            for output in self._original.info.outputs:
                got, want = actual.get(output.name), expected[output.name]
                if not are_floats(got, want):
                    continue
                got, want = np.asarray(got), np.asarray(want)
                if got.shape != want.shape:
                    continue
                shown = self._meanings.shown(output, want.shape, feed)
                shown = np.broadcast_to(True if shown is None else shown, want.shape)
                parts = [(got, want, shown)]
                if joined := joints(self._graph, output.name):
                    parts = list(
                        zip(*(np.split(each, joined[1], joined[0]) for each in parts[0]), strict=True)
                    )
                for number, part in enumerate(parts):
                    sums[output.name, number] = sums.get((output.name, number), 0) + np.array(powers(*part))
        return max((float(error / signal) for signal, error in sums.values() if signal), default=0.0)


def joints(graph: GraphIndex, name: str) -> tuple[int, list[int]] | None:
    """Give the axis of a tensor that Concat made, and where each part after the first starts."""
    node = graph.producers.get(graph.origin(name, frozenset({"Identity"})))
    if node is None or node.op_type != "Concat":
        return None
    axis, starts = attribute(node, "axis"), [0]
    for part in node.input[:-1]:
        shape = graph.shape(part)
        if not shape or not isinstance(size := shape[axis], int):
            return None
        starts.append(starts[-1] + size)
    return axis, starts[1:]


def _add_rounding(copy: ModelCopy, conversion: Conversion) -> dict[str, str]:
    """Give the rounded tensor for each output that is rounded. A scale of 0 turns the rounding off."""
    graph, nodes = copy.proto.graph, list[onnx.NodeProto]()
    swapped = {name: f"{PREFIX}weight/{name}" for name in conversion.weights}
    graph.input.extend(onnx.helper.make_tensor_value_info(name, FLOAT, None) for name in swapped.values())
    half, zero = copy.constant(nodes, 0.5), copy.constant(nodes, 0.0)
    for name in conversion.activations:
        scale, least, most = (f"{PREFIX}{part}/{name}" for part in _PARTS)
        count = copy.add(nodes, "Floor", copy.add(nodes, "Add", copy.add(nodes, "Div", name, scale), half))
        count = copy.add(nodes, "Min", copy.add(nodes, "Max", count, least), most)
        is_on = copy.add(nodes, "Greater", scale, zero)
        swapped[name] = copy.add(nodes, "Where", is_on, copy.add(nodes, "Mul", count, scale), name)
    partly = {name for name, each in conversion.activations.items() if each.also_float}
    for node in graph.node:
        for slot, name in enumerate(node.input):
            if name not in partly or is_heavy(node):
                node.input[slot] = swapped.get(name, name)
    graph.node.extend(nodes)
    set_nodes(graph, sorted_nodes(graph))
    return {each.name: swapped[each.name] for each in graph.output if each.name in swapped.keys() - partly}
