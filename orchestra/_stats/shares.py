"""Whether a count of rows shows that a share holds for others like them, by an exact binomial test."""

from __future__ import annotations

import bisect
import math

_CHANCE = 0.05
_MOST_ROWS = 10_000_000


def shows_share(rows: int, misses: int, share: float) -> bool:
    """Tell whether so few misses would be rare if only `share` of all rows were hits. It is in (0, 1)."""
    if misses >= rows * (1 - share):
        return False
    ways = math.lgamma(rows + 1) - math.lgamma(misses + 1) - math.lgamma(rows - misses + 1)
    chance = term = math.exp(ways + misses * math.log1p(-share) + (rows - misses) * math.log(share))
    for count in range(misses, 0, -1):  # Each term is the chance of one miss fewer, and is smaller.
        term *= count / (rows - count + 1) * share / (1 - share)
        chance += term
        if term <= chance * 1e-9:
            break
    return chance <= _CHANCE


def rows_to_show(miss_rate: float, share: float) -> int | None:
    """Give about how many rows it takes, or None if no practical number is enough."""

    def enough(rows: int) -> bool:
        return shows_share(rows, math.ceil(rows * miss_rate), share)

    return bisect.bisect_left(range(_MOST_ROWS), True, key=enough) if enough(_MOST_ROWS) else None
