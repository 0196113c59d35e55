"""Working out the small tensors in which a graph computes its own shapes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx

from orchestra._inputs.axes import terms
from orchestra._inputs.axes.terms import SizeTerm
from orchestra._inputs.axes.trace import Form, TracedNode, UnknownError

Fold = Callable[[TracedNode, Any], Any]
"""From a node and its output's shape, the output's value."""


def _each(function: Callable[..., SizeTerm], count: int) -> Fold:
    apply = np.frompyfunc(function, count, 1)
    return lambda call, _: apply(*[call.value(slot) for slot in range(count)])


def _equal(left: SizeTerm, right: SizeTerm) -> SizeTerm:
    if isinstance(left, int) and isinstance(right, int):
        return int(left == right)
    # Exporters compare sizes with -1 before they expand.
    return 0 if -1 in (left, right) and None not in (left, right) else None


def _same(call: TracedNode, shape: Any) -> Any:
    return call.value(0).reshape(shape)


def _slice(call: TracedNode, _: Form) -> Any:
    value, starts, ends = call.value(0), call.numbers(1, "starts") or [], call.numbers(2, "ends") or []
    axes, steps = call.numbers(3, "axes") or range(len(starts)), call.numbers(4) or [1] * len(starts)
    cuts = [slice(None)] * value.ndim
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        cuts[axis] = slice(start, end, step)
    return value[tuple(cuts)]


def _concat(call: TracedNode, _: Form) -> Any:
    parts = []
    for slot, name in enumerate(call.inputs):
        value = call.trace.value(name)
        shape: Any = call.shape(slot)
        parts.append(np.full(shape, None) if value is None else value)
    return np.concatenate(parts, call.attribute("axis", 0))


def _filled(call: TracedNode, shape: Any) -> Any:
    tensor = call.attribute("value")
    if tensor is None or tensor.data_type != onnx.TensorProto.INT64:
        raise UnknownError
    return np.full(shape, onnx.numpy_helper.to_array(tensor).item(), object)


def _cast(call: TracedNode, _: Form) -> Any:
    if call.attribute("to") == onnx.TensorProto.BOOL:
        return np.frompyfunc(lambda size: int(size != 0) if isinstance(size, int) else None, 1, 1)(
            call.value(0)
        )
    if call.attribute("to") not in (onnx.TensorProto.INT64, onnx.TensorProto.INT32):
        raise UnknownError  # Division would no longer round down.
    return call.value(0)


FOLDS: dict[str, Fold] = {
    **dict.fromkeys(("Identity", "Reshape", "Squeeze", "Unsqueeze", "Flatten"), _same),
    "Cast": _cast,
    "Transpose": lambda call, _: call.value(0).transpose(call.attribute("perm")),
    "Gather": lambda call, _: call.value(0).take(call.value(1).astype(int), call.attribute("axis", 0)),
    "Slice": _slice,
    "Concat": _concat,
    "ConstantOfShape": _filled,
    "Add": _each(terms.add, 2),
    "Sub": _each(terms.subtract, 2),
    "Mul": _each(terms.multiply, 2),
    "Div": _each(terms.divide, 2),
    "Equal": _each(_equal, 2),
    "Not": _each(lambda size: _equal(size, 0), 1),
    "Where": _each(lambda test, yes, no: {0: no, 1: yes}.get(test), 3),
}
