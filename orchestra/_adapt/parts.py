"""Dividing the samples between calibrating, choosing a recipe and judging it."""

from __future__ import annotations

import random
from dataclasses import dataclass

from orchestra._base.findings import refusal

_FEWEST = 5
_MOST_CALIBRATING = 64  # Ranges change little after a few dozen samples.
_MOST_CHOOSING = 400


@dataclass(frozen=True)
class DataParts:
    calibrating: list[int]
    choosing: list[int]
    judging: int


def divide(count: int, seed: int) -> DataParts:
    """At least half are left for judging, which needs the most. A folder is sorted by class, so shuffle."""
    if count < _FEWEST:
        message = f"has {count} of the {_FEWEST} samples that it takes to calibrate, choose and judge apart"
        raise refusal("not_adaptable", message, key="data", hint="About 800 can prove a limit of 1%.")
    order = random.Random(seed).sample(range(count), count)
    first = min(count // 5, _MOST_CALIBRATING)
    second = first + min(count // 2 - first, _MOST_CHOOSING)
    return DataParts(order[:first], order[first:second], count - second)


def in_batches(indices: list[int], size: int) -> list[list[int]]:
    return [indices[start : start + size] for start in range(0, len(indices), size)]
