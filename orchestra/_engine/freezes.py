"""Noticing that the core itself was stopped for a while."""

from __future__ import annotations

import time

from orchestra._protocol.windows import SUSPEND_S


class Freezes:
    """The time that the core has lost to a suspend, Ctrl-Z or a blocked terminal. It must be read often."""

    def __init__(self) -> None:
        self._read_at, self._total_s = time.monotonic(), 0.0

    def total_s(self) -> float:
        before, self._read_at = self._read_at, time.monotonic()
        if self._read_at - before > SUSPEND_S:
            self._total_s += self._read_at - before
        return self._total_s
