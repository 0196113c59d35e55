"""When requests arrive, in seconds from the start of a window. The times are fixed whatever the lanes do."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Iterator

from orchestra._protocol.windows import Pace, Window
from orchestra._system import system

SPIN_S = system.spin_s
"""Sleeps end late, so a lane spins for this long before each arrival."""

_LEAST_EXACT_COUNT = 100


def arrival_times(pace: Pace, window: Window) -> Iterator[float]:
    """Those left over from the window before are at negative times."""
    rate, offset_s = pace.rate_per_s, pace.offset_s - pace.behind_s
    length_s = math.inf if window.duration_s is None else window.duration_s + pace.behind_s
    rng = random.Random(f"{pace.seed} {pace.offset_s}")
    times: Iterator[float]
    if pace.arrivals == "constant":
        first = math.ceil(round(offset_s * rate, 9))  # Keeps the beat across a soak's windows.
        times = (max(0.0, index / rate - offset_s) for index in itertools.count(first))
    elif window.requests is not None and window.requests >= _LEAST_EXACT_COUNT:
        times = _scattered(window.requests, window.requests / rate, rng)
    elif _LEAST_EXACT_COUNT <= rate * length_s < math.inf:
        times = _scattered(round(rate * length_s), length_s, rng)
    else:
        times = itertools.accumulate(rng.expovariate(rate) for _ in itertools.count())
    times = itertools.islice(itertools.takewhile(lambda time: time < length_s, times), window.requests)
    return (time - pace.behind_s for time in times) if pace.behind_s else times


def _scattered(count: int, length_s: float, rng: random.Random) -> Iterator[float]:
    """A Poisson process with a given count: sorted uniform times. Left to chance, the rate would be off."""
    time = 0.0
    for remaining in range(count, 0, -1):
        time += (length_s - time) * -math.expm1(-rng.expovariate(remaining))
        yield time
