"""Noticing that the core itself was stopped for a while."""

from __future__ import annotations

from orchestra._protocol.windows import SUSPEND_S
from orchestra._system import system


class Freezes:
    """The time that the core has lost to a suspend, Ctrl-Z or a blocked terminal. It must be read often."""

    def __init__(self) -> None:
        self._read_at, self._total_s = system.clock_s(), 0.0

    def total_s(self) -> float:
        before, self._read_at = self._read_at, system.clock_s()
        if self._read_at - before > SUSPEND_S:
            self._total_s += self._read_at - before
        return self._total_s

    def awake_s(self) -> float:
        """Read a clock that stands still while the core is frozen."""
        frozen_s = self.total_s()
        return self._read_at - frozen_s
