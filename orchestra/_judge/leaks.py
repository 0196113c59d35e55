"""Whether memory, threads or descriptors leak, and in which session."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

from orchestra._base.units import format_duration
from orchestra._judge.flatness import GaugeSeries, judge_course
from orchestra._result.metrics import BY_NAME, PAGES_BESIDE_HEAP, SAMPLED, Metric
from orchestra._result.soak import Allowance, Diagnosis, Point, SoakResult

LEAST_POINTS = 20

_LEAST_REQUESTS = 1000  # With fewer, whatever leaks on one request in hundreds would hardly show.
# OpenVINO's memory rises for its first hundred or so cycles, and then holds.
_SETTLING_CYCLES = 200
_UNMISTAKABLE_BYTES_PER_CYCLE = 2**20
_DEFAULT_ALLOWANCES = (
    Allowance(bytes=32, per="request"),
    Allowance(bytes=16 * 2**20, per="hour"),
    Allowance(bytes=8 * 2**10, per="cycle"),
)
_HEAP, _RESIDENT, _PRIVATE = BY_NAME["heap_bytes"], BY_NAME["rss_bytes"], BY_NAME["private_bytes"]
# The heap comes first, since a pass quotes the first.
_SIZES = sorted((m for m in SAMPLED if m.leak and m.unit == "bytes"), key=lambda m: m is not _HEAP)
_COUNTS = [metric for metric in SAMPLED if metric.leak and metric.unit == "count"]


def judge_leaks(soak: SoakResult) -> dict[str, Diagnosis]:
    """Give one verdict on memory, and one on each gauge that counts things."""
    found = _judge_series(soak, soak.cycle_series if soak.recreates else soak.series)
    if soak.alone:
        turns = {session: _judge_series(soak, series) for session, series in soak.alone.items()}
        pooled = _judge_series(soak, [replace(point, sessions={}) for point in soak.series])
        for name, together in found.items():
            alone = {session: turn[name] for session, turn in turns.items()}
            if together.grew:
                found[name] = _attributed(together, pooled[name], alone)
    return found


def _judge_series(soak: SoakResult, series: Sequence[Point]) -> dict[str, Diagnosis]:
    by_cycle = soak.recreates
    found = {"memory": judge_memory(series, soak.allowance, soak.memory_limit_bytes, by_cycle=by_cycle)}
    return found | {metric.name: judge_count(series, metric.name, by_cycle=by_cycle) for metric in _COUNTS}


def _attributed(together: Diagnosis, pooled: Diagnosis, alone: dict[str, Diagnosis]) -> Diagnosis:
    """Settle growth that was seen in company by what each session did when it ran alone."""
    if leaking := {session: each for session, each in alone.items() if each.verdict == "fail"}:
        message = "; ".join(
            f'running alone, "{name}" leaks: {each.message}' for name, each in leaking.items()
        )
        return replace(next(iter(leaking.values())), message=message, sessions=list(leaking))
    if growing := [session for session, each in alone.items() if each.grew]:
        names = ", ".join(f'"{name}"' for name in growing)
        message = f"{together.message}. Of the sessions run alone, it grew with {names}"
        return replace(together, message=message, sessions=growing)
    if all(each.verdict == "pass" for each in (pooled, *alone.values())):
        return replace(pooled, message=f"{pooled.message}, and each session alone is within the allowance")
    return replace(together, message=f"{together.message}. No session showed it when run alone")


def judge_memory(
    series: Sequence[Point],
    allowance: Allowance | None = None,
    limit_bytes: int | None = None,
    *,
    by_cycle: bool = False,
    only: str = "",
) -> Diagnosis:
    """Judge every measure of memory that the series has, or `only` one."""
    given = (allowance,) if allowance else _DEFAULT_ALLOWANCES
    allowances = [each for each in given if (each.per == "cycle") == by_cycle]

    def judge(life: Sequence[Point]) -> Diagnosis:
        metrics = [BY_NAME[only]] if only else _size_gauges(life)
        return _memory([_gauge(m, life, allowances, by_cycle) for m in metrics], life, limit_bytes, by_cycle)

    return _worst_life(series, by_cycle, judge)


def judge_count(series: Sequence[Point], measure: str, *, by_cycle: bool = False) -> Diagnosis:
    """Judge a gauge that counts things, such as `threads`."""
    return _worst_life(series, by_cycle, lambda life: _gauge(BY_NAME[measure], life, (), by_cycle))


def _worst_life(
    series: Sequence[Point], by_cycle: bool, judge: Callable[[Sequence[Point]], Diagnosis]
) -> Diagnosis:
    lives = [list(life) for _, life in itertools.groupby(series, lambda point: point.life)]
    lives.sort(key=len, reverse=True)
    found = [judge(life) for life in lives if len(life) >= LEAST_POINTS]
    if found:
        return min(found, key=lambda diagnosis: (diagnosis.verdict != "fail", not diagnosis.grew))
    longest = lives[0] if lives else []
    missing = LEAST_POINTS - len(longest)
    more, more_s = f"{missing} more {'cycles' if by_cycle else 'intervals'}", None
    if len(longest) > 1:
        more_s = missing * (longest[-1].t_s - longest[0].t_s) / (len(longest) - 1)
        more += f" (about {format_duration(more_s)})"
    message = f"too short to judge: it takes {more} in one worker"
    return Diagnosis(verdict="inconclusive", message=message, more_s=more_s)


def _gauge(
    metric: Metric, life: Sequence[Point], allowances: Sequence[Allowance], by_cycle: bool
) -> Diagnosis:
    assert metric.leak is not None
    if not (values := _readings(metric, life)):
        message = f"the gauge of {metric.title} reads nothing here, so no run of any length can judge it"
        return Diagnosis(verdict="inconclusive", measure=metric.name, message=message)
    return judge_course(GaugeSeries(metric, metric.leak, life, values, allowances, by_cycle))


def _readings(metric: Metric, life: Sequence[Point]) -> list[float]:
    """Give the gauge at every point. Give nothing if any point lacks it, or if it only ever reads zero."""
    values = [value for point in life if (value := metric.sample(point.usage)) is not None]
    return values if len(values) == len(life) and any(values[len(life) // 2 :]) else []


def _size_gauges(life: Sequence[Point]) -> list[Metric]:
    """Give the gauges that must all be flat. The process's pages stand in for a heap that cannot be read."""
    # A system that counts private memory also shrinks the resident size unasked.
    pages, unused = (_PRIVATE, _RESIDENT) if _readings(_PRIVATE, life) else (_RESIDENT, _PRIVATE)
    offered = [m for m in _SIZES if m is not unused and any(m.sample(p.usage) is not None for p in life)]
    if not _readings(_HEAP, life):
        return [metric for metric in offered if metric is not _HEAP]
    return [replace(m, leak=PAGES_BESIDE_HEAP) if m is pages else m for m in offered]


def _memory(
    judged: Sequence[Diagnosis], life: Sequence[Point], limit_bytes: int | None, by_cycle: bool
) -> Diagnosis:
    if leaking := [each for each in judged if each.verdict == "fail"]:
        return _leak(leaking[0], life, limit_bytes)
    doubts = [each for each in judged if each.verdict != "pass"]
    found = max(doubts, key=lambda each: (each.grew, each.more_s or 0), default=judged[0])
    requests, seconds = life[-1].requests - life[0].requests, life[-1].t_s - life[0].t_s
    if not by_cycle and requests < _LEAST_REQUESTS and not found.grew:
        missing = _LEAST_REQUESTS - requests
        more_s = missing * seconds / requests if requests else None
        if (more_s or 0) >= (found.more_s or 0):
            time = f" (about {format_duration(more_s)})" if more_s else ""
            message = f"too short to judge: it takes {missing} more requests{time}"
            return replace(found, verdict="inconclusive", message=message, more_s=more_s)
    if not doubts:  # A step or a swing that was left out of any gauge's bound must be seen.
        found.message = "; ".join(each.message for each in judged)
    return found


def _leak(found: Diagnosis, life: Sequence[Point], limit_bytes: int | None) -> Diagnosis:
    metric, cycles = BY_NAME[found.measure], life[-1].cycles - life[0].cycles + 1
    if found.per_cycle and cycles < _SETTLING_CYCLES and found.per_cycle < _UNMISTAKABLE_BYTES_PER_CYCLE:
        found.verdict = "inconclusive"
        found.more_s = (_SETTLING_CYCLES - cycles) * (life[-1].t_s - life[0].t_s) / cycles
        found.message += f", but providers may settle late: it takes {_SETTLING_CYCLES - cycles} more cycles"
        return found
    if limit_bytes and found.per_hour and metric.leak and metric.leak.on_host:
        found.exhausted_in_s = max(0.0, (limit_bytes - life[-1].usage.rss_bytes) / found.per_hour * 3600)
        found.message += f"; at that rate memory runs out in {format_duration(found.exhausted_in_s)}"
    values, early, middle = _readings(metric, life), len(life) // 20, len(life) // 2
    requests = life[middle].requests - life[early].requests
    if found.per_request and found.per_request * requests < 0.6 * (values[middle] - values[early]):
        found.message += (
            ". It was faster at first, as a cache is: if shapes vary, shape caching is the likely cause"
        )
    return found
