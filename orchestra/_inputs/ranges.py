"""The ranges and the single values that a graph singles out for an input."""

from __future__ import annotations

import math
from collections import defaultdict

from orchestra._graph.index import MOVES_VALUES, SAME_SHAPE, SAME_VALUES, GraphIndex, is_integer
from orchestra._graph.walk import attribute
from orchestra._inputs.fill import Fill
from orchestra._protocol.tensors import ELEMENT_TYPES, TYPE_NAMES
from orchestra.plugin import Tensor

_QUANTISERS = frozenset({"QuantizeLinear", "DequantizeLinear"})
_HASHING = MOVES_VALUES | {"Add", "Mul", "Abs", "BitwiseXor"}
_LARGEST_ID = (1 << 31) - 1  # Many providers hold int64 in 32 bits, and a model's ids may well fit.
_LEAST_BUCKETS = 10
_ORDERINGS = {"Less", "LessOrEqual", "Greater", "GreaterOrEqual"}
_MARGIN = 0.1
_LARGEST_HALF = 65504.0


def integer_limits(dtype: str) -> tuple[int, int]:
    count = 1 << ELEMENT_TYPES[dtype].bits
    return (0, count - 1) if dtype.startswith("u") else (-count // 2, count // 2 - 1)


def stated_range(graph: GraphIndex, tensor: Tensor) -> Fill | None:
    if is_integer(tensor.dtype):
        return _hashed(graph, tensor)
    if tensor.dtype in ("float", "float16", "bfloat16", "double"):
        return _quantised(graph, tensor) or _split_by_trees(graph, tensor)
    return None


def _quantised(graph: GraphIndex, tensor: Tensor) -> Fill | None:
    for use in graph.uses(tensor.name, SAME_VALUES - _QUANTISERS):
        if not use.node.op_type.endswith("QuantizeLinear") or use.slot:
            continue
        scale, zero, stored = graph.number(use.operand(1)), 0.0, graph.weights.get(use.operand(2))
        dtype = TYPE_NAMES.get(attribute(use.node, "output_dtype"), "uint8")
        if stored is not None:
            zero, dtype = graph.number(use.operand(2)) or 0.0, TYPE_NAMES.get(stored.data_type, "")
        if scale and 0 < scale < math.inf and is_integer(dtype) and ELEMENT_TYPES[dtype].bits <= 16:
            low, high = (float(f"{(limit - zero) * scale:.3g}") for limit in integer_limits(dtype))
            if tensor.dtype != "float16" or max(-low, high) <= _LARGEST_HALF:
                return Fill(range=(low, high), reason="the range of its quantiser")
    return None


def _hashed(graph: GraphIndex, tensor: Tensor) -> Fill | None:
    for use in graph.uses(tensor.name, _HASHING):
        if (use.node.op_type, use.slot) == ("Mod", 0) and (graph.number(use.other) or 0) >= _LEAST_BUCKETS:
            high = min(_LARGEST_ID, integer_limits(tensor.dtype)[1])
            return Fill(range=(0, high), reason="ids that it hashes")
    return None


def _split_by_trees(graph: GraphIndex, tensor: Tensor) -> Fill | None:
    columns = (tensor.shape or (None,))[-1]
    thresholds: dict[int, list[float]] = defaultdict(list)
    for use in graph.uses(tensor.name, SAME_SHAPE):
        lists = (attribute(use.node, f"nodes_{name}", ()) for name in ("modes", "featureids", "values"))
        for mode, column, value in zip(*lists, strict=False):
            if mode != b"LEAF" and abs(value) < _LARGEST_HALF**2:
                thresholds[column].append(value)
    if not thresholds or not isinstance(columns, int):
        return None
    ranges = []
    for column in range(columns):
        low, high = min(thresholds[column], default=0.0), max(thresholds[column], default=0.0)
        margin = _MARGIN * (high - low) or max(1.0, _MARGIN * abs(high))
        ranges.append((low - margin, high + margin))
    return Fill(column_ranges=tuple(ranges), reason="across the thresholds of its trees")


def compared_values(graph: GraphIndex, tensor: Tensor, fill: Fill) -> list[float]:
    """Give the values that make a comparison with a constant come out as random ones seldom or never do."""
    if fill.range is None or tensor.dtype not in ELEMENT_TYPES:
        return []
    (low, high), whole = fill.range, is_integer(tensor.dtype)
    found: list[float] = []
    for use in graph.uses(tensor.name, MOVES_VALUES - _QUANTISERS):
        operator = use.node.op_type
        if (operator != "Equal" and operator not in _ORDERINGS) or (
            constants := graph.constant(use.other)
        ) is None:
            continue
        for constant in filter(math.isfinite, constants.tolist()):
            if operator == "Equal":
                found.append(constant)
            elif whole:
                found += [constant - 1, constant, constant + 1]
            elif not low < constant < high:
                margin = _MARGIN * abs(constant) or _MARGIN
                found += [constant - margin, constant + margin]
    if not (fill.indexes or whole):
        return list(dict.fromkeys(found))
    if not fill.indexes:
        low, high = integer_limits(tensor.dtype)
    return [value for value in dict.fromkeys(found) if low <= value <= high]
