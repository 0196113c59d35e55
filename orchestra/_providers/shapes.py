"""The tensors that allocation is planned on."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace

from orchestra.plugin import Tensor


def resolve(tensors: Iterable[Tensor], shapes: Mapping[str, tuple[int, ...]]) -> tuple[Tensor, ...]:
    """Give inputs their shapes, and outputs each named dimension that the inputs settle.

    Any other dimension stays unknown: it is never read as 1.
    """
    tensors = tuple(tensors)
    sizes: dict[str, set[int]] = {}
    for tensor in tensors:
        if tensor.role == "input" and tensor.name in shapes:
            for dimension, size in zip(tensor.shape or (), shapes[tensor.name], strict=False):
                if isinstance(dimension, str):
                    sizes.setdefault(dimension, set()).add(size)
    settled: dict[object, int] = {name: min(found) for name, found in sizes.items() if len(found) == 1}

    def shaped(tensor: Tensor) -> Tensor:
        if tensor.role == "input":
            return replace(tensor, shape=shapes.get(tensor.name, tensor.shape))
        if tensor.shape is None:
            return tensor
        return replace(tensor, shape=tuple(settled.get(dimension, dimension) for dimension in tensor.shape))

    return tuple(map(shaped, tensors))
