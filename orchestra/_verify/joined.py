"""Outputs that join unlike parts, such as a detector's boxes and scores."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray

from orchestra._graph.index import SAME_SHAPE, GraphIndex
from orchestra._graph.model import Model
from orchestra._graph.walk import attribute
from orchestra._reference.estimates import is_numeric, load_arrays

_UNSEEN = 1e-6  # The least error that can fail.


class Part(NamedTuple):
    output: str
    tensor: str
    silent: bool
    """Whether it is the same for every input."""


def silent_parts(model: Model, names: Collection[str], answers: Sequence[str]) -> list[Part]:
    """Give all the parts of each output that has a silent one. `answers` are the reference's files."""
    if "Concat" not in model.info.operators or (graph := model.index) is None:
        return []
    joins = {name: join for name in names if (join := _join(graph, name))}
    first = {name: value for name, value in load_arrays(answers[0]).items() if name in joins} if joins else {}
    still: dict[str, NDArray[np.bool_]] = {}
    for name, value in first.items():
        if is_numeric(value) and value.ndim and value.size:
            still[name] = np.ones(value.shape[joins[name][1]], bool)
    compared = set()
    for path in answers[1:]:
        for name, value in load_arrays(path).items() if still else ():
            if name in still and value.shape == first[name].shape:
                compared.add(name)
                still[name] &= _still_slices(value, first[name], joins[name][1])
        still = {name: slices for name, slices in still.items() if slices.any()}
    parts = []
    for name in sorted(compared & still.keys()):
        start, node = 0, joins[name][0]
        for tensor, size in zip(node.input, _sizes(graph, node, len(still[name])), strict=False):
            if size:
                parts.append(Part(name, tensor, bool(still[name][start : start + size].all())))
            start += size
    return parts


def _join(graph: GraphIndex, output: str) -> tuple[onnx.NodeProto, int] | None:
    """Give the Concat that makes an output, and the output's axis that its parts lie along."""
    node, order = graph.producers.get(graph.origin(output, SAME_SHAPE)), []
    if node and node.op_type == "Transpose" and (order := attribute(node, "perm", [])):
        node = graph.producers.get(graph.origin(node.input[0], SAME_SHAPE))
    if node is None or node.op_type != "Concat":
        return None
    axis = attribute(node, "axis", 1)
    return node, order.index(axis % len(order)) if order else axis


def _still_slices(value: NDArray[Any], first: NDArray[Any], axis: int) -> NDArray[np.bool_]:
    with np.errstate(all="ignore"):
        moved = value.astype(np.result_type(value.dtype, np.float32))
        moved -= first
        still = (np.abs(moved) <= _UNSEEN) | (value == first)
    return np.asarray(still.all(axis=tuple(each for each in range(value.ndim) if each != axis % value.ndim)))


def _sizes(graph: GraphIndex, node: onnx.NodeProto, total: int) -> list[int]:
    """Give the length of each part, or nothing if the graph leaves more than one of them open."""
    axis = attribute(node, "axis", 1)
    shapes = [graph.shape(name) for name in node.input]
    sizes = [shape[axis] if shape else None for shape in shapes]
    known = [size for size in sizes if isinstance(size, int)]
    if len(known) < len(sizes) - 1:
        return []
    return [size if isinstance(size, int) else total - sum(known) for size in sizes]
