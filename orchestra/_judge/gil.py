"""Whether a session's percentiles show waits for the GIL, which a lane needs before it can read the clock.

A wait cannot be timed from Python. So the traffic of the worker's other lanes says which percentiles waits
can reach and how long they can be, and the latencies say whether that happened.
"""

from __future__ import annotations

from orchestra._base.units import format_duration
from orchestra._result.run import CaseResult
from orchestra._result.session import SessionResult
from orchestra._stats.arrivals import SPIN_S
from orchestra._stats.histogram import PERCENTILES
from orchestra.plugin import Finding

# Handing the GIL to a waiting thread is a system call, so a request keeps it from others for 1 to 2 µs
# where the loop costs 0.5 µs.
_HELD_LOOP_COSTS = 3
_HELD_WHILE_SPINNING = 0.5
_WAKE_UP_S = 25e-6  # What each lane ahead in the queue adds to a wait.
_JITTER_S = 5e-6
# Beyond p99, a lone lane stalls as often as one that has neighbours.
_WATCHED = ("p90", "p95", "p99")


def gil_findings(session: SessionResult, case: CaseResult) -> list[Finding]:
    latency_s = session.pacing.service_s if session.pacing else session.latency_s
    if session.worker is None or not latency_s:
        return []
    neighbours = [s for s in case.sessions.values() if s.worker == session.worker and s is not session]
    by_sessions = sum(map(_held_share, neighbours))
    by_lanes = _held_share(session) * (session.concurrency - 1) / session.concurrency
    waiting_share = min(1.0, by_sessions + by_lanes)
    other_lanes = session.concurrency - 1 + sum(neighbour.concurrency for neighbour in neighbours)
    if _WAKE_UP_S * max(1.0, waiting_share * other_lanes) < latency_s["p50"]:
        return []  # A wait would be lost in the model's own spread.
    reached = [
        name
        for name in _WATCHED
        if name not in session.too_few_samples
        and waiting_share > 1 - PERCENTILES[name] / 100
        and latency_s[name] > 2 * latency_s["p50"] + _JITTER_S
    ]
    if not reached:
        return []
    name = reached[0]
    figure = f"{name} of the service time" if session.pacing else name
    message = (
        f"{figure} is {format_duration(latency_s[name])}, {latency_s[name] / latency_s['p50']:.0f} times the "
        "median, and is likely to be waits for Python's GIL rather than the model: "
        f"{other_lanes + 1} lanes share one process"
    )
    hint = _advice(session, by_sessions=by_sessions, by_lanes=by_lanes)
    return [Finding(code="gil_waits", severity="warning", message=message, hint=hint)]


def _held_share(session: SessionResult) -> float:
    """The share of the time for which the session's lanes keep the GIL from others."""
    held_s = _HELD_LOOP_COSTS * (session.loop_cost_s or 0.0)
    if session.pacing:
        held_s += _HELD_WHILE_SPINNING * SPIN_S
    return held_s * (session.throughput_per_s or 0.0)


def _advice(session: SessionResult, *, by_sessions: float, by_lanes: float) -> str:
    lines = ["Higher percentiles and the throughput suffer too."]
    if by_sessions:
        lines.append('run.isolation = "process" gives each session a process of its own.')
    if by_lanes:
        sessions = f"{session.concurrency} sessions of one lane each"
        if session.isolation != "process":
            sessions += ' with run.isolation = "process"'
        lines.append(f"A session's lanes always share a process. Use concurrency = 1, or {sessions}.")
    return "\n".join(lines)
