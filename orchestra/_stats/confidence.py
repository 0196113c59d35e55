"""Confidence intervals for samples that are correlated in time.

Neighbouring requests share their luck, so the spread is taken between consecutive batches, not between
samples, and widened by whatever correlation the batches still show.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from statistics import NormalDist, fmean, stdev

LEAST_BATCHES = 5
_MOST_CORRELATION = 0.8


def t_quantile(probability: float, degrees: int) -> float:
    """Student's t, by Fisher's expansion: within 1% from three degrees of freedom, for 95% intervals."""
    z = NormalDist().inv_cdf(probability)
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return z + sum(term / degrees**power for power, term in enumerate(terms, 1))


def interval(estimate: float, batches: Sequence[float], resolution: float = 0.0) -> list[float] | None:
    """A 95% interval around `estimate`, from the same positive figure in each batch."""
    if len(batches) < LEAST_BATCHES or min(batches) <= 0:
        return None
    logs = [math.log(value) for value in batches]
    centre = fmean(logs)
    offsets = [value - centre for value in logs]
    spread = sum(offset**2 for offset in offsets)
    correlation = sum(a * b for a, b in itertools.pairwise(offsets)) / spread if spread else 0.0
    correlation += (1 + 3 * correlation) / len(logs)  # The estimate runs low in a short series.
    correlation = min(max(correlation, 0.0), _MOST_CORRELATION)
    independent = len(logs) * (1 - correlation) / (1 + correlation)
    error = stdev(logs) / math.sqrt(independent)
    half_width = max(t_quantile(0.975, max(3, round(independent) - 1)) * error, resolution)
    return [estimate * math.exp(-half_width), estimate * math.exp(half_width)]
