"""A case's running figures. A live run and the replay of a stored one feed it the same events."""

from __future__ import annotations

from orchestra._protocol.windows import Tick
from orchestra._result.gauges import merged
from orchestra._result.run import CaseResult
from orchestra._result.soak import Point
from orchestra._stats import series
from orchestra._stats.tally import WHILE_MEASURING, Tally
from orchestra._system import system

_LEAST_CPU_STEPS = 10


class Ledger:
    def __init__(self, case: CaseResult) -> None:
        self.case = case
        self.tallies = {
            name: Tally.restored(s, batched=case.soak is None) for name, s in case.sessions.items()
        }

    def add_tick(self, tick: Tick) -> None:
        for name, session in tick.sessions.items():
            self.tallies[name].add(session)
        self.case.cpu_s += tick.cpu_s
        self.case.window_s += tick.elapsed_s
        self.case.suspended_s += tick.suspended_s
        self.case.gauges = merged(self.case.gauges, tick.gauges)

    def add_point(self, point: Point) -> None:
        soak = self.case.soak
        assert soak is not None
        series.append(soak.series, point)
        soak.elapsed_s, soak.intervals = point.t_s, soak.intervals + 1

    def add_cycle(self, point: Point) -> None:
        soak = self.case.soak
        assert soak is not None
        series.append(soak.cycle_series, point)
        soak.cycles = point.cycles

    def start_over(self, session: str, rate_per_s: float) -> None:
        """Forget the window so far, since the next one is at another rate."""
        case = self.case
        case.cpu_s = case.window_s = 0.0
        case.gauges = {}
        case.findings = [finding for finding in case.findings if finding.code != "host_busy"]
        self.tallies = {name: Tally() for name in self.tallies}
        for result in case.sessions.values():
            result.failures.pop(WHILE_MEASURING, None)
        if pacing := case.sessions[session].pacing:
            pacing.rate_per_s = rate_per_s

    def fill(self, case: CaseResult) -> None:
        """Write the figures so far into a copy of the case."""
        long_enough = case.window_s > _LEAST_CPU_STEPS * system.cpu_step_s
        case.cpu_cores = case.cpu_s / case.window_s if long_enough else None
        for name, tally in self.tallies.items():
            tally.fill(case.sessions[name])
