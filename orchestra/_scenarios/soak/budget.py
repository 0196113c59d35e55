"""Keeping checks of outputs to a small share of a soak, however many shapes there are."""

from __future__ import annotations

import contextlib
import time
from collections import deque
from collections.abc import Iterator

_SHARE = 0.05
_NEGLIGIBLE_S = 0.1


class CheckBudget:
    """Says when a check is due again: at every pause if it is quick, and else once load has paid for it."""

    def __init__(self, expected_s: float = 0.0) -> None:
        self._costs_s = deque([expected_s], maxlen=2)
        self._ended_at = time.perf_counter()

    @property
    def due(self) -> bool:
        waited_s = time.perf_counter() - self._ended_at
        cost_s = min(self._costs_s)  # One check that was held up must not put off the next.
        return cost_s < _NEGLIGIBLE_S or cost_s < _SHARE * waited_s

    @contextlib.contextmanager
    def spending(self) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self._ended_at = time.perf_counter()
        self._costs_s.append(self._ended_at - began)
