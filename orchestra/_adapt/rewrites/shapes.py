"""Giving the inputs' free dimensions a size."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import onnx

from orchestra._graph.walk import fed_inputs


def fix_shapes(model: onnx.ModelProto, shapes: Mapping[str, Sequence[int | None]]) -> str:
    """A size of None leaves that dimension as it is."""
    fixed = []
    for value in fed_inputs(model):
        shape, sizes = value.type.tensor_type.shape, shapes.get(value.name, ())
        before = shape.SerializeToString()
        for _ in sizes[len(shape.dim) :]:  # An input may state no rank.
            shape.dim.add()
        for dim, size in zip(shape.dim, sizes, strict=False):
            if size is not None:
                dim.dim_value = size
        if shape.SerializeToString() != before:
            fixed.append(f"{value.name} to {[dim.dim_value or dim.dim_param for dim in shape.dim]}")
    if not fixed:
        return ""
    del model.graph.value_info[:]
    return f"fixed {', '.join(fixed)}"
