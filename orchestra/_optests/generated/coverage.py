"""Preferring the drafts that try what earlier tests of their operator have not."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from orchestra._optests.generated.draft import Draft, Operand

_Combination = tuple[str, ...]
_SINGLE_WORTH, _PAIR_WORTH = 32.0, 2.0  # A test has few single traits, and they must all have a turn.


class Coverage:
    """How often each trait, each pair of traits, and each pair at an edge case has been tried.

    Types are counted apart, since a provider has other kernels for each, and may decline some.
    """

    def __init__(self) -> None:
        self._tried: defaultdict[object, Counter[_Combination]] = defaultdict(Counter)

    def choose(self, drafts: list[Draft]) -> list[Draft]:
        """Sort drafts of one type with the most novel first, and count that one as tried."""
        if not drafts:
            return []
        first = drafts[0]
        # A provider may fail these whatever else they hold, or not be blamed for them.
        apart = first.values if first.values in ("qdq", "nan", "empty") else ""
        tried = self._tried[first.dtype, apart]
        combinations = {draft: dict(_combinations(draft)) for draft in drafts}

        def novelty(draft: Draft) -> float:
            return sum(worth / (1 + tried.get(each, 0)) ** 2 for each, worth in combinations[draft].items())

        ranked = sorted(drafts, key=novelty, reverse=True)
        tried.update(combinations[ranked[0]].keys())
        return ranked


def _combinations(draft: Draft) -> Iterator[tuple[_Combination, float]]:
    """Give each with its worth. Reaching no edge case counts as one, or few tests would be ordinary."""
    edges = sorted(draft.edges) or ["ordinary"]
    traits = [
        f"{name}={_kind_of(value)}" for name, value in sorted((draft.defaults | draft.attributes).items())
    ]
    traits += [f"x{index}: {_describe(operand)}" for index, operand in enumerate(draft.operands)]
    traits += [f"{len(draft.operands)} operands", f"opset {draft.opset}"]
    for trait in (*traits, *edges, *sorted(draft.edge_values)):
        yield (trait,), _SINGLE_WORTH
    for name in draft.defaults:
        yield ("left out", name), _PAIR_WORTH
    for pair in itertools.combinations(traits, 2):
        yield pair, _PAIR_WORTH
        for edge in edges:
            yield (*pair, edge), 1 / len(edges)


def _kind_of(value: Any) -> object:
    """Lists are too many to try each."""
    if not isinstance(value, list):
        return value
    if len(set(value)) > 1:
        return "uneven"
    return min(value[0], 2)


def _describe(operand: Operand | None) -> str:
    """Name an operand's form. Kernels take another path for each, so the whole is one trait."""
    if operand is None:
        return "absent"
    array, source = operand.array, "constant" if operand.constant else "input"
    if operand.data:
        return f"{source} of rank {array.ndim}"
    if not array.size:
        return "empty"
    sign = "negative" if array.dtype != np.bool_ and array.min() < 0 else "positive"
    return f"{sign} {array.dtype.str} {source} of rank {array.ndim}"
