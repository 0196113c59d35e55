"""Finding which outputs of a model feed which of its inputs at the next step."""

from __future__ import annotations

import re
from collections import ChainMap, Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import onnx

from orchestra._graph.index import producers_in
from orchestra._graph.model import Model
from orchestra._graph.walk import attribute
from orchestra.plugin import Tensor

Route = Literal[
    "name", "copied", "cut", "joined", "slid", "scattered", "ring", "buffered", "windowed", "recurrent"
]
"""How an output comes from its input.

`joined` adds positions, `slid` then drops the oldest, and `scattered` writes them in place, as `ring` does
round and round. `buffered` is an attention operator that takes either a growing cache or a large buffer, and
`windowed` one that evicts from a small buffer. `name` has only the names to go by.
"""

# (operator, output): the input that it carries on.
_CARRIES: dict[tuple[str, int], tuple[int, Route]] = {
    ("GroupQueryAttention", 1): (3, "buffered"),
    ("GroupQueryAttention", 2): (4, "buffered"),
    ("MultiHeadAttention", 1): (6, "joined"),
    ("MultiHeadAttention", 2): (7, "joined"),
    ("Attention", 1): (4, "joined"),
    ("Attention", 2): (5, "joined"),
    ("LSTM", 1): (5, "recurrent"),
    ("LSTM", 2): (6, "recurrent"),
    ("GRU", 1): (5, "recurrent"),
    ("RNN", 1): (5, "recurrent"),
    ("ScatterND", 0): (0, "scattered"),
    ("ScatterElements", 0): (0, "scattered"),
    ("TensorScatter", 0): (0, "scattered"),
}
_MOVES = frozenset(
    {"Identity", "Cast", "QuantizeLinear", "DequantizeLinear", "Transpose", "Reshape", "Squeeze", "Unsqueeze"}
    | {"Gather", "Split"}
)
_POSITION_AXIS = -2
_TIME_WORDS = re.compile(
    r"(?<![a-z])(past_key_values|past|present|new|next|prev|updated|initial|final|in|out|input|output)(?![a-z])"
)
_STATE_WORDS = re.compile(r"past|state|cache", re.IGNORECASE)


@dataclass(frozen=True)
class Pair:
    input: Tensor
    output: Tensor
    route: Route = "name"
    axis: int = _POSITION_AXIS
    window: int = 0
    """The positions that a `windowed` cache must hold."""


def sounds_like_state(name: str) -> bool:
    return bool(_STATE_WORDS.search(name))


def find_pairs(model: Model) -> list[Pair]:
    """Pair by the graph. Names settle what it leaves open, since sixty caches may share one shape."""
    inputs = {tensor.name: tensor for tensor in model.info.inputs}
    producers = model.index.outer_producers if model.index else {}
    found = [
        pair
        for output in model.info.outputs
        for name, place in dict(_origins(output.name, producers)).items()
        if name in inputs
        and place.route not in ("copied", "cut")
        and fits(pair := Pair(inputs[name], output, place.route, place.axis, place.window))
    ]
    uses = Counter(tensor for pair in found for tensor in (pair.input, pair.output))
    pairs = {p.input.name: p for p in found if uses[p.input] == uses[p.output] == 1}
    traced = {(pair.input, pair.output): pair for pair in found}
    taken = {pair.output for pair in pairs.values()}
    for pair in pairs_by_name(model.info.inputs, model.info.outputs):
        if pair.input.name not in pairs and pair.output not in taken:
            pairs[pair.input.name] = traced.get((pair.input, pair.output), pair)
    return [pairs[name] for name in inputs if name in pairs]


def pairs_by_name(inputs: tuple[Tensor, ...], outputs: tuple[Tensor, ...]) -> list[Pair]:
    """`past_key_values.0.key` goes with `present.0.key`, `state` with `stateN`, and `h0` with `hn`."""
    by_stem = defaultdict(list)
    for output in outputs:
        for stem in {_stem(output.name), _stem(output.name).removesuffix("n")} - {""}:
            by_stem[stem].append(output)
    pairs = []
    for tensor in inputs:
        stem = _stem(tensor.name)
        named = by_stem.get(stem) or by_stem.get(stem.removesuffix("0"), [])
        if len(fitting := [output for output in named if fits(Pair(tensor, output))]) == 1:
            pairs.append(Pair(tensor, fitting[0]))
    uses = Counter(pair.output for pair in pairs)
    return [pair for pair in pairs if uses[pair.output] == 1]


def fits(pair: Pair) -> bool:
    """Say whether the output could be fed to the input, were it cut to length along one axis."""
    first, second = pair.input, pair.output
    if first.dtype != second.dtype or not (first.bindable and second.bindable):
        return False
    if first.shape is None or second.shape is None:
        return True
    return len(first.shape) == len(second.shape) and len(differing_axes(first, second)) <= 1


def differing_axes(first: Tensor, second: Tensor) -> list[int]:
    sizes = enumerate(zip(first.shape or (), second.shape or (), strict=False))
    return [axis for axis, (a, b) in sizes if isinstance(a, int) and isinstance(b, int) and a != b]


def _stem(name: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", _TIME_WORDS.sub("", name.lower())))


def _origins(output: str, producers: dict[str, onnx.NodeProto]) -> Iterator[tuple[str, _Place]]:
    """Walk back from an output, through operators that only move values, to what no node makes."""
    start = _Place(output, 0, "copied", _POSITION_AXIS)
    scopes, stack, seen = [ChainMap(producers)], [start], {start}
    while stack:
        place = stack.pop()
        if place.name not in scopes[place.scope]:
            yield place.name, place
            continue
        node = scopes[place.scope][place.name]
        slot = list(node.output).index(place.name)
        before = list(_before(node, slot, place))
        for branch in (entry.g for entry in node.attribute if node.op_type == "If"):
            if slot < len(branch.output):
                scopes.append(scopes[place.scope].new_child(producers_in(branch)))
                before.append(replace(place, name=branch.output[slot].name, scope=len(scopes) - 1))
        stack += [each for each in before if each.name and each not in seen]
        seen.update(before)


@dataclass(frozen=True)
class _Place:
    name: str
    scope: int
    route: Route
    """What lies between here and the output."""
    axis: int
    window: int = 0


def _before(node: onnx.NodeProto, slot: int, place: _Place) -> Iterator[_Place]:
    operator, inputs = node.op_type, list(node.input)
    if carries := _CARRIES.get((operator, slot)):
        place = replace(place, route=carries[1])
        if attribute(node, "sliding_window_cache", 0):
            place = replace(place, route="windowed", window=attribute(node, "local_window_size", 0))
        elif operator == "TensorScatter":
            is_ring = attribute(node, "mode", b"") in (b"circular", "circular")
            place = replace(place, route="ring" if is_ring else "scattered", axis=attribute(node, "axis", -2))
        yield from (replace(place, name=name) for name in inputs[carries[0] :][:1])
    elif operator == "Concat":
        if len(inputs) > 1 and place.route in ("copied", "cut"):
            route: Route = "joined" if place.route == "copied" else "slid"
            place = replace(place, route=route, axis=attribute(node, "axis", 0))
        yield from (replace(place, name=name) for name in inputs)
    elif operator == "Slice" and inputs:
        yield replace(place, name=inputs[0], route="cut" if place.route == "copied" else place.route)
    elif operator in _MOVES and inputs:
        yield replace(place, name=inputs[0])
