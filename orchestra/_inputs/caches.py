"""The cache of keys and values that a decoder takes, and the lengths that follow from it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from orchestra._graph.index import GraphIndex, words
from orchestra._graph.model import Model
from orchestra._inputs.axes.terms import InputAxis
from orchestra.plugin import Tensor


class Cache(NamedTuple):
    pasts: tuple[InputAxis, ...]
    """The length of each input that holds earlier tokens."""
    tokens: InputAxis | None
    """The length of the new tokens."""
    needs_past: bool
    """Whether the model takes a cache that it never gives, so that it cannot make the first step."""


def find_cache(model: Model, graph: GraphIndex | None) -> Cache | None:
    inputs = [tensor for tensor in model.info.inputs if tensor.kind == "tensor" and tensor.shape]
    pasts = tuple(filter(None, (_past_axis(tensor, graph) for tensor in inputs)))
    if not pasts:
        return None
    held = sum(_is_cache(tensor) for tensor in inputs)
    given = sum("present" in words(tensor.name) for tensor in model.info.outputs)
    others = [t for t in inputs if not _is_cache(t) and t.name not in dict(pasts)]
    return Cache(pasts=pasts, tokens=_token_axis(others), needs_past=0 < given < held)


def _is_cache(tensor: Tensor) -> bool:
    return "past" in words(tensor.name) and len(tensor.shape or ()) > 2


def _past_axis(tensor: Tensor, graph: GraphIndex | None) -> InputAxis | None:
    shape = tensor.shape or ()
    # What a decoder keeps of its encoder's output does not grow.
    if len(shape) < 3 or words(tensor.name) & {"encoder", "cross"}:
        return None
    for axis, size in enumerate(shape):
        if isinstance(size, str) and size.isidentifier() and "past" in words(size):
            return tensor.name, axis
    attended = graph is not None and any(
        use.node.op_type == "GroupQueryAttention" and use.slot in (3, 4)
        for use in graph.consumers[tensor.name]
    )
    if (attended or _is_cache(tensor)) and len(shape) > 3 and not isinstance(shape[-2], int):
        return tensor.name, len(shape) - 2
    return None


def _token_axis(inputs: Sequence[Tensor]) -> InputAxis | None:
    for tensor in inputs:
        name = words(tensor.name)
        if len(tensor.shape or ()) in (2, 3) and not name & {"mask", "encoder", "len", "length", "lengths"}:
            return tensor.name, 1
    return None
