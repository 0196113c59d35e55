"""Judging a case from its stored figures alone, so that a run that never finished is judged the same way."""

from __future__ import annotations

import math
from collections.abc import Mapping

from orchestra._base.findings import under
from orchestra._base.units import format_duration
from orchestra._judge import gauges, limits
from orchestra._judge.accuracy import judge_accuracy
from orchestra._judge.diagnosis import diagnose
from orchestra._judge.gil import gil_findings
from orchestra._judge.simulation import on_a_simulator
from orchestra._judge.thresholds import parse_threshold
from orchestra._judge.verification import verification, withhold_passes
from orchestra._result.gauges import GaugeResult
from orchestra._result.run import CaseResult
from orchestra._result.session import SessionResult
from orchestra._result.verdicts import worst
from orchestra.plugin import Finding

_NOTABLE_LOOP_SHARE = 0.05
_NOTABLE_SHORTFALL = 0.05
_SHORTFALL_SIGMAS = 3


def conclude(case: CaseResult) -> None:
    if case.soak and case.sessions:
        diagnose(case, case.soak)
    if case.suspended_s:
        message = f"the run was suspended for {format_duration(case.suspended_s)}, which no figure counts"
        case._note([Finding(code="suspended", severity="warning", message=message)])
    for name, session in case.sessions.items():
        session.energy_per_request_j = gauges.energy_per_request_j(case, name)
        findings, verdict = verification(session.verify)
        findings += judge_load(session, case.memory.peak_rss_bytes, gauges.of_session(case, name))
        session.thresholds += judge_accuracy(session)
        findings += _overload(session) + _loop_cost(session) + gauges.gauge_findings(case, name)
        findings += withhold_passes(session) + gil_findings(session, case)
        verdicts = [verdict, *(judged.verdict for judged in session.thresholds)]
        case._note(under(f"sessions.{name}", findings), worst(verdicts))


def judge_load(
    session: SessionResult, peak_rss_bytes: int, read: Mapping[str, GaugeResult] | None = None
) -> list[Finding]:
    """Fill in the session's thresholds, and give the findings on its failed and dropped requests."""
    thresholds = [each for each in map(parse_threshold, session.require) if not each.of_accuracy]
    session.thresholds = [limits.judge(threshold, session, peak_rss_bytes, read) for threshold in thresholds]
    if session.simulated:
        session.thresholds = list(map(on_a_simulator, thresholds, session.thresholds))
    allowed = limits.allows(thresholds, "errors", "error_rate")
    findings = [
        finding
        for when, counts in session.failures.items()
        for finding in limits.error_findings(counts, when, allowed=allowed)
    ]
    if session.dropped and session.pacing:
        allowed = limits.allows(thresholds, "dropped", "drop_rate")
        findings.append(
            Finding(
                code="dropped",
                severity="warning" if allowed else "error",
                key="rate",
                message=f"{session.dropped:,} arrivals were dropped after waiting "
                f"{format_duration(session.pacing.max_wait_s)} for a lane, and are in no latency figure",
                hint=""
                if allowed
                else 'Lower the rate, add lanes, or allow some: require = ["drop_rate < 1%"].',
            )
        )
    return findings


def capacity_per_s(session: SessionResult) -> float | None:
    """What the lanes of a paced session can serve. Past it, the backlog grows for ever."""
    pacing = session.pacing
    if not (pacing and pacing.service_s):
        return None
    capacity = session.concurrency / pacing.service_s["mean"]
    if not (pacing.rate_per_s and pacing.offered_per_s and pacing.queue_s and session.requests):
        return capacity
    # The service time leaves out what a lane does between requests, which a standing queue gives away.
    by_chance = _SHORTFALL_SIGMAS / math.sqrt(session.requests) if pacing.arrivals == "poisson" else 0.0
    fell_short = pacing.offered_per_s < pacing.rate_per_s * (1 - _NOTABLE_SHORTFALL - by_chance)
    if fell_short and pacing.queue_s["p50"] > pacing.service_s["mean"]:
        return min(capacity, pacing.offered_per_s)
    return capacity


def _overload(session: SessionResult) -> list[Finding]:
    rate, capacity = session.pacing and session.pacing.rate_per_s, capacity_per_s(session)
    if session.dropped or not (rate and capacity) or rate < capacity:
        return []
    message = f"the lanes serve about {capacity:.4g}/s, so at {rate:g}/s latency grows with the run's length"
    hint = "Lower the rate, or add lanes."
    return [Finding(code="overloaded", severity="warning", key="rate", message=message, hint=hint)]


def _loop_cost(session: SessionResult) -> list[Finding]:
    if not (session.loop_cost_s and session.latency_s):
        return []
    share = session.loop_cost_s / session.latency_s["p50"]
    if share <= _NOTABLE_LOOP_SHARE:
        return []
    cost = format_duration(session.loop_cost_s)
    message = f"the measuring loop costs {cost} a request, {share:.0%} of the median"
    hint = "A caller in C would not pay that. It is not taken off any figure."
    return [Finding(code="loop_cost", severity="warning", message=message, hint=hint)]
