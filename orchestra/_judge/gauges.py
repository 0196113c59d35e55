"""What a device's gauges say of a session: its energy, an idle device, and throttling."""

from __future__ import annotations

from statistics import median

from orchestra._result.gauges import GaugeResult
from orchestra._result.metrics import DEVICE_GAUGES
from orchestra._result.run import CaseResult
from orchestra.plugin import Finding

_IDLE = 0.01
_LEAST_WAITED_SHARE = 0.1
_THROTTLED_FALL = 0.05
_THROTTLED_DRIFT = 0.05


def of_session(case: CaseResult, session: str) -> dict[str, GaugeResult]:
    """Give the gauges of a session's device, by name."""
    return {gauge.name: gauge for gauge in case.gauges.values() if session in gauge.sessions}


def energy_per_request_j(case: CaseResult, session: str) -> float | None:
    """Nothing says which of a device's sessions drew its power, so their requests count together."""
    if (power := of_session(case, session).get("power")) is None:
        return None
    rate = sum(case.sessions[name].throughput_per_s or 0 for name in power.sessions)
    return power.mean / rate if rate else None


def gauge_findings(case: CaseResult, session: str) -> list[Finding]:
    return [*_idle(case, session), *_throttling(case, session)]


def _idle(case: CaseResult, name: str) -> list[Finding]:
    session, used = case.sessions[name], of_session(case, name).get("utilisation")
    service_s = (session.pacing and session.pacing.service_s) or session.latency_s
    # One busy core of hundreds is under 1% too.
    if not (used and service_s) or used.greatest >= _IDLE or session.device == "CPU":
        return []
    waited = min(1.0, service_s["mean"] * (session.throughput_per_s or 0))
    if waited < _LEAST_WAITED_SHARE:
        return []
    message = (
        f"{used.source} sat idle, at {DEVICE_GAUGES['utilisation'].format(used.greatest)} at most, "
        f"though requests were running for {waited:.0%} of the time"
    )
    hint = "The work is probably being done elsewhere, such as on the CPU inside the provider."
    return [Finding(code="device_idle", severity="warning", key="device", message=message, hint=hint)]


def _throttling(case: CaseResult, name: str) -> list[Finding]:
    drift = case.sessions[name].drift
    keys = [key for key, gauge in case.gauges.items() if gauge.name == "clock" and name in gauge.sessions]
    if not (case.soak and keys) or drift is None or drift < _THROTTLED_DRIFT:
        return []
    clocks = [point.gauges[keys[0]] for point in case.soak.series if keys[0] in point.gauges]
    if not (quarter := len(clocks) // 4):
        return []
    first, last = median(clocks[:quarter]), median(clocks[-quarter:])
    if last > first * (1 - _THROTTLED_FALL):
        return []
    worded = DEVICE_GAUGES["clock"].format
    message = (
        f"{case.gauges[keys[0]].source} is throttling: its clock fell from {worded(first)} to {worded(last)} "
        f"as the median latency rose by {drift:.0%}"
    )
    if heat := of_session(case, name).get("temperature"):
        message += f", and it reached {DEVICE_GAUGES['temperature'].format(heat.greatest)}"
    hint = "Check its cooling and its power limit. A short run would overstate its speed."
    return [Finding(code="throttling", severity="warning", message=message, hint=hint)]
