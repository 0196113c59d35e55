"""Exact statistics of spooled latencies, in memory that does not grow with their number."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Batches = Callable[[], Iterable[NDArray[np.float32]]]

PER_MILLE = {"P50": 500, "P90": 900, "P95": 950, "P99": 990, "P999": 999}

_HALF_BITS = 16
_HALF = 1 << _HALF_BITS


@dataclass(frozen=True)
class Statistics:
    count: int
    total_s: float
    latency_s: dict[str, float]
    """It holds `Min`, `Max` and each of `PER_MILLE`."""


def statistics(batches: Batches) -> Statistics | None:
    """A percentile is the sorted sample at floor(p x count), as in the old tool.

    Floats that are not negative sort as their bits do. One pass finds the upper half of the bits of each
    wanted sample, and a second finds the lower half.
    """
    upper, total_s = np.zeros(_HALF, np.int64), 0.0
    for batch in batches():
        np.add.at(upper, batch.view(np.uint32) >> _HALF_BITS, 1)
        total_s += float(batch.sum(dtype=np.float64))
    if not (count := int(upper.sum())):
        return None
    ranks = {"Min": 0, "Max": count - 1} | {name: count * share // 1000 for name, share in PER_MILLE.items()}
    places = {name: _locate(upper, rank) for name, rank in ranks.items()}
    lower = {high: np.zeros(_HALF, np.int64) for high, _ in places.values()}
    for batch in batches():
        highs, lows = np.divmod(batch.view(np.uint32), _HALF)
        for high, counts in lower.items():
            np.add.at(counts, lows[highs == high], 1)
    bits = {name: high * _HALF + _locate(lower[high], rank)[0] for name, (high, rank) in places.items()}
    return Statistics(
        count, total_s, {name: float(np.uint32(b).view(np.float32)) for name, b in bits.items()}
    )


def _locate(counts: NDArray[np.int64], rank: int) -> tuple[int, int]:
    """Find the bin that holds the sample of this rank, and its rank within the bin."""
    index = int(np.searchsorted(counts.cumsum(), rank, side="right"))
    return index, rank - int(counts[:index].sum())
