"""Operators that move axes about. Each rule gives the shape of the operator's outputs."""

from __future__ import annotations

import functools
from collections.abc import Callable

from orchestra._inputs.axes import terms
from orchestra._inputs.axes.terms import SizeTerm
from orchestra._inputs.axes.trace import Form, TracedNode, UnknownError

Rule = Callable[[TracedNode], Form]

_TO_THE_END = 1 << 24
"""Exporters write "to the end" as any huge number."""


def transpose(call: TracedNode) -> Form:
    shape = call.shape()
    return tuple(shape[axis] for axis in call.attribute("perm") or reversed(range(len(shape))))


def unsqueeze(call: TracedNode) -> Form:
    shape, axes = list(call.shape()), call.numbers(1, "axes") or []
    rank = len(shape) + len(axes)
    for axis in sorted(axis % rank for axis in axes):
        shape.insert(axis, 1)
    return tuple(shape)


def squeeze(call: TracedNode) -> Form:
    shape, axes = call.shape(), call.numbers(1, "axes")
    if axes is None:
        if not all(isinstance(size, int) for size in shape):
            raise UnknownError
        return tuple(size for size in shape if size != 1)
    for axis in axes:
        call.equal(shape[axis], 1)
    gone = {axis % len(shape) for axis in axes}
    return tuple(size for axis, size in enumerate(shape) if axis not in gone)


def flatten(call: TracedNode) -> Form:
    shape, axis = call.shape(), call.attribute("axis", 1)
    return terms.product(shape[:axis]), terms.product(shape[axis:])


def reshape(call: TracedNode) -> Form:
    old, new = call.maybe(0), call.sizes(1, "shape") or []
    if not call.attribute("allowzero"):
        new = [(old[axis] if old else None) if size == 0 else size for axis, size in enumerate(new)]
    if old is None or None in old or None in new:
        return tuple(None if size == -1 else size for size in new)
    before, after = list(old), []
    for size in new:
        if size in before:
            before.remove(size)
        elif size != -1:
            after.append(size)
    total, taken = terms.product(before), terms.product(after)
    if -1 not in new:
        call.equal(total, taken)
        return tuple(new)
    rest = terms.divide(total, taken)
    call.equal(total, terms.multiply(rest, taken))
    return tuple(rest if size == -1 else size for size in new)


def concat(call: TracedNode) -> Form:
    shapes = [call.maybe(slot) for slot in range(len(call.inputs))]
    known = [shape for shape in shapes if shape is not None]
    joined = call.attribute("axis", 1) % len(known[0])
    result = [
        functools.reduce(terms.add if axis == joined else call.equal, sizes)
        for axis, sizes in enumerate(zip(*known, strict=True))
    ]
    if len(known) < len(shapes):
        result[joined] = None
    return tuple(result)


def split(call: TracedNode) -> Form:
    shape, axis = list(call.shape()), call.attribute("axis", 0)
    if parts := call.sizes(1, "split"):
        call.equal(shape[axis], functools.reduce(terms.add, parts))
        shape[axis] = parts[0] if len(set(parts)) == 1 else None
    else:
        shape[axis] = terms.divide(shape[axis], len(call.node.output))
    return tuple(shape)


def gather(call: TracedNode) -> Form:
    table = call.shape()
    axis = call.attribute("axis", 0) % len(table)
    if call.inputs[0] in call.trace.convolved and axis > 1 and terms.is_strided(table[axis]):
        index = call.trace.value(call.inputs[1])
        if index is not None and index.tolist() == 0:
            call.equal(table[axis], 1)  # Only the first frame is read, so any more would be wasted work.
    return (*table[:axis], *call.shape(1), *table[axis + 1 :])


def slice_(call: TracedNode) -> Form:
    shape = list(call.shape())
    try:
        starts, ends = call.sizes(1, "starts") or [], call.sizes(2, "ends") or []
    except UnknownError:
        starts = ends = [None] * len(call.value(3))
    axes, steps = call.numbers(3, "axes") or range(len(starts)), call.numbers(4) or [1] * len(starts)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        shape[axis] = _sliced(shape[axis], start, end, step)
    return tuple(shape)


def _sliced(size: SizeTerm, start: SizeTerm, end: SizeTerm, step: int) -> SizeTerm:
    if isinstance(size, int) and isinstance(start, int) and isinstance(end, int):
        return len(range(size)[start:end:step])
    if step < 1:
        return _mirrored(size, start, end, step)

    def place(index: SizeTerm) -> SizeTerm:
        if isinstance(index, int) and index >= _TO_THE_END:
            return size
        return terms.add(size, index) if isinstance(index, int) and index < 0 else index

    return terms.windows(terms.subtract(place(end), place(start)), 1, step, step - 1)


def _mirrored(size: SizeTerm, start: SizeTerm, end: SizeTerm, step: int) -> SizeTerm:
    """Give the length of a backward slice, taking the axis to be long enough for it."""
    if not (isinstance(start, int) and isinstance(end, int)) or start >= _TO_THE_END:
        return None
    if end > -_TO_THE_END:
        return len(range(start, end, step)) if (start < 0) == (end < 0) else None
    if start >= 0:
        return len(range(start, -1, step))
    return terms.add(size, start + 1) if step == -1 else None


def pad(call: TracedNode) -> Form:
    shape, pads = list(call.shape()), call.sizes(1, "pads") or []
    axes = call.numbers(3) or range(len(shape))
    for index, axis in enumerate(axes):
        shape[axis] = terms.add(shape[axis], terms.add(pads[index], pads[index + len(axes)]))
    return tuple(shape)


def broadcast(call: TracedNode, *shapes: Form) -> Form:
    longest: Form = max(shapes, key=len)
    result = list(longest)
    for shape in shapes:
        for axis in range(-len(shape), 0):
            size = shape[axis]
            if size is not result[axis] and size != 1:
                result[axis] = size if result[axis] == 1 else call.equal(result[axis], size)
    return tuple(result)


def expand(call: TracedNode) -> Form:
    return broadcast(call, call.shape(), tuple(call.value(1).flat))


def tile(call: TracedNode) -> Form:
    return tuple(terms.multiply(*pair) for pair in zip(call.shape(), call.value(1).flat, strict=True))


def reduce(call: TracedNode) -> Form:
    shape = call.shape()
    axes = [call.attribute("axis", 0)] if call.node.op_type.startswith("Arg") else call.numbers(1, "axes")
    gone = {axis % len(shape) for axis in axes or range(len(shape))}
    if call.attribute("keepdims", 1):
        return tuple(1 if axis in gone else size for axis, size in enumerate(shape))
    return tuple(size for axis, size in enumerate(shape) if axis not in gone)


def resize(call: TracedNode) -> Form:
    shape = call.shape()
    if call.attribute("axes"):
        return (None,) * len(shape)
    try:
        if call.has(3):
            return tuple(call.value(3).flat)
        scales = call.value(len(call.inputs) - 1).flat
    except UnknownError:
        return (None,) * len(shape)
    return tuple(terms.multiply(*pair) for pair in zip(shape, scales, strict=True))


def range_(call: TracedNode) -> Form:
    start, end, step = (call.value(slot).item() for slot in range(3))
    return (terms.subtract(end, start) if step == 1 else None,)


_REDUCTIONS = ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")
RULES: dict[str, Rule] = {
    "Transpose": transpose,
    "Unsqueeze": unsqueeze,
    "Squeeze": squeeze,
    "Flatten": flatten,
    "Reshape": reshape,
    "Concat": concat,
    "Split": split,
    "Gather": gather,
    "GatherElements": lambda call: call.shape(1),
    "Slice": slice_,
    "Pad": pad,
    "Expand": expand,
    "Tile": tile,
    "Resize": resize,
    "Upsample": resize,
    "Range": range_,
    "ConstantOfShape": lambda call: tuple(call.value(0).flat),
    **dict.fromkeys(("ArgMax", "ArgMin", *(f"Reduce{name}" for name in _REDUCTIONS)), reduce),
}
