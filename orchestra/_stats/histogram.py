"""A latency histogram of bounded size, whose percentiles are within 0.5%."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

GROWTH = 1.01
FLOOR_S = 1e-9
BUCKETS = 3500  # The last one starts at about two weeks.
PERCENTILES = {"p50": 50.0, "p90": 90.0, "p95": 95.0, "p99": 99.0, "p999": 99.9}

# With fewer samples than this beyond it, a percentile is little more than the maximum.
_TAIL_SAMPLES = 5


def samples_needed(percentile: float) -> int:
    tail = min(percentile, 100 - percentile)
    return math.ceil(round(_TAIL_SAMPLES * 100 / tail, 6)) if tail else 1


def bucket_value_s(index: int) -> float:
    return FLOOR_S * math.pow(GROWTH, index + 0.5)


class Histogram:
    """Bucket `i` counts latencies from `FLOOR_S * GROWTH**i`. The count, sum and extremes are exact."""

    def __init__(self) -> None:
        self.buckets: Counter[int] = Counter()
        self.count = 0
        self.sum_s = 0.0
        self.min_s = math.inf
        self.max_s = 0.0

    def add(self, latencies_s: Sequence[float]) -> None:
        import numpy as np  # The core only merges, and starts sooner without it.

        values = np.asarray(latencies_s, dtype=np.float64)
        if not values.size:
            return
        positions = np.log(np.maximum(values, FLOOR_S) / FLOOR_S) / math.log(GROWTH)
        counts = np.bincount(np.minimum(positions, BUCKETS - 1).astype(np.intp))
        used = np.flatnonzero(counts)
        self.buckets.update(dict(zip(used.tolist(), counts[used].tolist(), strict=True)))
        self._extend(values.size, float(values.sum()), float(values.min()), float(values.max()))

    def merge(self, other: Histogram) -> None:
        self.buckets.update(other.buckets)
        self._extend(other.count, other.sum_s, other.min_s, other.max_s)

    def _extend(self, count: int, sum_s: float, min_s: float, max_s: float) -> None:
        self.count += count
        self.sum_s += sum_s
        self.min_s = min(self.min_s, min_s)
        self.max_s = max(self.max_s, max_s)

    def percentile(self, percentile: float) -> float:
        """The least latency that `percentile` per cent of the samples do not exceed."""
        remaining = max(1, math.ceil(round(self.count * percentile / 100, 6)))
        for index in sorted(self.buckets):
            remaining -= self.buckets[index]
            if remaining <= 0:
                return min(max(bucket_value_s(index), self.min_s), self.max_s)
        raise ValueError("the histogram is empty")

    def summary(self) -> dict[str, float] | None:
        if not self.count:
            return None
        percentiles = {name: self.percentile(percentile) for name, percentile in PERCENTILES.items()}
        return {"min": self.min_s, "mean": self.sum_s / self.count, **percentiles, "max": self.max_s}

    def to_json(self) -> dict[str, Any]:
        indices = sorted(self.buckets)
        return {
            "buckets": indices,
            "counts": [self.buckets[index] for index in indices],
            "sum_s": self.sum_s,
            "min_s": self.min_s if self.count else 0.0,
            "max_s": self.max_s,
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Histogram:
        histogram = cls()
        if data["counts"]:
            histogram.buckets.update(dict(zip(data["buckets"], data["counts"], strict=True)))
            histogram._extend(sum(data["counts"]), data["sum_s"], data["min_s"], data["max_s"])
        return histogram

    @classmethod
    def merged(cls, parts: Iterable[Histogram]) -> Histogram:
        whole = cls()
        for part in parts:
            whole.merge(part)
        return whole
