"""Sizes that are written in terms of the inputs' free dimensions."""

from __future__ import annotations

import ast
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

InputAxis = tuple[str, int]
"""A model input's name, and one of its axes."""
Dimension = str | InputAxis
"""A free dimension: its name, or its place when it has none."""

_MOST_PARTS = 48
"""A longer formula counts as unknown, so that no graph can make one costly to work out."""
_LONGEST_NAME = 200


@dataclass(frozen=True)
class WindowCount:
    """How many windows of `span`, `stride` apart, fit in `size`."""

    size: Sum
    span: int
    stride: int
    overhang: int = 0
    """How much longer `size` is than needed, when the data fills the last stride."""


@dataclass(frozen=True)
class Product:
    left: Sum
    right: Sum


Atom = Dimension | WindowCount | Product


@dataclass(frozen=True)
class Sum:
    terms: frozenset[tuple[Atom, int]]
    """Each with its factor."""
    constant: int = 0
    parts: int = 1


SizeTerm = int | Sum | None
"""None is a size that is not known."""


def free(dimension: Dimension) -> Sum:
    return Sum(frozenset({(dimension, 1)}))


def title(dimension: Dimension) -> str:
    return dimension if isinstance(dimension, str) else f"axis {dimension[1]} of {dimension[0]}"


def _sum(factors: Mapping[Atom, int], constant: int) -> SizeTerm:
    terms = frozenset(term for term in factors.items() if term[1])
    parts = sum(1 + sum(inner.parts for inner in _inside(atom)) for atom, _ in terms)
    if parts > _MOST_PARTS:
        return None
    return Sum(terms, constant, parts) if terms else constant


def _inside(atom: Atom) -> tuple[Sum, ...]:
    if isinstance(atom, WindowCount):
        return (atom.size,)
    return (atom.left, atom.right) if isinstance(atom, Product) else ()


def add(left: SizeTerm, right: SizeTerm) -> SizeTerm:
    if left is None or right is None:
        return None
    if isinstance(left, int):
        return left + right if isinstance(right, int) else add(right, left)
    if isinstance(right, int):
        return Sum(left.terms, left.constant + right, left.parts)
    factors = dict(left.terms)
    for atom, factor in right.terms:
        factors[atom] = factors.get(atom, 0) + factor
    return _sum(factors, left.constant + right.constant)


def subtract(left: SizeTerm, right: SizeTerm) -> SizeTerm:
    return add(left, multiply(right, -1))


def multiply(left: SizeTerm, right: SizeTerm) -> SizeTerm:
    if left is None or right is None:
        return None
    if isinstance(left, int):
        if isinstance(right, int):
            return left * right if abs(left * right) < 1 << 63 else None
        return multiply(right, left)
    if isinstance(right, int):
        return _sum({atom: factor * right for atom, factor in left.terms}, left.constant * right)
    return _sum({Product(left, right): 1}, 0)


def product(sizes: Sequence[SizeTerm]) -> SizeTerm:
    total: SizeTerm = 1
    for size in sizes:
        total = multiply(total, size)
    return total


def windows(size: SizeTerm, span: int, stride: int, overhang: int = 0) -> SizeTerm:
    if size is None or stride < 1:
        return None
    if isinstance(size, int):
        return (size - span) // stride + 1
    if all(factor % stride == 0 for _, factor in size.terms):
        return _sum(
            {atom: factor // stride for atom, factor in size.terms}, (size.constant - span) // stride + 1
        )
    return _sum({WindowCount(size, span, stride, overhang): 1}, 0)


def divide(left: SizeTerm, right: SizeTerm) -> SizeTerm:
    return windows(left, right, right) if isinstance(right, int) else None


def is_strided(size: SizeTerm) -> bool:
    return isinstance(size, Sum) and any(isinstance(atom, WindowCount) for atom, _ in size.terms)


def dimensions(size: SizeTerm) -> set[Dimension]:
    found: set[Dimension] = set()
    if isinstance(size, Sum):
        for atom, _ in size.terms:
            if isinstance(atom, WindowCount | Product):
                found.update(*map(dimensions, _inside(atom)))
            else:
                found.add(atom)
    return found


def evaluate(size: Sum, known: Mapping[Dimension, int]) -> int:
    return size.constant + sum(factor * _evaluate(atom, known) for atom, factor in size.terms)


def _evaluate(atom: Atom, known: Mapping[Dimension, int]) -> int:
    if isinstance(atom, WindowCount):
        return (evaluate(atom.size, known) - atom.span) // atom.stride + 1
    if isinstance(atom, Product):
        return math.prod(evaluate(side, known) for side in _inside(atom))
    return known[atom]


def solve(size: Sum, wanted: int, unknown: Dimension, known: Mapping[Dimension, int]) -> int | None:
    """Give the value of `unknown` that makes `size` equal `wanted`, with every window filled."""
    holding = []
    for atom, factor in size.terms:
        if atom == unknown or any(unknown in dimensions(inner) for inner in _inside(atom)):
            holding.append((atom, factor))
        else:
            wanted -= factor * _evaluate(atom, known)
    if len(holding) != 1:
        return None
    ((atom, factor),) = holding
    wanted, left_over = divmod(wanted - size.constant, factor)
    if left_over:
        return None
    if isinstance(atom, WindowCount):
        return solve(atom.size, (wanted - 1) * atom.stride + atom.span + atom.overhang, unknown, known)
    if isinstance(atom, Product):
        inner, other = sorted(_inside(atom), key=lambda side: unknown not in dimensions(side))
        by = 0 if unknown in dimensions(other) else evaluate(other, known)
        return solve(inner, wanted // by, unknown, known) if by and wanted % by == 0 else None
    return wanted


def parse(name: str, others: Collection[Dimension]) -> SizeTerm:
    """Read a dimension's name as arithmetic on the `others`, if it is that."""
    if name.isidentifier() or len(name) > _LONGEST_NAME:
        return None
    try:
        return _read(ast.parse(name.strip(), mode="eval").body, others)
    except (SyntaxError, ValueError):
        return None


_ARITHMETIC = {ast.Add: add, ast.Sub: subtract, ast.Mult: multiply, ast.FloorDiv: divide, ast.Div: divide}


def _read(node: ast.expr, others: Collection[Dimension]) -> SizeTerm:
    match node:
        case ast.Constant(value=int(number)):
            return int(number)
        case ast.Name(id=name) if name in others:
            return free(name)
        case ast.BinOp(left=left, op=operator, right=right) if type(operator) in _ARITHMETIC:
            return _ARITHMETIC[type(operator)](_read(left, others), _read(right, others))
        case ast.Call(func=ast.Name(id="floor"), args=[argument]):
            return _read(argument, others)
    return None
