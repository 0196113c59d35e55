"""A soak's verdicts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import median

from orchestra._base.units import format_duration
from orchestra._judge.device_memory import with_device_gauges
from orchestra._judge.leaks import judge_leaks
from orchestra._result.metrics import BY_NAME
from orchestra._result.run import CaseResult
from orchestra._result.session import SessionResult
from orchestra._result.soak import Diagnosis, Point, SoakResult
from orchestra._result.verdicts import Judgement
from orchestra.plugin import Finding

_LEAST_LOADED_SHARE = 0.75
_LEAST_POINTS_FOR_DRIFT = 8
_NOTABLE_DRIFT = 0.2  # A shared host moves by less than this all the time.


def diagnose(case: CaseResult, soak: SoakResult) -> None:
    soak.diagnoses = judge_leaks(soak)
    soak.diagnoses["memory"] = with_device_gauges(soak.diagnoses["memory"], soak, case.gauges)
    for name, diagnosis in soak.diagnoses.items():
        if diagnosis.grew and len(case.sessions) == 1:
            diagnosis.sessions = list(case.sessions)
        key = f"sessions.{diagnosis.sessions[0]}" if len(diagnosis.sessions) == 1 else ""
        if diagnosis.verdict == "fail" and diagnosis.per_request and len(diagnosis.sessions) == 1:
            diagnosis.message += _for_each_step(diagnosis, case.sessions[diagnosis.sessions[0]])
        leak = Finding(code=f"{name}_leak", key=key, message=diagnosis.message)
        if diagnosis.verdict != "skipped":
            case._note([leak] if diagnosis.verdict == "fail" else [], diagnosis.verdict)

    if not (soak.recreates or case.restarts) and case.window_s < _LEAST_LOADED_SHARE * soak.elapsed_s:
        message = f"the sessions were under load for only {case.window_s / soak.elapsed_s:.0%} of the soak"
        hint = "The rest went on the pause after each interval. Raise soak.interval."
        case._note([Finding(code="mostly_paused", severity="warning", message=message, hint=hint)])

    drifts = {name: _drift(soak.series, name) for name in case.sessions}
    for name, (share, _) in drifts.items():
        case.sessions[name].drift = share
    name, (share, text) = max(drifts.items(), key=lambda item: -2 if item[1][0] is None else item[1][0])
    verdict: Judgement = "inconclusive" if share is None else "fail" if share > _NOTABLE_DRIFT else "pass"
    soak.diagnoses["drift"] = Diagnosis(verdict=verdict, measure="p50_s", message=f"{name}: {text}")
    if verdict == "fail":
        hint = 'Shared hosts drift, so this fails the run only with a threshold: require = ["drift < 10%"].'
        case._note(
            [Finding(code="drift", severity="warning", key=f"sessions.{name}", message=text, hint=hint)]
        )


def _for_each_step(leak: Diagnosis, session: SessionResult) -> str:
    steps, metric = session.generation or session.stream, BY_NAME[leak.measure]
    if steps is None or metric.unit != "bytes":
        return ""
    each = metric.format(math.ceil((leak.per_request or 0.0) / steps.steps))
    return f". That is {each} a {'token' if session.generation else 'step'}"


def _drift(series: Sequence[Point], session: str) -> tuple[float | None, str]:
    """The median latency of the last quarter over that of the first, less one."""
    medians = [p50 for p in series if session in p.sessions and (p50 := p.sessions[session].p50_s)]
    if len(medians) < _LEAST_POINTS_FOR_DRIFT:
        return None, f"too short to judge: it takes {_LEAST_POINTS_FOR_DRIFT - len(medians)} more intervals"
    quarter = len(medians) // 4
    first, last = median(medians[:quarter]), median(medians[-quarter:])
    share = last / first - 1
    return share, f"the median went from {format_duration(first)} to {format_duration(last)} ({share:+.0%})"
