"""One node being drawn: its operands, its attributes, and the values that fill them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from orchestra._data.convert import numpy_type

T = TypeVar("T")
Shape = list[int]
Values = Literal["plain", "ties", "edges", "nan", "empty", "qdq"]
Domain = Literal["any", "positive", "nonzero", "unit", "above_one", "small", "tied"]

OPSET = 21
_SIZES = (1, 2, 2, 3, 3, 4, 5, 7)
_FLOAT_EDGES = (0.0, -0.0, 2.0**-10, -(2.0**-10), 10.0, -10.0, 100.0, -100.0)


@dataclass(frozen=True)
class Operand:
    array: NDArray[Any]
    constant: bool
    data: bool
    """Whether it is computed with, as opposed to a parameter such as an axis or an index."""


class Draft:
    def __init__(self, rng: np.random.Generator, dtype: str, values: Values, domain: Domain, copies: bool):
        self.rng = rng
        self.dtype = numpy_type(dtype)
        self.values = values
        self.operands: list[Operand | None] = []
        """None leaves out an optional one."""
        self.attributes: dict[str, Any] = {}
        self.defaults: dict[str, Any] = {}
        """The values of the attributes that are left out."""
        self.edges: set[str] = set()
        """The edge cases that its shapes and attributes come to, such as a window that overhangs."""
        self.edge_values: set[str] = set()
        self.unspecified = ""
        """Why the specification does not define its shape, if it does not."""
        self.opset = OPSET
        self.outputs = 1
        self._domain = domain
        self._copies = copies

    def pick(self, choices: Sequence[T]) -> T:
        return choices[int(self.rng.integers(len(choices)))]

    def chance(self, share: float = 0.5) -> bool:
        return bool(self.rng.random() < share)

    def between(self, least: int, most: int) -> int:
        return int(self.rng.integers(least, most + 1))

    def several(self, count: int, least: int, most: int) -> list[int]:
        return [self.between(least, most) for _ in range(count)]

    def shape(self, least_rank: int = 0, most_rank: int = 5) -> Shape:
        ranks = [rank for rank in (0, 1, 1, 2, 2, 2, 3, 3, 4, 4, 5) if least_rank <= rank <= most_rank]
        rank = self.pick(ranks)
        shape = [self.pick(_SIZES[:5] if rank > 3 else _SIZES) for _ in range(rank)]
        if self.values == "empty" and shape:
            shape[self.axis(rank)] = 0
        elif rank and self.chance(0.1):  # Past one vector register, with a remainder.
            shape[-1] = self.pick((17, 33))
        return shape

    def axis(self, rank: int) -> int:
        return self.between(-rank, rank - 1)

    def axes(self, rank: int, least: int = 1) -> list[int]:
        chosen = self.rng.permutation(rank)[: self.between(least, rank)]
        return [int(axis) - rank * self.chance(0.3) for axis in chosen]

    def broadcastable(self, shape: Shape) -> Shape:
        """Give a shape that broadcasts to `shape`."""
        if self.chance(0.4):
            return shape
        return [1 if self.chance(0.4) else size for size in shape[self.between(0, len(shape)) :]]

    def tensor(self, shape: Shape, domain: Domain | None = None, *, constant: bool = False) -> None:
        array = self._numbers(shape, domain or self._domain).astype(self.dtype)
        self.operands.append(Operand(array, constant, data=True))

    def parameter(self, value: ArrayLike, dtype: Any = np.int64, *, constant: bool = True) -> None:
        """Add axes, sizes or the like. They are constant in real models, and many providers need that."""
        self.operands.append(Operand(np.array(value, dtype), constant, data=False))

    def indices(self, shape: Shape, size: int) -> None:
        chosen = self.rng.integers(0, size, shape)
        if self.chance(0.6):
            chosen = self.rng.choice([-size, -1, -1, size - 1], shape)
        self.parameter(chosen, self.pick((np.int64, np.int32)), constant=self.chance())

    def edge(self, name: str, reached: bool) -> None:
        if reached:
            self.edges.add(name)

    def skip(self) -> None:
        self.operands.append(None)

    def _numbers(self, shape: Shape, domain: Domain) -> NDArray[Any]:
        """Plain floats are exact in fp16, and have halves among them."""
        kind = self.dtype.kind
        if kind == "b":
            return np.asarray(self.rng.random(shape) < 0.5)
        most = 16 if kind == "f" else 9
        if self.values == "ties" or (domain == "tied" and self.chance(0.7)):
            most = 1
        numbers = np.asarray(self.rng.integers(0 if kind == "u" else -most, most + 1, shape), np.float64)
        if kind == "f":
            numbers = numbers / 4
        if self.values == "edges" and domain != "small":
            numbers = self._mixed(numbers, self._edges())
        numbers = _within(np.asarray(numbers), domain, 0.25 if kind == "f" else 1.0)
        if self.values == "nan":
            numbers = self._mixed(numbers, (np.nan, np.nan, np.inf, -np.inf))
        return np.asarray(numbers)

    def _mixed(self, numbers: NDArray[Any], special: Sequence[float]) -> NDArray[Any]:
        replaced, drawn = self.rng.random(numbers.shape) < 0.5, self.rng.choice(special, numbers.shape)
        self.edge_values |= {f"{value} in x{len(self.operands)}" for value in set(drawn[replaced].tolist())}
        return np.where(replaced, drawn, numbers)

    def _edges(self) -> Sequence[float]:
        if self.dtype.kind == "f":
            return (*_FLOAT_EDGES, *(np.inf, -np.inf) * 3) if self._copies else _FLOAT_EDGES
        limits = np.iinfo(self.dtype)
        if limits.bits == 8:
            return (limits.min, limits.min + 1, limits.max - 1, limits.max)
        # Just past what a narrower type holds: a float's mantissa, and then 32 bits.
        past = [2**bits + 1 for bits in (24, 25, 32, 40) if bits < limits.bits]
        return (*past, *(-each for each in past))


def _within(numbers: NDArray[Any], domain: Domain, least: float) -> Any:
    if domain == "positive":
        return np.where(numbers == 0, least, np.where(numbers == -128, 127, np.abs(numbers)))
    if domain == "nonzero":
        return np.where(numbers == 0, least, numbers)
    if domain == "unit":
        return np.clip(numbers / 4, -0.9375, 0.9375)
    if domain == "above_one":
        return np.abs(numbers) + 1
    if domain == "small":
        return np.abs(numbers) % 4
    return numbers
