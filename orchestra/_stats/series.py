"""A time series of bounded size: the longer the run, the more intervals each point stands for."""

from __future__ import annotations

from dataclasses import replace

from orchestra._result.soak import Point, SessionPoint

MOST_POINTS = 360


def append(series: list[Point], point: Point) -> None:
    if len(series) > 1 and series[-1].intervals < series[0].intervals and series[-1].life == point.life:
        series[-1] = _merge(series[-1], point)
        return
    if len(series) == MOST_POINTS:
        series[:] = map(_merge, series[::2], series[1::2])
    series.append(point)


def _merge(earlier: Point, later: Point) -> Point:
    intervals = earlier.intervals + later.intervals
    share = later.intervals / intervals

    def mean(a: float, b: float) -> float:
        return a + (b - a) * share

    def merge(a: SessionPoint, b: SessionPoint) -> SessionPoint:
        return SessionPoint(
            # Geometric, or one stalled interval would outweigh the hundreds beside it, and pass for drift.
            p50_s=a.p50_s * (b.p50_s / a.p50_s) ** share if a.p50_s and b.p50_s else a.p50_s or b.p50_s,
            p99_s=max(a.p99_s or 0, b.p99_s or 0) or None,
            throughput_per_s=mean(a.throughput_per_s, b.throughput_per_s),
            errors=a.errors + b.errors,
            requests=b.requests,
        )

    both = earlier.sessions.keys() & later.sessions.keys()
    merged = {name: merge(earlier.sessions[name], later.sessions[name]) for name in both}
    gauges = earlier.gauges | {key: mean(earlier.gauges.get(key, b), b) for key, b in later.gauges.items()}
    sessions = earlier.sessions | later.sessions | merged
    return replace(later, intervals=intervals, sessions=sessions, gauges=gauges)
