"""Choosing the sizes at which a model's inputs are fixed."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from orchestra._base.findings import refusal
from orchestra._config.schema import SessionConfig
from orchestra._graph.model import Model

Shapes = Mapping[str, Sequence[int]]


def largest_shapes(seen: Iterable[Shapes]) -> dict[str, Sequence[int | None]]:
    """Give the shapes that hold every sample, so that none is cut short."""
    largest: dict[str, Sequence[int]] = {}
    for shapes in seen:
        for name, shape in shapes.items():
            largest[name] = [max(pair) for pair in zip(shape, largest.get(name, shape), strict=True)]
    return dict(largest)


def asked_shapes(model: Model, config: SessionConfig) -> dict[str, Sequence[int | None]]:
    """Give the sizes that `dims` fixes, and None for every other dimension."""
    sizes: dict[object, int] = {name: size for name, size in config.dims.items() if isinstance(size, int)}
    return {tensor.name: [sizes.get(dim) for dim in tensor.shape or ()] for tensor in model.info.inputs}


def check_one_shape(config: SessionConfig) -> None:
    keys = [f"dims.{name}" for name, size in config.dims.items() if not isinstance(size, int)]
    keys += [f"inputs.{name}.shapes" for name, table in config.inputs.items() if table.shapes]
    if keys:
        message = "has several sizes, and the target takes only fixed shapes"
        raise refusal("not_adaptable", message, key=keys[0], hint="Adapt the model once for each size.")
