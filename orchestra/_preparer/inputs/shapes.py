"""Settling every input's shape, from the config, the provider's options and the graph."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from orchestra._base.findings import suggest
from orchestra._preparer.inputs import sizes
from orchestra._preparer.inputs.flow import Flow, Shape
from orchestra._preparer.inputs.roles import Axis, Fill
from orchestra.plugin import Finding, Tensor

Implied = Mapping[str, tuple[tuple[int, int], ...]]
Dimension = str | Axis
"""A free dimension: its name, or its place when it has none."""
Sizes = tuple[int, ...]


@dataclass(frozen=True)
class Given:
    """A shape that the user gave for an input."""

    shape: Sizes
    key: str
    source: str = ""


@dataclass
class Solver:
    """Works out the shapes of each feed, and collects what it assumed and what is wrong."""

    inputs: Sequence[Tensor]
    dims: Mapping[str, Sizes]
    implied: Implied
    flow: Flow | None
    fills: Mapping[str, Fill]
    findings: list[Finding] = field(default_factory=list)
    assumed: dict[Dimension, int] = field(default_factory=dict)
    notes: dict[Dimension, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.declared = {tensor.name: self._declared(tensor) for tensor in self.inputs}
        self.places: dict[Dimension, list[tuple[Tensor, int]]] = {}
        self.limits: dict[Dimension, int] = {}
        self.fitting: dict[Dimension, int] = {}
        self._used: set[tuple[str, int]] = set()
        for tensor in self.inputs:
            shape = self.declared[tensor.name]
            free = {axis: _dimension(tensor.name, shape, axis) for axis in _free_axes(shape)}
            for axis, dimension in free.items():
                self.places.setdefault(dimension, []).append((tensor, axis))
            if free and self.flow and tensor.kind == "tensor":
                self._read_graph(self.flow, tensor, free)
        symbols = [dimension for dimension in self.places if isinstance(dimension, str)]
        for name in self.dims:
            if name not in symbols:
                hint = suggest(name, symbols)
                if len(symbols) < len(self.places):
                    hint += " Set a dimension that has no name with inputs.NAME.shape."
                self._refuse(
                    "unknown_dimension", f'the model has no dimension named "{name}"', f"dims.{name}", hint
                )
        self.dims = {name: values for name, values in self.dims.items() if name in symbols}

    def solve(self, given: Mapping[str, Given]) -> list[dict[str, Sizes]]:
        """The shapes for each combination of `dims` that agrees with what is given."""
        bound: dict[Dimension, tuple[int, str]] = {}
        before = len(self.findings)
        for tensor in self.inputs:
            if tensor.name in given:
                self._bind(tensor, given[tensor.name], bound)
        if len(self.findings) > before:
            return []
        open_dims = {name: values for name, values in self.dims.items() if name not in bound}
        solved = []
        for values in itertools.product(*open_dims.values()):
            known = bound | {
                name: (size, f"dims.{name}") for name, size in zip(open_dims, values, strict=True)
            }
            self._used |= {(name, known[name][0]) for name in self.dims}
            for dimension, places in self.places.items():
                if dimension not in known and any(tensor.name not in given for tensor, _ in places):
                    known[dimension] = self._assume(dimension, known)
            shapes = {
                name: given[name].shape
                if name in given
                else tuple(
                    size if isinstance(size, int) else known[_dimension(name, shape, axis)][0]
                    for axis, size in enumerate(shape)
                )
                for name, shape in self.declared.items()
            }
            self._check(shapes, known)
            solved.append(shapes)
        return solved

    def check_every_size_ran(self) -> None:
        for name, values in self.dims.items():
            if unused := [str(size) for size in values if (name, size) not in self._used]:
                message = f"none of the given inputs has {name} = {', '.join(unused)}"
                hint = "Shapes and data set their own sizes: add inputs of that size, or take it out of dims."
                self._refuse("shape_conflict", message, f"dims.{name}", hint)

    def _declared(self, tensor: Tensor) -> Shape:
        if tensor.kind == "map":
            return ()
        if tensor.shape is not None:
            return tensor.shape
        implied = self.implied.get(tensor.name)
        return (None,) * (sizes.assumed_rank(self.flow, tensor) if implied is None else len(implied))

    def _read_graph(self, flow: Flow, tensor: Tensor, free: Mapping[int, Dimension]) -> None:
        rank = len(self.declared[tensor.name])
        limits = sizes.greatest_sizes(flow, tensor.name, rank) if tensor.shape is not None else {}
        fill = self.fills.get(tensor.name)
        if fill and fill.counts_up and fill.range:
            limits[rank - 1] = int(fill.range[1] - fill.range[0]) + 1
        fitting = sizes.fitting_sizes(flow, tensor.name, rank)
        for axis, dimension in free.items():
            if axis in limits:
                self.limits[dimension] = min(limits[axis], self.limits.get(dimension, limits[axis]))
            if axis in fitting:
                self.fitting[dimension] = fitting[axis]

    def _bind(self, tensor: Tensor, given: Given, bound: dict[Dimension, tuple[int, str]]) -> None:
        subject = f'{given.source} gives "{tensor.name}" the shape' if given.source else "the shape is"
        found = f"{subject} {show(given.shape)}"
        if tensor.shape is None:
            return
        if len(given.shape) != len(tensor.shape) or any(
            isinstance(size, int) and size != actual
            for size, actual in zip(tensor.shape, given.shape, strict=True)
        ):
            self._refuse("bad_shape", f"{found}, but the model takes {show(tensor.shape)}", given.key)
            return
        for axis in _free_axes(tensor.shape):
            dimension, size = _dimension(tensor.name, tensor.shape, axis), given.shape[axis]
            earlier, key = bound.setdefault(dimension, (size, given.key))
            if earlier != size:
                message = f"{found}, so {dimension} = {size}, but {key} makes it {earlier}"
                self._refuse(
                    "shape_conflict", message, given.key, "Inputs that share a dimension must agree."
                )
            elif isinstance(dimension, str) and size not in self.dims.get(dimension, (size,)):
                wanted = ", ".join(map(str, self.dims[dimension]))
                message = f"{found}, so {dimension} = {size}, but dims.{dimension} is {wanted}"
                self._refuse(
                    "shape_conflict", message, given.key, f"Make them agree, or remove dims.{dimension}."
                )

    def _assume(self, dimension: Dimension, known: Mapping[Dimension, tuple[int, str]]) -> tuple[int, str]:
        places = self.places[dimension]
        ranges = [
            self.implied[t.name][axis] for t, axis in places if axis < len(self.implied.get(t.name, ()))
        ]
        least = max((low for low, _ in ranges), default=0)
        greatest = min((high for _, high in ranges if high >= 0), default=math.inf)
        if least != greatest and (twin := self._twin(dimension, known)):
            return known[twin]
        tensor, axis = max(places, key=lambda place: len(self.declared[place[0].name]))
        size, note = sizes.usual_size(tensor, self.declared[tensor.name], axis), "assumed"
        if dimension in self.fitting:
            size, note = self.fitting[dimension], "to fit the model's weights"
        elif dimension in self.limits:
            size = min(size, self.limits[dimension])
            note = f"assumed; the model allows up to {self.limits[dimension]}"
        if ranges and (least == greatest or not least <= size <= greatest):
            size, note = int(min(max(size, least), greatest)), "from the provider's options"
        self.assumed[dimension], self.notes[dimension] = size, note
        return size, "options" if ranges else "dims"

    def _twin(self, dimension: Dimension, known: Mapping[Dimension, tuple[int, str]]) -> Dimension | None:
        """A settled dimension that this one should equal, though no name says so."""
        tensor, axis = self.places[dimension][0]
        shape = self.declared[tensor.name]
        fill = self.fills.get(tensor.name, Fill())
        follows = fill.masks or fill.length_of is not None
        if dimension in self.fitting or (isinstance(dimension, str) and not follows):
            return None
        for name, other in self.declared.items():
            alike = len(other) == len(shape) or (axis == 0 and follows and len(other) > 0)
            if name != tensor.name and alike and not isinstance(other[axis], int):
                twin = _dimension(name, other, axis)
                if twin in known:
                    return twin
        return None

    def _check(self, shapes: Mapping[str, Sizes], known: Mapping[Dimension, tuple[int, str]]) -> None:
        for dimension, (size, key) in known.items():
            if size > (limit := self.limits.get(dimension, size)):
                name = dimension if isinstance(dimension, str) else f"axis {dimension[1]} of {dimension[0]}"
                message = f"{name} is {size}, but the model allows up to {limit}"
                self._refuse(
                    "dimension_too_large",
                    message,
                    key,
                    "A table in the model, such as its positions, ends there.",
                )
        for name, ranges in self.implied.items():
            if name not in shapes:
                message = f'the options give a shape for "{name}", which is not an input of the model'
                self._refuse("unknown_input", message, "options", suggest(name, shapes))
                continue
            shape, declared = shapes[name], self.declared[name]
            outside = [
                _dimension(name, declared, axis)
                for axis, (size, (low, high), _) in enumerate(zip(shape, ranges, declared, strict=False))
                if size < low or 0 <= high < size
            ]
            if outside or len(shape) != len(ranges):
                key = next((known[dimension][1] for dimension in outside if dimension in known), "options")
                allowed = show([low if low == high else f"{low}..{high}" for low, high in ranges])
                message = f'"{name}" would have the shape {show(shape)}, but the options allow {allowed}'
                self._refuse(
                    "shape_outside_options",
                    message,
                    key,
                    "Change the size or the options so that they agree.",
                )

    def _refuse(self, code: str, message: str, key: str, hint: str = "") -> None:
        self.findings.append(Finding(code=code, message=message, key=key, hint=hint))


def show(shape: Sequence[int | str | None]) -> str:
    return f"[{','.join('?' if size is None else str(size) for size in shape)}]"


def labels(inputs: Sequence[Tensor], feeds: Sequence[Mapping[str, Sizes]]) -> list[str]:
    """Name each feed by the sizes that differ between feeds."""
    parts: list[dict[str, str]] = [{} for _ in feeds]
    for tensor in inputs:
        shapes = [feed.get(tensor.name) for feed in feeds]
        if len(set(shapes)) < 2:
            continue
        declared, present = tensor.shape or (), [shape for shape in shapes if shape is not None]
        varying = [axis for axis in range(len(declared)) if len({shape[axis] for shape in present}) > 1]
        named = varying and len(present) == len(shapes) and all(isinstance(declared[a], str) for a in varying)
        for part, shape in zip(parts, shapes, strict=True):
            if named and shape is not None:
                part.update({str(declared[axis]): str(shape[axis]) for axis in varying})
            else:
                part[tensor.name] = "none" if shape is None else show(shape)
    return [" ".join(f"{name}={size}" for name, size in part.items()) for part in parts]


def _free_axes(shape: Shape) -> list[int]:
    return [axis for axis, size in enumerate(shape) if not isinstance(size, int)]


def _dimension(name: str, shape: Shape, axis: int) -> Dimension:
    size = shape[axis]
    return size if isinstance(size, str) else (name, axis)
