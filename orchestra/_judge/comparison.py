"""The ratio of two sides' median latencies, and an interval that may be looked at after every round.

An ordinary interval, checked again and again, sooner or later excludes the truth. This one is a confidence
sequence for a normal mean of unknown variance: the means that a Bayesian t-test, with a normal prior on the
effect size, does not reject at odds of 1/alpha. Those odds are a martingale, so by Ville's inequality all
the intervals hold at once with probability 1 - alpha, whenever and for whatever reason the rounds stop.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from statistics import fmean, geometric_mean, median, stdev
from typing import Any

from orchestra._base.findings import refusal
from orchestra._result.comparison import Comparison, SessionComparison
from orchestra._result.run import CaseResult
from orchestra._result.session import SessionResult
from orchestra._result.verdicts import Judgement
from orchestra._stats.histogram import GROWTH, Histogram, samples_needed
from orchestra.plugin import Finding

ALPHA = 0.05
LEAST_ROUNDS = 4

_PRIOR_PRECISION = 0.25  # Narrowest for effects of about two standard deviations, so at five to ten rounds.
_RESOLUTION = math.log(GROWTH)  # Two medians in one bucket may be this far apart.


def half_width(values: Sequence[float], alpha: float = ALPHA) -> float | None:
    """Of the interval around the mean. None until there are enough values to bound it."""
    count = len(values)
    if count < LEAST_ROUNDS:
        return None
    shrinkage = _PRIOR_PRECISION / (count + _PRIOR_PRECISION)
    odds = (alpha**2 * shrinkage) ** (-1 / count)
    if odds * shrinkage >= 1:
        return None
    critical_t = math.sqrt((count - 1) * (odds - 1) / (1 - odds * shrinkage))
    return max(critical_t * stdev(values) / math.sqrt(count), _RESOLUTION)


def round_ratio(a_s: Sequence[float | None], b_s: Sequence[float | None]) -> float | None:
    """Turns are paired with their neighbours, which met the host in the same state."""
    logs = [math.log(b / a) for a, b in zip(a_s, b_s, strict=False) if a and b]
    return math.exp(median(logs)) if logs else None


def typical_latency_s(session: SessionResult) -> float | None:
    """The median, or with rotating shapes the geometric mean of each one's median."""
    summaries = [shape.latency_s for shape in session.by_shape] or [session.latency_s]
    medians = [summary["p50"] for summary in summaries if summary]
    return geometric_mean(medians) if len(medians) == len(summaries) else None


def verdict(interval: Sequence[float], max_slowdown: float) -> Judgement:
    limit = 1 + max_slowdown
    if interval[0] > limit:
        return "fail"
    if interval[1] <= limit:
        return "pass"
    return "inconclusive"


def match(a: Collection[str], b: Collection[str]) -> tuple[list[SessionComparison], list[Finding]]:
    """Pair sessions by name, or the only one of each side."""
    if len(a) == len(b) == 1:
        return [SessionComparison(a=next(iter(a)), b=next(iter(b)))], []
    if not (shared := [name for name in a if name in b]):
        hint = f"A has: {', '.join(a)}. B has: {', '.join(b)}. Give those to be compared the same name."
        raise refusal("no_common_session", "the two sides have no session name in common", hint=hint)
    return [SessionComparison(a=name, b=name) for name in shared], [
        Finding(
            code="unmatched_session",
            severity="warning",
            message=f'only {side} has a session named "{name}", so it is not compared',
            hint="Give both sides the same sessions, under the same names.",
        )
        for side, names in (("A", a), ("B", b))
        for name in names
        if name not in shared
    ]


def judge(comparison: Comparison, a: CaseResult, b: CaseResult) -> None:
    """Fill in each session's ratio, interval and verdict from the rounds and figures so far."""
    for pair in comparison.sessions:
        pair.ratio, pair.interval, pair.verdict = None, None, "inconclusive"
        pair.reason = "there is no latency to compare"
        if pair.a not in a.sessions or pair.b not in b.sessions:
            continue
        sides = {"A": a.sessions[pair.a], "B": b.sessions[pair.b]}
        pair.a_p50_s, pair.b_p50_s = ((s.latency_s or {}).get("p50") for s in sides.values())
        if wrong := [side for side, session in sides.items() if session.verify.verdict == "fail"]:
            pair.verdict = "fail"
            pair.reason = f"{' and '.join(wrong)} gave wrong outputs, so speed is not compared"
        elif simulated := [side for side, session in sides.items() if session.simulated]:
            pair.a_p50_s = pair.b_p50_s = None
            pair.reason = f"{' and '.join(simulated)} ran on a simulator, so speed is not compared"
        elif pair.round_ratios:
            _estimate(comparison, pair, [math.log(ratio) for ratio in pair.round_ratios], sides)
        elif len(comparison.stored) == 2:
            a_s, b_s = map(typical_latency_s, sides.values())
            if a_s and b_s:
                _estimate(comparison, pair, [math.log(b_s / a_s)], sides)
        if pair.ratio and (unlike := unlike_work(*sides.values())):
            pair.verdict, pair.interval = "inconclusive", None
            pair.reason = f"the sides do different work: the {unlike[0]}"


def _estimate(
    comparison: Comparison, pair: SessionComparison, logs: list[float], sides: Mapping[str, SessionResult]
) -> None:
    pair.ratio, pair.reason = math.exp(fmean(logs)), ""
    widths = []
    if len(comparison.stored) < 2:
        if (width := half_width(logs, ALPHA / len(comparison.sessions))) is None:
            pair.reason = f"too few rounds for an interval ({len(logs)}); allow more with --max-duration"
            return
        widths.append(width)
    for side in comparison.stored:
        if (width := _stored_half_width(sides[side])) is None:
            pair.reason = f"{side} has too few requests for an interval ({sides[side].requests})"
            return
        widths.append(width)
    spread = math.exp(math.hypot(*widths))
    pair.interval = [pair.ratio / spread, pair.ratio * spread]
    pair.verdict = verdict(pair.interval, comparison.max_slowdown)


def _stored_half_width(session: SessionResult) -> float | None:
    """A run too short to have an interval is given its quartiles, which are far wider than one would be."""
    if bounds := session.confidence.get("p50"):
        return math.log(bounds[1] / bounds[0]) / 2
    if not session.histogram or session.requests < samples_needed(50):
        return None
    low, middle, high = map(Histogram.from_json(session.histogram).percentile, (25, 50, 75))
    return max(math.log(high / middle), math.log(middle / low), _RESOLUTION)


def host_differences(a: Mapping[str, Any], b: Mapping[str, Any]) -> list[Finding]:
    return [_warning("host_differs", f"the host's {text}") for text in _differing(a, b)]


def differences(comparison: Comparison, a: CaseResult, b: CaseResult) -> Iterator[Finding]:
    """Name whatever else, besides what the user changed on purpose, may be behind the ratio."""
    for pair in comparison.sessions:
        if pair.a not in a.sessions or pair.b not in b.sessions:
            continue
        first, second, key = a.sessions[pair.a], b.sessions[pair.b], f"sessions.{pair.b}"
        for text in _differing(first.versions, second.versions):
            if comparison.stored:
                yield _warning("version_differs", text, key)
            else:
                yield Finding(code="version_differs", severity="info", message=text, key=key)
        for text in unlike_work(first, second):
            message = f"the {text}, so the sides do different work"
            hint = "Give both the same shapes and load, with --dim or --set, or rank them with a matrix."
            yield Finding(code="workload_differs", severity="warning", message=message, key=key, hint=hint)


def unlike_work(a: SessionResult, b: SessionResult) -> list[str]:
    """Say how two sessions' work differs. A ratio of their latencies then says nothing of their speed."""
    return list(_differing(_workload(a), _workload(b)))


def _workload(session: SessionResult) -> dict[str, object]:
    shapes = []
    for table in [shape.tensors for shape in session.by_shape] or [session.tensors]:
        # Exports of one model may order their inputs differently, or add one such as position_ids.
        distinct = {str(tensor.shape) for tensor in table.values() if tensor.role == "input"}
        shapes.append(" ".join(sorted(distinct)))
    pacing = session.pacing
    prompts = session.generation.by_prompt if session.generation else []
    return {
        "input shape": " then ".join(shapes),
        "prompt length": [prompt.prompt_tokens for prompt in prompts],  # A fixed cache's shape hides it.
        "number of steps": steps.steps if (steps := session.generation or session.stream) else 1,
        "number of lanes": session.concurrency,
        "rate": f"{pacing.rate_per_s or 0:g}/s {pacing.arrivals}" if pacing else "back to back",
    }


def _differing(a: Mapping[str, Any], b: Mapping[str, Any]) -> Iterator[str]:
    for name in {**a, **b}:
        if a.get(name) != b.get(name):
            yield f"{name} is {a.get(name, 'absent')} for A and {b.get(name, 'absent')} for B"


def _warning(code: str, message: str, key: str = "") -> Finding:
    return Finding(code=code, severity="warning", message=message, key=key)
