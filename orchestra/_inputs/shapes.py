"""Settling every input's shape, from the config, the provider's options and the graph."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from orchestra._base.findings import suggest
from orchestra._graph.index import GraphIndex, Shape
from orchestra._inputs import sizes
from orchestra._inputs.axes.terms import Dimension, title
from orchestra._inputs.fill import Fill
from orchestra._inputs.guesses import Choices, GuessedSize, Guesser, Implied
from orchestra._inputs.reading import Reading
from orchestra._inputs.relations import Relations, dimension_at
from orchestra.plugin import Finding, Tensor

Sizes = tuple[int, ...]


class Given(NamedTuple):
    """A shape that the user gave for an input."""

    shape: Sizes
    key: str
    source: str = ""


class Solution(NamedTuple):
    shapes: dict[str, Sizes]
    choices: Choices


@dataclass
class Solver:
    """Works out the shapes of each feed, and collects what is wrong."""

    inputs: Sequence[Tensor]
    dims: Mapping[str, Sizes]
    implied: Implied
    reading: Reading
    findings: list[Finding] = field(default_factory=list)

    def __post_init__(self) -> None:
        reading, graph = self.reading, self.reading.graph
        self.declared = {tensor.name: self._declared(tensor) for tensor in self.inputs}
        self.places: dict[Dimension, list[tuple[Tensor, int]]] = {}
        self.limits: dict[Dimension, int] = {}
        self._used: set[tuple[str, int]] = set()
        for tensor in self.inputs:
            shape = self.declared[tensor.name]
            free = {axis: dimension_at(tensor.name, shape, axis) for axis in _free_axes(shape)}
            for axis, dimension in free.items():
                self.places.setdefault(dimension, []).append((tensor, axis))
            if free and graph and tensor.kind == "tensor":
                self._read_limits(graph, tensor, free, reading.fills.get(tensor.name))
        self.relations = Relations(self.declared, graph, reading.conditions, reading.cache, reading.beside)
        self._guesser = Guesser(
            declared=self.declared,
            places=self.places,
            limits=self.limits,
            implied=self.implied,
            fills=reading.fills,
            relations=self.relations,
            cache=reading.cache,
            wants_past=reading.wants_past,
        )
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

    def solve(self, given: Mapping[str, Given], fitted: Mapping[str, int]) -> Iterator[Solution]:
        """Give the shapes for each combination of `dims` that agrees with what is given."""
        bound: Choices = {}
        before = len(self.findings)
        for tensor in self.inputs:
            if tensor.name in given:
                self._bind(tensor, given[tensor.name], bound)
        if len(self.findings) > before:
            return
        needed = [each for each, places in self.places.items() if any(t.name not in given for t, _ in places)]

        def cross(lists: Mapping[str, Sizes]) -> Iterator[Choices]:
            for values in itertools.product(*lists.values()):
                listed: Choices = {
                    name: GuessedSize(size, f"dims.{name}") for name, size in zip(lists, values, strict=True)
                }
                yield self._guesser.complete(bound | listed, needed, fitted)

        crossed = {name: values for name, values in self.dims.items() if name not in bound}
        for name in self._likely_followers(crossed):
            others = {other: values for other, values in crossed.items() if other != name}
            derived = [choices[name] for choices in cross(others)]
            if all(each.basis == "follows" for each in derived) and {e.size for e in derived} == {
                *crossed[name]
            }:
                crossed = others
        for choices in cross(crossed):
            self._used |= {(name, choices[name].size) for name in self.dims}
            shapes = {
                name: given[name].shape if name in given else _sized(name, shape, choices)
                for name, shape in self.declared.items()
            }
            self._check(shapes, choices)
            yield Solution(shapes, choices)

    def _likely_followers(self, dims: Mapping[str, Sizes]) -> list[str]:
        """Give the lists that may only repeat what others imply, and so must not be crossed with them."""
        lists = [name for name, values in reversed(list(dims.items())) if len(values) > 1]
        tied = [name for name in lists if any(name in each.dimensions for each in self.relations.equations)]
        return sorted(tied, key=lambda name: name not in self.relations.results) if len(tied) > 1 else []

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
        return (None,) * (sizes.assumed_rank(self.reading.graph, tensor) if implied is None else len(implied))

    def _read_limits(
        self, graph: GraphIndex, tensor: Tensor, free: Mapping[int, Dimension], fill: Fill | None
    ) -> None:
        rank = len(self.declared[tensor.name])
        limits = sizes.greatest_sizes(graph, tensor.name, rank) if tensor.shape is not None else {}
        genai = self.reading.beside.genai
        if fill and fill.masks and genai and genai.context_length:
            limits[rank - 1] = genai.context_length
        if fill and fill.counts_up and fill.range:
            limits[rank - 1] = int(fill.range[1] - fill.range[0]) + 1
        for axis, dimension in free.items():
            if axis in limits:
                self.limits[dimension] = min(limits[axis], self.limits.get(dimension, limits[axis]))

    def _bind(self, tensor: Tensor, given: Given, bound: Choices) -> None:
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
            dimension, size = dimension_at(tensor.name, tensor.shape, axis), given.shape[axis]
            earlier = bound.setdefault(dimension, GuessedSize(size, given.key))
            if earlier.size != size:
                message = f"{found}, so {dimension} = {size}, but {earlier.key} makes it {earlier.size}"
                self._refuse(
                    "shape_conflict", message, given.key, "Inputs that share a dimension must agree."
                )
            elif isinstance(dimension, str) and size not in self.dims.get(dimension, (size,)):
                wanted = ", ".join(map(str, self.dims[dimension]))
                message = f"{found}, so {dimension} = {size}, but dims.{dimension} is {wanted}"
                self._refuse(
                    "shape_conflict", message, given.key, f"Make them agree, or remove dims.{dimension}."
                )

    def _check(self, shapes: Mapping[str, Sizes], known: Choices) -> None:
        for dimension, choice in known.items():
            if choice.size > (limit := self.limits.get(dimension, choice.size)):
                message = f"{title(dimension)} is {choice.size}, but the model allows up to {limit}"
                hint = "A table in the model, such as its positions, ends there."
                self._refuse("dimension_too_large", message, choice.key, hint)
        for name, ranges in self.implied.items():
            if name not in shapes:
                message = f'the options give a shape for "{name}", which is not an input of the model'
                self._refuse("unknown_input", message, "options", suggest(name, shapes))
                continue
            shape, declared = shapes[name], self.declared[name]
            outside = [
                dimension_at(name, declared, axis)
                for axis, (size, (low, high), _) in enumerate(zip(shape, ranges, declared, strict=False))
                if size < low or 0 <= high < size
            ]
            if outside or len(shape) != len(ranges):
                key = next((known[dimension].key for dimension in outside if dimension in known), "options")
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


def _sized(name: str, shape: Shape, choices: Choices) -> Sizes:
    return tuple(
        size if isinstance(size, int) else choices[dimension_at(name, shape, axis)].size
        for axis, size in enumerate(shape)
    )
