"""What ties free dimensions together: their names, the graph's operators, and the files beside the model."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from orchestra._graph.index import MOVES_VALUES, GraphIndex, Shape, words
from orchestra._inputs.axes import terms
from orchestra._inputs.axes.terms import Dimension, InputAxis, SizeTerm, Sum
from orchestra._inputs.axes.trace import Demands
from orchestra._inputs.caches import Cache
from orchestra._models import encoder, genai
from orchestra._models.encoder import encoder_lengths

_FARTHEST_SEARCH = 1024
_GREATEST_FIT = 1 << 22
"""A graph that seems to demand more than this has been misread."""


class ExportSettings(NamedTuple):
    """What the files beside a model say of it."""

    genai: genai.GenaiConfig | None
    encoded_length: int | None


@dataclass(frozen=True)
class Equation:
    zero: Sum
    why: str
    stated: bool = False
    """Whether the model says so itself, as against an operator that may also broadcast."""
    result: Dimension | None = None
    """The dimension that this defines in terms of others, if there is one."""

    @cached_property
    def dimensions(self) -> set[Dimension]:
        return terms.dimensions(self.zero)

    def explain(self, dimension: Dimension) -> str:
        others = sorted(map(terms.title, self.dimensions - {dimension}))
        if self.stated:
            return self.why
        if others:
            return f"follows {' and '.join(others)}, which it meets in {self.why}"
        return f"to fit the model's {self.why}"

    def broken(self, known: Mapping[Dimension, int]) -> bool:
        return self.dimensions <= known.keys() and terms.evaluate(self.zero, known) != 0


def dimension_at(name: str, shape: Shape, axis: int) -> Dimension:
    size = shape[axis]
    return size if isinstance(size, str) else (name, axis)


class Relations:
    def __init__(
        self,
        declared: Mapping[str, Shape],
        graph: GraphIndex | None,
        branches: Mapping[str, bool],
        cache: Cache | None,
        beside: ExportSettings,
    ) -> None:
        self._declared = declared
        free = dict.fromkeys(
            dimension_at(name, shape, axis)
            for name, shape in declared.items()
            for axis, size in enumerate(shape)
            if not isinstance(size, int)
        )
        written = {name: terms.parse(name, free) for name in free if isinstance(name, str)}
        self._written: dict[Dimension, SizeTerm] = {
            n: size for n, size in written.items() if size is not None
        }
        symbols = {dimension: self._written.get(dimension, terms.free(dimension)) for dimension in free}
        self._forms = {
            name: tuple(
                size if isinstance(size, int) else symbols[dimension_at(name, shape, axis)]
                for axis, size in enumerate(shape)
            )
            for name, shape in declared.items()
        }
        demands = Demands()
        if graph and symbols:
            from orchestra._inputs.axes.follow import follow  # Fixed shapes start without it.

            demands = follow(graph.proto.graph, self._forms, branches)
        self.roles = demands.roles
        self.carries_state = graph is not None and any(
            graph.origin(state, MOVES_VALUES) in declared for state in demands.states
        )
        self._positive = [(size, terms.dimensions(size)) for size in demands.positive]
        stated = [
            *self._from_names(),
            *self._from_files(cache, beside),
            *self._from_cache(cache),
        ]
        found = (Equation(zero, op, False, _result(zero)) for zero, op in demands.zero.items())
        self.equations = [*stated, *found]
        self.results = {equation.result for equation in self.equations}

    def size_at(self, place: InputAxis) -> SizeTerm:
        return self._forms[place[0]][place[1]]

    def derive(self, known: Mapping[Dimension, int]) -> tuple[Dimension, int, Equation] | None:
        """Give a dimension that the known ones settle."""
        for equation in self.equations:
            if len(missing := equation.dimensions - known.keys()) == 1:
                (dimension,) = missing
                size = terms.solve(equation.zero, 0, dimension, known)
                greatest = _GREATEST_FIT if len(equation.dimensions) == 1 else math.inf
                if (
                    size is not None
                    and size >= (0 if "past" in words(str(dimension)) else 1)
                    and size <= greatest
                ):
                    return dimension, size, equation
        return None

    def limit(
        self, dimension: Dimension, limits: Mapping[Dimension, int], known: Mapping[Dimension, int]
    ) -> int | None:
        """Give a dimension's own limit, or else one that keeps what follows from it within limits."""
        found = [limits.get(dimension)]
        for equation in self.equations:
            result, unknown = equation.result, equation.dimensions - known.keys()
            if result and result in limits and result != dimension and unknown == {dimension, result}:
                found.append(terms.solve(equation.zero, 0, dimension, {**known, result: limits[result]}))
        return min((size for size in found if size and size > 0), default=None)

    def nearest_fit(self, dimension: Dimension, size: int, known: Mapping[Dimension, int]) -> int:
        """Give the size closest to `size` that every window, stride and reshape takes."""
        scope = {*known, dimension}
        zero = [e.zero for e in self.equations if dimension in e.dimensions and e.dimensions <= scope]
        positive = [each for each, used in self._positive if dimension in used and used <= scope]
        used = set().union(*map(terms.dimensions, [*zero, *positive])) - {dimension}
        settled = frozenset((each, known[each]) for each in used)
        return _nearest(frozenset({dimension}), size, settled, (*zero,), (*positive,))

    def square_fit(self, sides: set[Dimension], size: int, known: Mapping[Dimension, int]) -> int:
        """Give the size for all of an image's `sides`, where the graph fixes only what they make together."""
        for equation in self.equations:
            if len(sides) > 1 and equation.dimensions - known.keys() == sides:
                used = frozenset((each, known[each]) for each in equation.dimensions - sides)
                if (found := _nearest(frozenset(sides), size, used, (equation.zero,), ())) != size:
                    first, *others = sorted(sides, key=terms.title)
                    # Of the sizes that give as many windows, take the one that fills them.
                    return (
                        terms.solve(equation.zero, 0, first, {**known, **dict.fromkeys(others, found)})
                        or found
                    )
        return size

    def _from_names(self) -> Iterator[Equation]:
        for name, size in self._written.items():
            yield from _equation(terms.free(name), size, "as its name says", name)

    def _from_files(self, cache: Cache | None, beside: ExportSettings) -> Iterator[Equation]:
        if cache and beside.genai:
            for head in dict.fromkeys(self._forms[name][-1] for name, _ in cache.pasts):
                yield from _equation(head, beside.genai.head_size, f"from {genai.FILE_NAME}")
        for name in encoder_lengths(self._declared.values()):
            yield from _equation(terms.free(name), beside.encoded_length, f"from {encoder.FILE_NAME}")

    def _from_cache(self, cache: Cache | None) -> Iterator[Equation]:
        if cache is None or cache.tokens is None:
            return
        total = terms.add(self.size_at(cache.pasts[0]), self.size_at(cache.tokens))
        for name, shape in self._declared.items():
            if len(shape) < 2 or isinstance(shape[-1], int):
                continue
            last = dimension_at(name, shape, len(shape) - 1)
            masks = "mask" in words(name) and not words(name) & {"encoder", "cross"}
            covers = "total" in words(str(shape[-1])) or (masks and "encoder" not in words(str(shape[-1])))
            if covers and last not in terms.dimensions(total):
                why, result = "the past and the new tokens together", None if last in self._written else last
                yield from _equation(self._forms[name][-1], total, why, result)


def _equation(
    left: SizeTerm, right: SizeTerm, why: str, result: Dimension | None = None
) -> Iterator[Equation]:
    if isinstance(zero := terms.subtract(left, right), Sum):
        yield Equation(zero, why, True, result)


def _result(zero: Sum) -> Dimension | None:
    """Give the dimension that stands alone on one side of an equation, against a sum or a window."""
    for sign in (1, -1):
        side = [(atom, factor) for atom, factor in zero.terms if factor * sign > 0]
        if len(side) == 1 and zero.parts > 2:
            atom, factor = side[0]
            if factor == sign and not isinstance(atom, terms.WindowCount | terms.Product):
                return atom
    return None


@lru_cache(maxsize=256)  # Every combination of `dims` asks again.
def _nearest(
    dimensions: frozenset[Dimension],
    size: int,
    known: frozenset[tuple[Dimension, int]],
    zero: tuple[Sum, ...],
    positive: tuple[Sum, ...],
) -> int:
    trying = dict(known)
    for distance in range(_FARTHEST_SEARCH):
        for candidate in (size + distance, size - distance):
            trying |= dict.fromkeys(dimensions, candidate)
            if (
                candidate > 0
                and all(terms.evaluate(each, trying) == 0 for each in zero)
                and all(terms.evaluate(each, trying) > 0 for each in positive)
            ):
                return candidate
    return size
