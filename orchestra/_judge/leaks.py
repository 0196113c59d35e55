"""Whether memory, threads or descriptors leak.

Only the later half of a worker's life is judged, and growth counts only if it goes on through all of that
half: arenas and caches rise in steps and then hold.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from statistics import median

from orchestra._base.units import format_duration, format_size
from orchestra._result.metrics import BY_NAME, SAMPLED, Leak
from orchestra._result.soak import Allowance, Diagnosis, Point, SoakResult

_LEAST_POINTS = 20
_LEAST_REQUESTS = 1000  # With fewer, a leak of the allowed size would stay under the heap's noise.
# OpenVINO's memory rises for its first hundred or so cycles, and then holds.
_SETTLING_CYCLES = 200
_UNMISTAKABLE_BYTES_PER_CYCLE = 2**20
_DEFAULT_ALLOWANCES = (
    Allowance(bytes=32, per="request"),
    Allowance(bytes=16 * 2**20, per="hour"),
    Allowance(bytes=8 * 2**10, per="cycle"),
)
# The most sensitive comes first, since a pass quotes its figures.
_SIZES = sorted(
    ((metric, metric.leak) for metric in SAMPLED if metric.leak and metric.unit == "bytes"),
    key=lambda pair: pair[1].noise,
)


def theil_sen(xs: Sequence[float], ys: Sequence[float]) -> float:
    """The median slope between pairs of points, which a few outliers cannot move."""
    pairs = itertools.combinations(zip(xs, ys, strict=True), 2)
    slopes = [(y2 - y1) / (x2 - x1) for (x1, y1), (x2, y2) in pairs if x2 != x1]
    return median(slopes) if slopes else 0.0


def judge_leaks(soak: SoakResult) -> dict[str, Diagnosis]:
    """Give one verdict on memory, and one on each gauge that counts things."""
    by_cycle = soak.recreates
    series = soak.cycle_series if by_cycle else soak.series
    found = {"memory": judge_memory(series, soak.allowance, soak.memory_limit_bytes, by_cycle=by_cycle)}
    for metric in SAMPLED:
        if metric.leak and metric.unit == "count":
            found[metric.name] = judge_count(series, metric.name, by_cycle=by_cycle)
    return found


def judge_memory(
    series: Sequence[Point],
    allowance: Allowance | None = None,
    limit_bytes: int | None = None,
    *,
    by_cycle: bool = False,
) -> Diagnosis:
    given = (allowance,) if allowance else _DEFAULT_ALLOWANCES
    allowances = [each for each in given if (each.per == "cycle") == by_cycle]
    return _worst_life(series, by_cycle, lambda life: _memory(life, allowances, limit_bytes, by_cycle))


def judge_count(series: Sequence[Point], measure: str, *, by_cycle: bool = False) -> Diagnosis:
    """Judge a gauge that counts things, such as `threads`."""

    def judge(life: Sequence[Point]) -> Diagnosis:
        later = life[len(life) // 2 :]
        if not (values := _values(later, measure)):
            return Diagnosis(verdict="inconclusive", message=f"this system does not count {measure}")
        steps = _steps(values)
        if sum(steps) < 2 or sum(step > 0 for step in steps) < 2 or min(steps) < 0:
            return Diagnosis(verdict="pass", measure=measure, message=f"{measure} held at {values[-1]}")
        found = _rates(later, values, measure, by_cycle)
        found.verdict = "fail"
        found.message = (
            f"{measure} leak: from {values[0]} to {values[-1]} in the later half, "
            f"{found.per_hour:,.0f} an hour"
        )
        return found

    return _worst_life(series, by_cycle, judge)


def _worst_life(
    series: Sequence[Point], by_cycle: bool, judge: Callable[[Sequence[Point]], Diagnosis]
) -> Diagnosis:
    lives = [list(life) for _, life in itertools.groupby(series, lambda point: point.life)]
    lives.sort(key=len, reverse=True)
    found = [judge(life) for life in lives if len(life) >= _LEAST_POINTS]
    if found:
        return next((diagnosis for diagnosis in found if diagnosis.verdict == "fail"), found[0])
    longest = lives[0] if lives else []
    missing = _LEAST_POINTS - len(longest)
    more = f"{missing} more {'cycles' if by_cycle else 'intervals'}"
    if len(longest) > 1:
        more += (
            f" (about {format_duration(missing * (longest[-1].t_s - longest[0].t_s) / (len(longest) - 1))})"
        )
    return Diagnosis(verdict="inconclusive", message=f"too short to judge: it takes {more} in one worker")


def _memory(
    life: Sequence[Point], allowances: Sequence[Allowance], limit_bytes: int | None, by_cycle: bool
) -> Diagnosis:
    later = life[len(life) // 2 :]
    measured = []
    for metric, leak in _SIZES:
        if not (values := _values(later, metric.name)):
            continue
        found, steps = _rates(later, values, metric.name, by_cycle), _steps(values)
        found.message = f"{metric.title} grows by {_worded(found)}"
        measured.append(found)
        sustained = sum(steps) >= leak.noise and min(steps) > 0.05 * sum(steps)
        if sustained and any((getattr(found, f"per_{a.per}") or 0) > a.bytes for a in allowances):
            return _growth(found, leak, life, limit_bytes)

    found = measured[0]
    requests, seconds = life[-1].requests - life[0].requests, life[-1].t_s - life[0].t_s
    if not by_cycle and requests < _LEAST_REQUESTS:
        missing = _LEAST_REQUESTS - requests
        time = f" (about {format_duration(missing * seconds / requests)})" if requests else ""
        found.verdict, found.message = (
            "inconclusive",
            f"too short to judge: it takes {missing} more requests{time}",
        )
    else:
        found.verdict, found.message = "pass", f"no sustained growth past the allowance: {found.message}"
    return found


def _growth(found: Diagnosis, leak: Leak, life: Sequence[Point], limit_bytes: int | None) -> Diagnosis:
    cycles = life[-1].cycles - life[0].cycles + 1
    if found.per_cycle and cycles < _SETTLING_CYCLES and found.per_cycle < _UNMISTAKABLE_BYTES_PER_CYCLE:
        found.verdict = "inconclusive"
        found.message += f", but providers may settle late: it takes {_SETTLING_CYCLES - cycles} more cycles"
        return found
    found.verdict = "fail"
    if limit_bytes and found.per_hour and leak.on_host:
        found.exhausted_in_s = max(0.0, (limit_bytes - life[-1].usage.rss_bytes) / found.per_hour * 3600)
        found.message += f"; at that rate memory runs out in {format_duration(found.exhausted_in_s)}"
    earlier = life[: len(life) // 2]
    before = _rates(earlier, _values(earlier, found.measure), found.measure, by_cycle=False).per_request
    if found.per_request and before and found.per_request < 0.7 * before:
        found.message += ". It is slowing, as a cache does: shape caching is the likely cause, if shapes vary"
    return found


def _values(points: Sequence[Point], measure: str) -> list[float]:
    """Give the gauge at every point, or nothing if any point lacks it."""
    values = [value for point in points if (value := BY_NAME[measure].sample(point.usage)) is not None]
    return values if len(values) == len(points) else []


def _steps(values: Sequence[float]) -> list[float]:
    """The changes between the medians of four stretches."""
    edges = [round(len(values) * quarter / 4) for quarter in range(5)]
    medians = [median(values[start:end]) for start, end in itertools.pairwise(edges)]
    return [after - before for before, after in itertools.pairwise(medians)]


def _rates(points: Sequence[Point], values: Sequence[float], measure: str, by_cycle: bool) -> Diagnosis:
    def slope(axis: str) -> float:
        return theil_sen([getattr(point, axis) for point in points], values) if values else 0.0

    return Diagnosis(
        measure=measure,
        per_hour=slope("t_s") * 3600,
        per_request=None if by_cycle else slope("requests"),
        per_cycle=slope("cycles") if by_cycle else None,
    )


def _worded(found: Diagnosis) -> str:
    def size(value: float | None) -> str:
        return format_size(math.floor(max(value or 0, 0) + 0.5))

    unit = "a request" if found.per_cycle is None else "a cycle"
    return f"{size(found.per_cycle or found.per_request)} {unit}, {size(found.per_hour)} an hour"
