"""Choosing a size for each free dimension that the user left open."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from orchestra._graph.index import Shape, words
from orchestra._inputs import sizes
from orchestra._inputs.axes import terms
from orchestra._inputs.axes.terms import Dimension
from orchestra._inputs.caches import Cache
from orchestra._inputs.fill import Fill
from orchestra._inputs.relations import Relations, dimension_at
from orchestra.plugin import Tensor

Implied = Mapping[str, tuple[tuple[int, int], ...]]


class GuessedSize(NamedTuple):
    size: int
    key: str
    """The config key that answers for it."""
    note: str = ""
    basis: Literal["given", "follows", "fits", "guess"] = "given"
    """It `follows` other dimensions, `fits` the model whatever they are, or is a `guess`."""


Choices = dict[Dimension, GuessedSize]


@dataclass(kw_only=True)
class Guesser:
    declared: Mapping[str, Shape]
    places: Mapping[Dimension, Sequence[tuple[Tensor, int]]]
    limits: Mapping[Dimension, int]
    implied: Implied
    fills: Mapping[str, Fill]
    relations: Relations
    cache: Cache | None
    wants_past: bool = False
    _pasts: set[Dimension] = field(init=False, default_factory=set)
    _tokens: terms.SizeTerm = field(init=False, default=None)

    def __post_init__(self) -> None:
        if self.cache:
            self._pasts.update(*(terms.dimensions(self.relations.size_at(at)) for at in self.cache.pasts))
            self._tokens = self.relations.size_at(self.cache.tokens) if self.cache.tokens else None

    def complete(self, given: Choices, needed: Iterable[Dimension], fitted: Mapping[str, int]) -> Choices:
        """Derive whatever follows from the sizes so far, and guess only when nothing does.

        `fitted` holds the sizes that a trial found, by each dimension's title.
        """
        choices = dict(given)
        left = [dimension for dimension in needed if dimension not in choices]
        for dimension in left:
            least, greatest = self._range(dimension)
            if least == greatest:
                choices[dimension] = GuessedSize(least, "options", "from the provider's options", "fits")
            elif (size := fitted.get(terms.title(dimension))) is not None:
                note = "found by trial: the reference rejected the first guess"
                choices[dimension] = GuessedSize(size, "dims", note, "guess")
        known = {dimension: choice.size for dimension, choice in choices.items()}
        while left := [dimension for dimension in left if dimension not in choices]:
            if derived := self.relations.derive(known):
                dimension, size, equation = derived
                others = sorted(equation.dimensions - {dimension}, key=terms.title)
                key = choices[others[0]].key if others else "dims"
                choice = GuessedSize(size, key, equation.explain(dimension), "follows" if others else "fits")
            else:
                steps = self._makes_a_step(choices)
                dimension = min(left, key=lambda each: self._turn(each, steps))
                choice = self._guess(dimension, choices, known, steps)
            choices[dimension], known[dimension] = choice, choice.size
        return choices

    def _makes_a_step(self, choices: Choices) -> bool:
        """Say whether a decoder adds one token to a past, as against reading a prompt."""
        if self.cache is None:
            return False
        if pasts := [choices[past].size for past in self._pasts if past in choices]:
            return any(pasts)
        tokens = [choices[each] for each in terms.dimensions(self._tokens) if each in choices]
        only_one = self._tokens == 1 or any(each.size == 1 and each.basis == "fits" for each in tokens)
        return self.wants_past or self.cache.needs_past or only_one

    def _turn(self, dimension: Dimension, steps: bool) -> tuple[bool, ...]:
        """Put first the dimensions of which most is known, so that the others can follow them."""
        first = terms.dimensions(self._tokens) if steps else self._pasts
        return (
            dimension in self.relations.results,
            self._range(dimension) == (0, math.inf),
            dimension not in first,
            dimension not in self.relations.roles,
            dimension not in self.limits,
            self._accompanies(dimension),
            not isinstance(dimension, str),
        )

    def _guess(
        self, dimension: Dimension, choices: Choices, known: Mapping[Dimension, int], steps: bool
    ) -> GuessedSize:
        least, greatest = self._range(dimension)
        if twin := self._twin(dimension, choices):
            return GuessedSize(known[twin], choices[twin].key, f"to match {terms.title(twin)}", "follows")
        tensor, axis = max(self.places[dimension], key=lambda place: len(self.declared[place[0].name]))
        shape = list(self.declared[tensor.name])
        if not isinstance(shape[-1], int):  # It may have turned out to be an image's channels.
            shape[-1] = known.get(dimension_at(tensor.name, (*shape,), len(shape) - 1), shape[-1])
        size = sizes.usual_size(tensor, (*shape,), axis, self.relations.roles.get(dimension))
        note = "assumed"
        if dimension in self._pasts:
            size = sizes.LENGTH if steps else 0
        elif steps and dimension in terms.dimensions(self._tokens):
            size, note = 1, "assumed: one new token after the past"
        elif self.relations.carries_state and self.relations.roles.get(dimension) == "samples":
            size, note = sizes.AUDIO_CHUNK, "assumed: one chunk of a stream"
        if limit := self.relations.limit(dimension, self.limits, known):
            size, note = min(size, limit), f"{note}; the model allows up to {limit}"
        sides = {
            dimension_at(tensor.name, (*shape,), place)
            for place, each in enumerate(shape)
            if not isinstance(each, int) and sizes.usual_size(tensor, (*shape,), place, None) == size > 1
        }
        square = self.relations.square_fit(sides - known.keys(), size, known)
        if size and (fitting := self.relations.nearest_fit(dimension, square, known)) != size:
            size, note = fitting, f"assumed: the nearest to {size} that the model's operators take"
        if not least <= size <= greatest:
            size, note = int(min(max(size, least), greatest)), "from the provider's options"
        return GuessedSize(size, "dims" if (least, greatest) == (0, math.inf) else "options", note, "guess")

    def _range(self, dimension: Dimension) -> tuple[int, float]:
        places = self.places[dimension]
        ranges = [
            self.implied[t.name][axis] for t, axis in places if axis < len(self.implied.get(t.name, ()))
        ]
        least = max((low for low, _ in ranges), default=0)
        return least, min((high for _, high in ranges if high >= 0), default=math.inf)

    def _accompanies(self, dimension: Dimension) -> bool:
        """Say whether the dimension is that of a mask or a length, which describes another input."""
        fills = [self.fills.get(tensor.name, Fill()) for tensor, _ in self.places[dimension]]
        return all(fill.masks or fill.length_of is not None or fill.counts_up for fill in fills)

    def _twin(self, dimension: Dimension, choices: Choices) -> Dimension | None:
        """Give a settled dimension that this one should equal, though the pass did not see them meet."""
        tensor, axis = self.places[dimension][0]
        shape, role = self.declared[tensor.name], self.relations.roles.get(dimension)
        accompanies = self._accompanies(dimension)
        if role == "batch":
            return next((each for each in choices if self._is_batch(each)), None)
        if role or (isinstance(dimension, str) and not accompanies):
            return None
        for name, other in self.declared.items():
            alike = len(other) == len(shape) or (axis == 0 and accompanies and len(other) > 0)
            if name != tensor.name and alike and not isinstance(other[axis], int):
                twin = dimension_at(name, other, axis)
                if twin in choices and (twin in self._pasts) == (dimension in self._pasts):
                    return twin
        return None

    def _is_batch(self, dimension: Dimension) -> bool:
        if role := self.relations.roles.get(dimension):
            return role == "batch"
        if isinstance(dimension, str):
            return "batch" in words(dimension)
        return dimension[1] == 0 and len(self.declared[dimension[0]]) > 1
