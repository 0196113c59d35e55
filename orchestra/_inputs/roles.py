"""What values suit an input, judged by what the graph does with it."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from orchestra._graph.index import (
    MOVES_VALUES,
    SAME_SHAPE,
    GraphIndex,
    Use,
    is_integer,
    words,
)
from orchestra._graph.walk import attribute
from orchestra._inputs import companions
from orchestra._inputs.caches import Cache
from orchestra._inputs.fill import Fill
from orchestra._inputs.ranges import integer_limits, stated_range
from orchestra._protocol.tensors import ELEMENT_TYPES
from orchestra.plugin import Tensor

MASK = Fill(value=1, masks=True, reason="a mask")
_INDEXED: dict[tuple[str, int], tuple[int, str | int]] = {
    # (operator, slot of the indices): (slot of the table, its axis or the attribute that gives it)
    ("Gather", 1): (0, "axis"),
    ("GatherElements", 1): (0, "axis"),
    ("Scatter", 1): (0, "axis"),
    ("ScatterElements", 1): (0, "axis"),
    ("GatherBlockQuantized", 1): (0, "gather_axis"),
    ("ArrayFeatureExtractor", 1): (0, -1),
    ("EmbedLayerNormalization", 0): (2, 0),
    ("EmbedLayerNormalization", 1): (4, 0),
    ("EmbedLayerNormalization", 8): (3, 0),
    ("RotaryEmbedding", 1): (2, 0),
    ("RotaryEmbedding", 3): (1, 0),
    ("RoiAlign", 2): (0, 0),
    ("NegativeLogLikelihoodLoss", 1): (0, 1),
    ("SoftmaxCrossEntropyLoss", 1): (0, 1),
}
_SETTINGS = {
    ("Expand", 1): Fill(value=1, reason="a shape to expand to"),
    ("Tile", 1): Fill(value=2, reason="repeat counts"),
    ("ConstantOfShape", 0): Fill(value=4, reason="a shape"),
    ("Resize", 3): Fill(value=16, reason="sizes to resize to"),
    ("Resize", 2): Fill(value=1, reason="a scale"),
    ("Upsample", 1): Fill(value=1, reason="a scale"),
    ("TopK", 1): Fill(value=1, reason="a count"),
    ("NonMaxSuppression", 2): Fill(value=100, reason="a count"),
    ("NonMaxSuppression", 3): Fill(value=0.5, reason="a threshold"),
    ("NonMaxSuppression", 4): Fill(value=0.5, reason="a threshold"),
    ("Clip", 1): Fill(value=0, reason="a lower bound"),
    ("Clip", 2): Fill(value=6, reason="an upper bound"),
    ("OneHot", 1): Fill(value=10, reason="a depth"),
    ("Loop", 0): Fill(value=4, reason="a trip count"),
    ("Loop", 1): Fill(value=1, reason="a loop's condition"),
    ("Pad", 1): Fill(value=0, reason="padding"),
    ("Range", 0): Fill(value=0, reason="a start"),
    ("Range", 1): Fill(value=16, reason="a limit"),
    ("Range", 2): Fill(value=1, reason="a step"),
    ("Slice", 1): Fill(value=0, reason="a start"),
    ("Slice", 2): Fill(value=16, reason="an end"),
    ("Slice", 4): Fill(value=1, reason="a step"),
    ("Dropout", 1): Fill(value=0.5, reason="a ratio"),
    ("Dropout", 2): Fill(value=0, reason="training mode"),
    ("QuantizeLinear", 1): Fill(value=1, reason="a scale"),
    ("DequantizeLinear", 1): Fill(value=1, reason="a scale"),
    ("SequenceAt", 1): Fill(value=0, reason="a position"),
}
_AXES = {("Slice", 3), ("Squeeze", 1), ("Unsqueeze", 1), ("CumSum", 1), ("Pad", 3)}
_POSITIVE = {
    ("Div", 1): "a divisor",
    ("Mod", 1): "a divisor",
    ("Reciprocal", 0): "a divisor",
    ("BatchNormalization", 4): "a variance",
    ("Log", 0): "the graph takes its logarithm",
    ("Sqrt", 0): "the graph takes its root",
}
_FUSED_MASKS = {*companions.MASKS_OR_LENGTHS, ("EmbedLayerNormalization", 7)}
_MASKING_PENALTY = -1000
_MOST_SCALES = 8


def choose_fill(
    graph: GraphIndex | None, tensor: Tensor, inputs: tuple[Tensor, ...], cache: Cache | None
) -> Fill:
    if tensor.kind == "map":
        return Fill(keys=_vocabulary(graph, tensor), range=_plain(tensor).range)
    if graph and tensor.kind == "tensor" and (known := _categories(graph, tensor)):
        return Fill(among=known, reason="those that the model knows")
    if tensor.dtype == "string" or tensor.kind != "tensor":
        return _plain(tensor)
    fill = (
        companions.image_size(tensor, inputs)
        or (graph and _by_use(graph, tensor))
        or companions.by_name(tensor, inputs, cache)
        or (graph and stated_range(graph, tensor))
        or _plain(tensor)
    )
    if cache and fill.counts_up and words(tensor.name) & {"position", "positions"}:
        return replace(fill, after=cache.pasts[0])
    return fill


def _by_use(graph: GraphIndex, tensor: Tensor) -> Fill | None:
    rules = (_index, companions.length, _mask, _setting, _scale, _positive)
    return next(filter(None, (rule(graph, tensor) for rule in rules)), None)


def table_axis(use: Use) -> tuple[str, int] | None:
    """The value and the axis that a use indexes."""
    entry = _INDEXED.get((use.node.op_type, use.slot))
    if entry is None:
        return None
    slot, axis = entry
    return use.operand(slot), attribute(use.node, axis, 0) if isinstance(axis, str) else axis


def _index(graph: GraphIndex, tensor: Tensor) -> Fill | None:
    if tensor.dtype == "bool":
        return None
    ranges: list[tuple[int, int]] = []
    unsized: Fill | None = None
    for use in graph.uses(tensor.name, MOVES_VALUES | {"Add"}):
        sizes: list[Any] = []
        if indexed := table_axis(use):
            table, axis = indexed
            shape = graph.shape(table) or ()
            sizes = [shape[axis] if -len(shape) <= axis < len(shape) else None]
            source = graph.origin(table, SAME_SHAPE)
            if shape and source in graph.inputs:
                unsized = Fill(index_into=(source, axis % len(shape)), reason=f"indices into {source}")
        elif use.node.op_type in ("GatherND", "ScatterND") and use.slot == 1:
            depth = (graph.shape(use.operand(1)) or [None])[-1]
            sizes = list(graph.shape(use.operand(0)) or [None])[attribute(use.node, "batch_dims", 0) :]
            sizes = sizes[:depth] if isinstance(depth, int) else sizes
        elif use.node.op_type == "OneHot" and use.slot == 0 and (classes := graph.number(use.operand(1))):
            sizes = [int(classes)]
        for size in sizes:
            if isinstance(size, int):
                ranges.append((max(0, -use.offset), size - 1 - use.offset))
            elif unsized is None:
                unsized = Fill(value=0, reason="indices into a table of unknown size")
    if not ranges:
        return unsized
    low, high = max(low for low, _ in ranges), min(high for _, high in ranges)
    if is_integer(tensor.dtype):
        high = min(high, integer_limits(tensor.dtype)[1])
    counts_up = bool(words(tensor.name) & {"position", "positions"})
    reason = "rows of the table that it indexes"
    return Fill(range=(low, max(low, high)), indexes=True, counts_up=counts_up, reason=reason)


def _mask(graph: GraphIndex, tensor: Tensor) -> Fill | None:
    whole = is_integer(tensor.dtype) or tensor.dtype == "bool"

    def penalises(use: Use) -> bool:
        if use.node.op_type == "Where" and use.slot == 0:
            operands = [use.operand(1), use.operand(2)]
        else:
            operands = [use.other] if use.node.op_type == "Mul" else []
        return any((graph.number(operand) or 0) <= _MASKING_PENALTY for operand in operands)

    for use in graph.uses(tensor.name):
        operator = use.node.op_type
        if whole and (operator, use.slot) in _FUSED_MASKS:
            return MASK if len(tensor.shape or ()) > 1 else None
        inverts = operator == "Not" or (operator == "Sub" and graph.number(use.other) == 1)
        inverts |= operator == "Equal" and graph.number(use.other) == 0 and len(tensor.shape or ()) > 1
        if inverts and any(penalises(later) for later in graph.uses(use.node.output[0])):
            return MASK
        if whole and penalises(use):
            keeps = operator == "Where" and (graph.number(use.operand(2)) or 0) <= _MASKING_PENALTY
            return MASK if keeps else Fill(value=0, masks=True, reason="a mask in which ones hide")
    return None


def _setting(graph: GraphIndex, tensor: Tensor) -> Fill | None:
    if len(tensor.shape or ()) > 1:
        return None
    for use in graph.uses(tensor.name):
        place = (use.node.op_type, use.slot)
        if place == ("Reshape", 1):
            count = tensor.shape[0] if tensor.shape else None
            whole = isinstance(count, int) and count > 0 and use.operand(1) == tensor.name
            return Fill(value=[1] * (int(count or 1) - 1) + [-1] if whole else 1, reason="a shape")
        if place == ("Resize", 3) and (sizes := _own_sizes(graph, tensor, use.operand(0))):
            return sizes
        if place in _AXES or (place[0].startswith("Reduce") and use.slot == 1):
            return Fill(counts_up=True, reason="axes")
        if place in _SETTINGS:
            return _SETTINGS[place]
    return None


def _own_sizes(graph: GraphIndex, tensor: Tensor, resized: str) -> Fill | None:
    """A size for every axis has to leave the batch and the channels as they are."""
    shape, source = graph.shape(resized) or (), graph.origin(resized, SAME_SHAPE)
    if tensor.shape != (len(shape),):
        return None
    reason = _SETTINGS["Resize", 3].reason
    if all(isinstance(size, int) for size in shape):
        return Fill(value=list(shape), reason=reason)
    axes = tuple((source, axis) for axis in range(len(shape)))
    return Fill(sides_of=axes, reason=reason) if source in graph.inputs else None


def _scale(graph: GraphIndex, tensor: Tensor) -> Fill | None:
    """A few numbers that only multiply what the model computes from larger inputs."""

    def few(shape: tuple[Any, ...] | None) -> bool:
        if shape is None or not all(isinstance(size, int) for size in shape):
            return False
        return len(shape) <= 1 and math.prod(shape) <= _MOST_SCALES

    if is_integer(tensor.dtype) or tensor.dtype == "bool" or not few(tensor.shape):
        return None
    uses = [use for use in graph.uses(tensor.name) if use.node.op_type != "Shape"]
    if not all(
        use.node.op_type == "Mul" or (use.node.op_type in ("Div", "Pow") and use.slot) for use in uses
    ):
        return None
    scales = any(not few(graph.inputs[name]) for use in uses for name in graph.feeding_inputs(use.other))
    scales = scales or any(graph.made_by(use.other).startswith("Random") for use in uses)
    return Fill(value=1, reason="a scale") if scales else None


def _positive(graph: GraphIndex, tensor: Tensor) -> Fill | None:
    uses = list(graph.uses(tensor.name))
    # An epsilon on the way guards against zero, and not against a negative number.
    guards = [use for use in uses if use.node.op_type == "Add" and 0 < (graph.number(use.other) or 0) < 1]
    for use in itertools.chain(uses, *(graph.uses(guard.node.output[0]) for guard in guards)):
        operator = use.node.op_type
        if operator == "Pow" and (graph.number(use.operand(1)) or 0) % 1:
            operator = "Sqrt"
        if reason := _POSITIVE.get((operator, use.slot)):
            return Fill(range=(1, 7) if is_integer(tensor.dtype) else (0.5, 1.5), reason=reason)
    return None


def _plain(tensor: Tensor) -> Fill:
    if tensor.dtype in ("string", "bool"):
        return Fill()
    if is_integer(tensor.dtype):
        narrow = ELEMENT_TYPES[tensor.dtype].bits <= 8
        return Fill(range=integer_limits(tensor.dtype) if narrow else (0, 9))
    return Fill(range=(0.5, 2.0) if tensor.dtype == "float8e8m0" else (-1.0, 1.0))


def _vocabulary(graph: GraphIndex | None, tensor: Tensor) -> tuple[int | str, ...]:
    if graph is None:
        return ()
    return _listed(graph.uses(tensor.name), "int64_vocabulary", "string_vocabulary")


def _categories(graph: GraphIndex, tensor: Tensor) -> tuple[int | str, ...]:
    if tensor.dtype == "string":
        uses = graph.uses(
            tensor.name, MOVES_VALUES | {"ArrayFeatureExtractor", "StringNormalizer", "Tokenizer"}
        )
        return _listed(uses, "cats_strings", "keys_strings", "pool_strings")
    if tensor.dtype in ("int32", "int64"):
        return _listed(graph.uses(tensor.name), "cats_int64s", "keys_int64s")
    return ()


def _listed(uses: Iterable[Use], *names: str) -> tuple[int | str, ...]:
    """Give the first list that a node holds under one of these names."""
    for use, name in itertools.product(uses, names):
        found: list[int | str] = []
        for item in attribute(use.node, name, ()):
            with contextlib.suppress(UnicodeDecodeError):  # Python can feed only the words that are UTF-8.
                found.append(item.decode() if isinstance(item, bytes) else item)
        if found:
            return tuple(found)
    return ()
