"""The gauges of one case. One that breaks is dropped with a warning, since the run is worth more than it."""

from __future__ import annotations

import contextlib
import math
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from orchestra._base.findings import FindingsError
from orchestra._protocol.gauges import Readings
from orchestra._protocol.sessions import SessionJob
from orchestra._providers.provider import load_provider
from orchestra._result.gauges import GaugeResult
from orchestra._result.metrics import DEVICE_GAUGES
from orchestra.plugin import Finding, Gauge


@dataclass
class _Dial:
    gauge: Gauge
    sessions: list[str] = field(default_factory=list)
    last: float | None = None
    read_at: float | None = None

    def read(self) -> GaugeResult | None:
        """Give what the gauge has read since the last time, or None if that is not known."""
        gauge, before, since = self.gauge, self.last, self.read_at
        value = gauge.read()
        self.last, self.read_at = None if value is None else float(value), time.perf_counter()
        if (mean := self.last) is None or since is None or not math.isfinite(mean):
            return None
        if gauge.cumulative:
            if before is None or not before <= mean:  # A driver that is reloaded starts again from zero.
                return None
            mean = (mean - before) / (self.read_at - since)
        if gauge.name == "utilisation":  # Busy time is counted in steps, which can overshoot.
            mean = min(mean, 1.0)
        return GaugeResult(
            name=gauge.name,
            unit=DEVICE_GAUGES[gauge.name].unit,
            source=gauge.source,
            whole_device=gauge.whole_device,
            sessions=tuple(self.sessions),
            least=mean,
            mean=mean,
            greatest=mean,
            seconds=self.read_at - since,
        )


class GaugeSet:
    def __init__(self, sessions: Iterable[SessionJob]) -> None:
        self._stack = contextlib.ExitStack()
        self._findings: list[Finding] = []
        dials: dict[tuple[str, str], _Dial] = {}
        for job in sessions:
            try:
                for gauge in load_provider(job.plugin).open_gauges(self._stack, job.plan):
                    dial = dials.setdefault((gauge.name, gauge.source), _Dial(gauge))
                    dial.sessions.append(job.name)
            except FindingsError as error:
                self._findings += (
                    replace(f, code="gauge_failed", severity="warning") for f in error.findings
                )
        sources = Counter(name for name, _ in dials)
        self._dials = {
            name if sources[name] == 1 else f"{name} ({source})": dial
            for (name, source), dial in dials.items()
        }

    def read(self) -> Readings:
        gauges = {}
        for key, dial in list(self._dials.items()):
            try:
                if reading := dial.read():
                    gauges[key] = reading
            except Exception as error:
                del self._dials[key]
                what = f"the {dial.gauge.name} gauge of {dial.gauge.source}"
                message = f"{what} raised {type(error).__name__}, and was read no more: {error}"
                self._findings.append(Finding(code="gauge_failed", severity="warning", message=message))
        findings, self._findings = tuple(self._findings), []
        return Readings(gauges=gauges, findings=findings, working=len(self._dials))

    def close(self) -> None:
        self._stack.close()
