"""The state of one pass over a graph: each value's shape, and what the operators demand of the shapes."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import onnx
from numpy.typing import NDArray

from orchestra._graph.walk import attribute
from orchestra._inputs.axes.terms import Dimension, SizeTerm, Sum, dimensions, subtract

Form = tuple[SizeTerm, ...]
"""A shape."""
AxisRole = Literal["batch", "time", "samples"]

LARGEST_VALUE = 64
_MOST_CONDITIONS = 256


class UnknownError(Exception):
    """A rule needs something that the pass does not know."""


@dataclass
class Demands:
    """The dictionaries are ordered sets, with the operator that made each demand."""

    zero: dict[Sum, str] = field(default_factory=dict)
    positive: dict[Sum, str] = field(default_factory=dict)
    roles: dict[Dimension, AxisRole] = field(default_factory=dict)
    states: set[str] = field(default_factory=set)
    """The values that a recurrent layer starts from."""


@dataclass
class ShapeTrace:
    shapes: dict[str, Form | None] = field(default_factory=dict)
    values: dict[str, NDArray[Any]] = field(default_factory=dict)
    """Small tensors of whole numbers, as arrays of `SizeTerm`."""
    constants: dict[str, onnx.TensorProto] = field(default_factory=dict)
    convolved: set[str] = field(default_factory=set)
    """The values that come straight from a convolution, so that each frame knows only of its window."""
    demands: Demands = field(default_factory=Demands)

    def define(self, name: str, tensor: onnx.TensorProto) -> None:
        self.shapes[name], self.constants[name] = tuple(tensor.dims), tensor
        self.values.pop(name, None)

    def value(self, name: str) -> NDArray[Any] | None:
        if name not in self.values and (tensor := self.constants.pop(name, None)) is not None:
            if math.prod(tensor.dims) > LARGEST_VALUE or tensor.external_data:
                return None
            array = onnx.numpy_helper.to_array(tensor)
            if array.dtype.kind in "iubf":
                whole = [int(number) if float(number).is_integer() else None for number in array.flat]
                self.values[name] = np.array(whole, object).reshape(array.shape)
        return self.values.get(name)


class TracedNode:
    """One node, as a rule sees it."""

    __slots__ = ("inputs", "node", "trace")

    def __init__(self, trace: ShapeTrace, node: onnx.NodeProto) -> None:
        self.trace, self.node = trace, node
        self.inputs: list[str] = node.input[:]

    def has(self, slot: int) -> bool:
        return slot < len(self.inputs) and bool(self.inputs[slot])

    def maybe(self, slot: int) -> Form | None:
        return self.trace.shapes.get(self.inputs[slot]) if slot < len(self.inputs) else None

    def shape(self, slot: int = 0) -> Form:
        if (shape := self.maybe(slot)) is None:
            raise UnknownError
        return shape

    def value(self, slot: int) -> NDArray[Any]:
        if not self.has(slot) or (value := self.trace.value(self.inputs[slot])) is None:
            raise UnknownError
        return value

    def attribute(self, name: str, default: Any = None) -> Any:
        return attribute(self.node, name, default)

    def sizes(self, slot: int, name: str = "") -> list[SizeTerm] | None:
        """Give a list that is an input or, in older opsets, an attribute. None means that it is neither."""
        sizes: list[SizeTerm] | None = list(self.value(slot).flat) if self.has(slot) else self.attribute(name)
        return sizes

    def numbers(self, slot: int, name: str = "") -> list[int] | None:
        if (sizes := self.sizes(slot, name)) is None:
            return None
        numbers = [size for size in sizes if isinstance(size, int)]
        if len(numbers) < len(sizes):
            raise UnknownError
        return numbers

    def equal(self, left: SizeTerm, right: SizeTerm) -> SizeTerm:
        """Note that two sizes must agree, and give the better known."""
        if left is None or left is right:
            return right
        if right is None:
            return left
        if left != right:
            self._demand(self.trace.demands.zero, subtract(left, right))
        return right if isinstance(right, int) else left

    def positive(self, size: SizeTerm) -> SizeTerm:
        self._demand(self.trace.demands.positive, size)
        return size

    def role(self, size: SizeTerm, role: AxisRole) -> None:
        if len(found := dimensions(size)) == 1:
            self.trace.demands.roles.setdefault(found.pop(), role)

    def _demand(self, demands: dict[Sum, str], size: SizeTerm) -> None:
        if isinstance(size, Sum) and len(demands) < _MOST_CONDITIONS:
            demands.setdefault(size, self.node.op_type)
