"""Inputs that describe other inputs, or the whole request: lengths, positions, sizes, rates and flags."""

from __future__ import annotations

from collections.abc import Sequence

from orchestra._graph.index import SAME_VALUES, GraphIndex, Shape, is_integer, words
from orchestra._graph.walk import attribute
from orchestra._inputs.axes.terms import InputAxis
from orchestra._inputs.branches import Switch, tested_value
from orchestra._inputs.caches import Cache
from orchestra._inputs.fill import Fill
from orchestra.plugin import Tensor

MASKS_OR_LENGTHS = {("Attention", 3): 0, ("MultiHeadAttention", 4): 1, ("QAttention", 5): 0}
"""Slots that take a mask or, as a vector, each row's length; with the slot of the keys that they cover."""
_COMPARISONS = {"Less", "LessOrEqual", "Greater", "GreaterOrEqual"}
_LENGTHS = {"len", "lens", "length", "lengths", "seqlen", "seqlens"}
_SAMPLE_RATE = 16000
_COUNT = 4


def switch(tensor: Tensor, switches: Sequence[Switch], cache: Cache | None) -> Fill:
    if cache and switches[0].test is None and words(tensor.name) & {"cache", "past"}:
        return Fill(tells_of=cache.pasts[0], reason="it picks a branch")
    value = tested_value(switches)
    return Fill(value=int(value) if value == int(value) else value, reason="the graph tests for this")


def length(graph: GraphIndex, tensor: Tensor) -> Fill | None:
    if not is_integer(tensor.dtype) or any(size != 1 for size in (tensor.shape or ())[1:]):
        return None
    for use in graph.uses(tensor.name, SAME_VALUES | {"Add", "Slice", "Gather", "Split", "Concat"}):
        operator, after, offset = use.node.op_type, None, 0
        if operator in ("LSTM", "GRU", "RNN") and use.slot == 4:
            measured, axis = use.operand(0), attribute(use.node, "layout", 0)
        elif operator == "ReverseSequence" and use.slot == 1:
            measured, axis = use.operand(0), attribute(use.node, "time_axis", 0)
        elif operator in _COMPARISONS and graph.made_by(use.other) == "Range":
            measured, axis = use.other, 1
        elif (operator, use.slot) in MASKS_OR_LENGTHS and len(graph.shape(use.operand(use.slot)) or ()) == 1:
            measured, axis = use.operand(MASKS_OR_LENGTHS[operator, use.slot]), 1
        elif operator == "GroupQueryAttention" and use.slot in (5, 6):
            # It takes the last position, and then the whole length. A past of a fixed size is a buffer.
            measured, axis, offset = use.operand(0), 1, use.slot - 6 - use.offset
            past = graph.origin(use.operand(3))
            if len(shape := graph.inputs.get(past) or ()) == 4 and not isinstance(shape[2], int):
                after = (past, 2)
        else:
            continue
        if place := _measured_axis(graph, tensor, measured, axis):
            return Fill(length_of=place, after=after, offset=offset, reason="a length")
    return None


def _measured_axis(graph: GraphIndex, tensor: Tensor, measured: str, axis: int) -> InputAxis | None:
    if measured in graph.inputs:
        return measured, axis
    for name in graph.feeding_inputs(measured):
        if name != tensor.name and len(shape := graph.inputs[name] or ()) > 1:
            return name, _time_axis(shape)
    return None


def _time_axis(shape: Shape) -> int:
    return next((axis for axis in range(1, len(shape)) if not isinstance(shape[axis], int)), 1)


def image_size(tensor: Tensor, inputs: Sequence[Tensor]) -> Fill | None:
    name = words(tensor.name)
    if not name & {"size", "sizes", "shape", "hw"} or (tensor.shape or (0,))[-1] != 2:
        return None
    for other in inputs:
        if other.shape and len(other.shape) == 4:
            first = 1 if other.shape[3] in (1, 3, 4) else 2
            sides = ((other.name, first), (other.name, first + 1))
            return Fill(sides_of=sides, reason="an image's size, by its name")
    return None


def by_name(tensor: Tensor, inputs: Sequence[Tensor], cache: Cache | None) -> Fill | None:
    name, few = words(tensor.name), len(tensor.shape or ()) <= 1
    if "mask" in name:
        return Fill(value=1, masks=True, reason="a mask, by its name")
    if few and (name & {"sr", "samplerate"} or ("rate" in name and name & {"sample", "sampling"})):
        return Fill(value=_SAMPLE_RATE, reason="a sample rate, by its name")
    if not is_integer(tensor.dtype):
        if name & {"scale", "scales", "speed", "temperature"} or (
            few and name & {"rate", "ratio", "penalty"}
        ):
            return Fill(value=1, reason="a scale, by its name")
        return Fill(value=0.5, reason="a threshold, by its name") if few and "threshold" in name else None
    if name & _LENGTHS and few and (found := _named_length(name, inputs, cache)):
        return found
    if name & {"position", "positions"}:
        return Fill(counts_up=True, reason="positions, by its name")
    if name & {"type", "segment"}:
        return Fill(range=(0, 1), reason="segment numbers, by its name")
    if few and name & {"size", "sizes", "num", "count", "rate", "steps", *_LENGTHS}:
        return Fill(value=_COUNT, reason="a count, by its name")
    return None


def _named_length(name: set[str], inputs: Sequence[Tensor], cache: Cache | None) -> Fill | None:
    reason = "a length, by its name"
    if cache and "past" in name:
        return Fill(length_of=cache.pasts[0], reason=reason)
    if cache and cache.tokens and "total" in name:
        return Fill(length_of=cache.tokens, after=cache.pasts[0], reason=reason)
    tensors = [other for other in inputs if other.kind == "tensor" and len(other.shape or ()) > 1]
    if not tensors:
        return None
    other = max(tensors, key=lambda each: len(words(each.name) & name))
    return Fill(length_of=(other.name, _time_axis(other.shape or ())), reason=reason)
