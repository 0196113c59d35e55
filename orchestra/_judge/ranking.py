"""Comparing cases that each ran once, in a process of their own: ranks, ties and interference."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import fmean, geometric_mean

from orchestra._result.outputs import OWN_REFERENCE
from orchestra._result.run import CaseResult, Ranking
from orchestra._result.session import Interference, SessionResult
from orchestra.plugin import Finding

# An interval covers the noise within one process. Layout and the host's load differ between processes too.
_PROCESS_SPREAD = math.log(1.05)
_SEARCH_SPREAD = math.log(1.10)  # A search also moves in steps of up to 7%.
_UNKNOWN_WIDTH = math.log(1.10)


def rank(cases: Sequence[CaseResult]) -> Ranking:
    """Set each case's `rank`. A case ties with the best of its group, so ties cannot chain downwards."""
    unranked = {case.id: reason for case in cases if (reason := _why_unranked(case))}
    ranked = [case for case in cases if case.id not in unranked]
    metric = _metric(ranked or cases)
    left_out = _reference_sessions(cases)
    figures = {case.id: _figure(case, metric, left_out) for case in ranked}
    ranked.sort(key=lambda case: figures[case.id][0], reverse=metric != "p50_s")
    floor = _SEARCH_SPREAD if metric == "highest_rate_per_s" else _PROCESS_SPREAD
    leader = None
    for position, case in enumerate(ranked, 1):
        score, width = figures[case.id]
        best, best_width = figures[(leader or case).id]
        if leader and abs(math.log(score / best)) <= max(floor, width + best_width):
            case.rank = leader.rank
        else:
            leader, case.rank = case, position
    return Ranking(
        metric=metric,
        winners=[case.id for case in ranked if case.rank == 1],
        scores={case.id: figures[case.id][0] for case in ranked},
        unranked=unranked,
    )


def _why_unranked(case: CaseResult) -> str:
    sessions = case.sessions.values()
    reasons = {
        "did not pass": case.verdict != "pass",
        "on a stand-in": any(session.stand_in for session in sessions),
        "simulated": any(session.simulated for session in sessions),
        "not verified": any(session.verify.verdict != "pass" for session in sessions),
        "not measured": not sessions or not all(s.latency_s and s.throughput_per_s for s in sessions),
    }
    return next((reason for reason, applies in reasons.items() if applies), "")


def _metric(cases: Sequence[CaseResult]) -> str:
    pacings = [[s.pacing for s in case.sessions.values() if s.pacing] for case in cases]
    if all(any(pacing.highest_rate_per_s for pacing in each) for each in pacings):
        return "highest_rate_per_s"
    return "p50_s" if any(pacings) else "throughput_per_s"


def _models(cases: Sequence[CaseResult], name: str) -> set[str]:
    return {case.sessions[name].model for case in cases if name in case.sessions}


def _reference_sessions(cases: Sequence[CaseResult]) -> set[str]:
    """Give the sessions that keep one model, for other sessions' varying models to be checked against."""
    pairs = {(name, each.verify.against) for case in cases for name, each in case.sessions.items()}
    return {
        other for name, other in pairs if len(_models(cases, name)) > 1 and len(_models(cases, other)) == 1
    }


def checked_only_against_themselves(cases: Sequence[CaseResult]) -> list[Finding]:
    """Warn where a matrix varies a model, and nothing shows that the models agree with each other."""
    names = dict.fromkeys(
        name
        for case in cases
        for name, each in case.sessions.items()
        if each.verify.reference == OWN_REFERENCE
        and not (each.original or (each.accuracy and each.accuracy.labelled))
    )
    message = (
        "each model was checked only against itself, so a pass does not say that they are equally accurate"
    )
    hint = "Set verify.against to the original model, and give samples as data."
    return [
        Finding(
            code="models_not_compared", severity="warning", key=f"sessions.{name}", message=message, hint=hint
        )
        for name in names
        if len(_models(cases, name)) > 1
    ]


def _figure(case: CaseResult, metric: str, left_out: set[str]) -> tuple[float, float]:
    """The geometric mean over the sessions, and half its interval's width as a logarithm."""
    sessions = [
        each for name, each in case.sessions.items() if name not in left_out or metric == "highest_rate_per_s"
    ]
    if metric == "highest_rate_per_s":
        return max(s.pacing.highest_rate_per_s or 0.0 for s in sessions if s.pacing), 0.0
    if metric == "p50_s":
        values, name = [s.latency_s["p50"] for s in sessions if s.latency_s], "p50"
    else:
        values, name = [s.throughput_per_s for s in sessions if s.throughput_per_s], "throughput"
    widths = [_half_width(session, name) for session in sessions]
    return geometric_mean(values), fmean(_UNKNOWN_WIDTH if width is None else width for width in widths)


def _half_width(session: SessionResult, name: str) -> float | None:
    bounds = session.confidence.get(name)
    return math.log(bounds[1] / bounds[0]) / 2 if bounds and bounds[0] > 0 else None


def interference(together: SessionResult, alone: SessionResult, alone_case: str) -> Interference | None:
    if not (together.latency_s and alone.latency_s):
        return None
    slowdown = together.latency_s["p50"] / alone.latency_s["p50"]
    found = Interference(
        alone_case=alone_case,
        alone_p50_s=alone.latency_s["p50"],
        together_p50_s=together.latency_s["p50"],
        slowdown=slowdown,
    )
    first, second = _half_width(together, "p50"), _half_width(alone, "p50")
    if first is not None and second is not None:
        margin = math.exp(math.hypot(first, second, _PROCESS_SPREAD))
        found.slowdown_interval = [slowdown / margin, slowdown * margin]
    if together.throughput_per_s and alone.throughput_per_s:
        found.throughput_ratio = together.throughput_per_s / alone.throughput_per_s
    return found
