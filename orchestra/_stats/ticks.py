"""Several ticks as one."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from orchestra._protocol.windows import Tick
from orchestra._result.gauges import merged
from orchestra._stats.tally import Tally


class TickSum:
    def __init__(self, sessions: Iterable[str]) -> None:
        self.tallies = {name: Tally(batched=False) for name in sessions}
        self.total = Tick(sessions={}, elapsed_s=0.0, cpu_s=0.0)

    @property
    def most_sent(self) -> int:
        return max(tally.sent for tally in self.tallies.values())

    def add(self, tick: Tick) -> None:
        for name, session in tick.sessions.items():
            self.tallies[name].add(session)
        self.total = replace(
            self.total,
            elapsed_s=self.total.elapsed_s + tick.elapsed_s,
            cpu_s=self.total.cpu_s + tick.cpu_s,
            suspended_s=self.total.suspended_s + tick.suspended_s,
            gauges=merged(self.total.gauges, tick.gauges),
        )

    def as_tick(self) -> Tick:
        return replace(self.total, sessions={name: tally.as_tick() for name, tally in self.tallies.items()})
