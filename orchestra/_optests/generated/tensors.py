"""How to draw the operands of operators that work element by element, reduce, or move values."""

from __future__ import annotations

import math

import numpy as np

from orchestra._optests.generated.draft import Domain, Draft

_INT64 = np.iinfo(np.int64)


def unary(d: Draft) -> None:
    d.tensor(d.shape())


def binary(d: Draft, second: Domain | None = None) -> None:
    shape = d.shape()
    shapes = [shape, d.broadcastable(shape)]
    if d.chance(0.3):
        shapes = [d.broadcastable(shape), shape if d.chance() else shapes[1]]
    d.edge("broadcasts", shapes[0] != shapes[1])
    d.tensor(shapes[0])
    d.tensor(shapes[1], second, constant=d.chance(0.3))


def division(d: Draft) -> None:
    binary(d, "nonzero")


def by_small(d: Draft) -> None:
    """An exponent, or a number of bits."""
    binary(d, "small")


def variadic(d: Draft) -> None:
    d.tensor(shape := d.shape())
    for _ in range(d.between(0, 2)):
        d.tensor(d.broadcastable(shape))


def slope(d: Draft) -> None:
    d.tensor(shape := d.shape())
    d.tensor(d.broadcastable(shape), constant=True)


def where(d: Draft) -> None:
    shape = d.shape()
    d.parameter(d.rng.random(d.broadcastable(shape)) < 0.5, np.bool_, constant=False)
    d.tensor(shape)
    d.tensor(d.broadcastable(shape))


def clip(d: Draft) -> None:
    unary(d)
    for bound in sorted(d.several(2, 0 if d.dtype.kind == "u" else -3, 3)):
        if d.chance(0.8):
            d.parameter(bound, d.dtype)
        else:
            d.skip()


def along_axis(d: Draft) -> None:
    d.tensor(shape := d.shape(1))
    d.attributes["axis"] = d.axis(len(shape))


def reduction(d: Draft) -> None:
    d.tensor(shape := d.shape(1))
    if d.chance(0.6):
        d.parameter(d.axes(len(shape)))
    elif d.chance():
        d.parameter([])


def cumulative(d: Draft) -> None:
    d.tensor(shape := d.shape(1))
    d.parameter(d.axis(len(shape)))


def top_k(d: Draft) -> None:
    shape = d.shape(1, 3)
    axis = d.attributes["axis"] = -1 if d.chance() else d.axis(len(shape))
    shape[axis] = d.between(2, 24)  # Kernels choose how to sort by the length and by k.
    d.tensor(shape)
    d.parameter([d.between(1, shape[axis])])
    d.outputs = 2


def transpose(d: Draft) -> None:
    d.tensor(shape := d.shape(1))
    if d.chance(0.8):
        d.attributes["perm"] = d.rng.permutation(len(shape)).tolist()


def reshape(d: Draft) -> None:
    d.tensor(shape := d.shape(1))
    cut = d.between(0, len(shape))
    target = [*d.rng.permutation(shape[:cut]).tolist(), math.prod(shape[cut:])]
    if 0 in shape:
        d.attributes["allowzero"] = 1
    elif d.chance():
        target[d.axis(len(target))] = -1
    elif target[0] == shape[0]:
        target[0] = 0
    d.parameter(target)


def squeeze(d: Draft) -> None:
    shape = d.shape(1)
    axes = d.axes(len(shape))
    for axis in axes:
        shape[axis] = 1
    d.tensor(shape)
    if d.chance(0.8):
        d.parameter(axes)


def unsqueeze(d: Draft) -> None:
    d.tensor(shape := d.shape(0, 3))
    added = d.between(1, 2)
    d.parameter(d.axes(len(shape) + added, added)[:added])


def expand(d: Draft) -> None:
    shape = d.shape(1)
    d.tensor(d.broadcastable(shape))
    d.parameter(d.broadcastable(shape) or shape)


def tile(d: Draft) -> None:
    d.tensor(shape := d.shape(1, 4))
    d.parameter(d.several(len(shape), 1, 3))


def concat(d: Draft) -> None:
    shape = d.shape(1)
    axis = d.attributes["axis"] = d.axis(len(shape))
    for _ in range(d.between(1, 3)):
        d.tensor(shape)
        shape[axis] = d.between(1, 3)


def split(d: Draft) -> None:
    shape = d.shape(1)
    axis = d.attributes["axis"] = d.axis(len(shape))
    sizes = d.several(d.between(1, 3), 1, 3)
    shape[axis], d.outputs = sum(sizes), len(sizes)
    d.tensor(shape)
    if d.chance():
        d.parameter(sizes)
    else:
        d.attributes["num_outputs"] = d.outputs


def slices(d: Draft) -> None:
    d.tensor(shape := d.shape(1, 4))
    axes, rows = d.axes(len(shape))[:2], []
    for axis in axes:
        step = d.pick((1, 1, 1, 2, 3, -1, -2))
        start, end = d.several(2, -shape[axis] - 1, shape[axis] + 1)
        if d.chance(0.7):  # Or most results would be empty.
            first, last = sorted(d.several(2, 0, max(0, shape[axis] - 1)), reverse=step < 0)
            start, end = first, last + 1 if step > 0 else last - 1 - shape[axis]
        if d.chance(0.3):
            end = _INT64.max if step > 0 else _INT64.min
        rows.append((start, end, axis, step))
    for column in zip(*rows, strict=True):
        d.parameter(column)


def pad(d: Draft) -> None:
    d.tensor(shape := d.shape(1, 4))
    mode = d.attributes.get("mode", "constant")
    least = -1 if mode == "constant" and d.chance(0.3) and min(shape) > 2 else 0
    d.parameter([d.between(least, max(0, min(2, size - (mode == "reflect")))) for size in shape * 2])
    if mode == "constant" and d.chance():
        d.parameter(d.between(0, 3), d.dtype)


def triangle(d: Draft) -> None:
    d.tensor(d.shape(2, 4))
    if d.chance():
        d.parameter(d.between(-3, 3))


def gather(d: Draft) -> None:
    d.tensor(shape := d.shape(1, 4))
    axis = d.attributes["axis"] = d.axis(len(shape))
    d.indices(d.several(d.pick((0, 0, 1, 2)), 1, 3), shape[axis])


def gather_elements(d: Draft) -> None:
    d.tensor(shape := d.shape(1, 4))
    axis = d.attributes["axis"] = d.axis(len(shape))
    taken = shape if d.chance() else [d.between(min(1, size), size) for size in shape]
    d.edge("takes a part", taken != shape)
    d.indices(taken, shape[axis])


def scatter_elements(d: Draft) -> None:
    """No index comes twice, since the order of the writes is not defined."""
    d.tensor(shape := d.shape(1, 3))
    axis = d.attributes["axis"] = d.axis(len(shape))
    places = np.argsort(d.rng.random(shape), axis).take(range(d.between(1, shape[axis])), axis)
    d.parameter(places - shape[axis] * d.chance(0.3), constant=d.chance())
    d.tensor(list(places.shape))


def _places(d: Draft, sizes: list[int]) -> int:
    """Add rows of distinct indices into the leading axes, and give their number."""
    flat = d.rng.permutation(math.prod(sizes))[: d.between(1, 3)]
    places = np.stack(np.unravel_index(flat, sizes), axis=-1)
    d.parameter(places - np.array(sizes) * d.chance(0.3), constant=d.chance())
    return len(flat)


def gather_nd(d: Draft) -> None:
    d.tensor(shape := d.shape(1, 4))
    _places(d, shape[: d.between(1, len(shape))])


def scatter_nd(d: Draft) -> None:
    d.tensor(shape := d.shape(1, 4))
    depth = d.between(1, len(shape))
    d.tensor([_places(d, shape[:depth]), *shape[depth:]])


def one_hot(d: Draft) -> None:
    shape, depth = d.shape(1, 3), d.between(2, 5)
    d.parameter(d.rng.integers(-depth * d.chance(), depth, shape), constant=False)
    d.parameter(depth)
    d.parameter(d.pick(([0, 1], [2, 5])), d.dtype)
    d.attributes["axis"] = d.axis(len(shape) + 1)


def compress(d: Draft) -> None:
    d.tensor(shape := d.shape(1, 3))
    axis = d.attributes["axis"] = d.axis(len(shape))
    d.parameter(d.rng.random(shape[axis]) < 0.6, np.bool_)


def reverse_sequence(d: Draft) -> None:
    d.tensor(shape := d.shape(2, 3))
    batch = d.pick((0, 1))
    d.attributes |= {"batch_axis": batch, "time_axis": 1 - batch}
    d.parameter(d.several(shape[batch], 1, shape[1 - batch]))


def square(d: Draft) -> None:
    size = d.between(1, 3)
    d.tensor([*d.shape(0, 1), size, size])


def matrix(d: Draft) -> None:
    d.tensor(d.shape(2, 2))
