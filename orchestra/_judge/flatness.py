"""Whether one gauge stayed flat through one worker's life. A pass needs a bound under the allowance."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from orchestra._base.units import format_duration
from orchestra._result.metrics import Leak, Metric
from orchestra._result.soak import Allowance, Diagnosis, Point
from orchestra._stats import growth
from orchestra._stats.growth import Rise

_UNITS = {"request": "a request", "cycle": "a cycle", "hour": "an hour"}


@dataclass(frozen=True)
class GaugeSeries:
    """A gauge's readings, and the growth that is allowed between any two. With no allowance, none is."""

    metric: Metric
    leak: Leak
    points: Sequence[Point]
    values: Sequence[float]
    allowances: Sequence[Allowance]
    by_cycle: bool
    pooled: bool = False
    """Whether the sessions' requests count together, so that a fast one can cover for a slow one."""

    @property
    def units(self) -> tuple[str, str]:
        return "cycle" if self.by_cycle else "request", "hour"

    @property
    def clocks(self) -> growth.Clocks:
        return [partial(self.span, per) for per in self.units]

    def span(self, per: str, start: int, end: int) -> float:
        first, last = self.points[start], self.points[end]
        if per == "hour":
            return (last.t_s - first.t_s) / 3600
        if per == "cycle":
            return last.cycles - first.cycles
        each = [
            after.requests - before.requests
            for name, after in last.sessions.items()
            if (before := first.sessions.get(name))
            and before.requests is not None
            and after.requests is not None
        ]
        return min(each) if each and not self.pooled else last.requests - first.requests

    def allowed(self, start: int, end: int) -> float:
        return min((each.bytes * self.span(each.per, start, end) for each in self.allowances), default=0.0)

    def rates(self, amount: float, start: int, end: int) -> dict[str, float]:
        """Give an amount by the hour, and by the request or cycle."""
        spans = {per: self.span(per, start, end) for per in self.units}
        return {per: amount / span for per, span in spans.items() if span}

    def worded(self, rates: dict[str, float]) -> str:
        shown = {per: rate for per, rate in rates.items() if self.metric.unit == "bytes" or per == "hour"}
        return ", ".join(
            f"{self.metric.format(math.ceil(rate))} {_UNITS[per]}" for per, rate in shown.items()
        )


def judge_course(course: GaugeSeries) -> Diagnosis:
    values, leak, pooled = course.values, course.leak, replace(course, pooled=True)
    if rise := growth.floor(values, leak.noise, pooled.allowed, pooled.clocks):
        return _leaking(pooled, rise)
    bounds = growth.ceilings(values, leak.jitter)
    best = min(bounds, key=lambda bound: _excess(course, bound))
    found = _measured(pooled, Rise(max(0, values[best.end] - values[best.start]), best.start, best.end))
    most = course.rates(best.amount + leak.hides, best.start, best.end)
    found.at_most = most
    creeping = bool(leak.forgiven) and not best.swing and growth.creeps(values, course.allowed)
    late = not best.swing and growth.ends_rising(values, max(leak.jitter, leak.hides), course.allowed)
    if _excess(course, best) <= 1 and not (creeping or late):
        found.verdict, found.message = "pass", _flat(course, best, most)
        return found
    found.verdict = "inconclusive"
    found.grew = creeping or late or best.amount > max(leak.jitter, course.allowed(best.start, best.end))
    found.message = _doubt(course, best, most, grew=found.grew, late=late)
    soaked_s = course.points[-1].t_s - course.points[0].t_s
    if found.grew and not best.swing:  # Only then would the later half begin after all that was seen.
        found.more_s = soaked_s
    elif math.isfinite(excess := _excess(course, best)):
        found.more_s = soaked_s * max(1.1 * excess - 1, 0.1)
    if found.more_s:
        found.message += f"; it takes about {format_duration(found.more_s)} more to tell"
        found.message += ", or a shorter soak.interval" if best.swing else ""
    return found


def _excess(course: GaugeSeries, bound: Rise) -> float:
    """Give a bound, with what the gauge could hide, as a multiple of the allowance."""
    amount = bound.amount + course.leak.hides
    allowed = max(course.allowed(bound.start, bound.end), course.leak.forgiven)
    return amount / allowed if allowed else math.inf if amount else 0.0


def _measured(course: GaugeSeries, rise: Rise) -> Diagnosis:
    rates = course.rates(rise.amount, rise.start, rise.end)
    return Diagnosis(
        measure=course.metric.name,
        per_hour=rates.get("hour"),
        per_request=rates.get("request"),
        per_cycle=rates.get("cycle"),
    )


def _leaking(course: GaugeSeries, rise: Rise) -> Diagnosis:
    metric, found = course.metric, _measured(course, rise)
    rates = course.worded(course.rates(rise.amount, rise.start, rise.end))
    found.verdict, found.grew, found.message = "fail", True, f"{metric.title} grows by {rates}"
    if metric.unit == "count":
        first, last = (metric.format(course.values[at]) for at in (rise.start, rise.end))
        found.message = f"{metric.title} leak: from {first} to {last}, {rates}"
    if rise.swing:
        found.message += f", beneath swings of {metric.format(rise.swing)}"
    elif rise.start > len(course.values) // 2:
        found.message += f", in the last {format_duration(course.span('hour', rise.start, -1) * 3600)}"
    return found


def _flat(course: GaugeSeries, bound: Rise, most: dict[str, float]) -> str:
    metric = course.metric
    text = f"{metric.title} grows by at most {course.worded(most)}"
    if metric.unit == "count":
        text = f"{metric.title} held at {metric.format(course.values[-1])}"
    elif course.leak.forgiven and bound.amount <= course.leak.forgiven:
        text = f"{metric.title} wandered by {metric.format(bound.amount)}"
    if bound.step:
        at, size = bound.step
        text += f", apart from one step of {metric.format(size)} at {format_duration(course.points[at].t_s)}"
    if bound.swing:
        text += f", beneath swings of {metric.format(bound.swing)}"
    return text


def _doubt(course: GaugeSeries, bound: Rise, most: dict[str, float], *, grew: bool, late: bool) -> str:
    title, worded = course.metric.title, course.metric.format
    if bound.swing:
        return f"swings of {worded(bound.swing)} in {title} could hide growth of {course.worded(most)}"
    if not grew:
        return f"{title} looks flat, but could hide growth of {course.worded(most)}"
    rose = f"{title} rose by {worded(bound.amount)} in the later half"
    if growth.slowing(course.values, course.clocks):
        return f"{rose}, but is slowing, as a cache does while it fills"
    if growth.floor(course.values, course.leak.noise, course.allowed, course.clocks):
        return f"{rose}, which is past the allowance if the session with the fewest requests is the cause"
    return f"{rose}, and was still rising at the end" if late else f"{rose}, which may or may not go on"
