"""A recipe for an input's values."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from orchestra._inputs.axes.terms import InputAxis


@dataclass(frozen=True, kw_only=True)
class Fill:
    """How to make an input's values. With nothing set, they are random values of its type."""

    reason: str = ""
    value: Any = None
    range: tuple[float, float] | None = None
    column_ranges: tuple[tuple[float, float], ...] = ()
    """A range for each place along the last axis."""
    indexes: bool = False
    """Whether the top of `range` is the last valid index."""
    length_of: InputAxis | None = None
    sides_of: tuple[InputAxis, ...] = ()
    """The axes whose sizes make each row, as an image's height and width do."""
    index_into: InputAxis | None = None
    counts_up: bool = False
    after: InputAxis | None = None
    """A past, whose length is added to a count or to `length_of`."""
    offset: int = 0
    """It is added to a count or to `length_of`."""
    tells_of: InputAxis | None = None
    """The value is whether this axis has any length."""
    masks: bool = False
    among: tuple[int | str, ...] = ()
    """The only values that the model knows."""
    keys: tuple[int | str, ...] = ()
    """For a map."""

    def settled(self, shapes: Mapping[str, tuple[int, ...]]) -> Fill:
        """Turn a rule that refers to another input's size into numbers."""

        def size(place: InputAxis) -> int:
            name, axis = place
            return shapes[name][axis] if axis < len(shapes[name]) else 1

        offset = self.offset + (size(self.after) if self.after else 0)
        if self.length_of:
            return Fill(value=size(self.length_of) + offset)
        if self.sides_of:
            return Fill(value=[size(place) for place in self.sides_of])
        if self.tells_of:
            return Fill(value=int(size(self.tells_of) > 0))
        if self.index_into:
            return Fill(range=(0, max(size(self.index_into) - 1, 0)), indexes=True)
        return replace(self, after=None, offset=offset) if self.after else self
