"""A stretch of load, and what a worker reports during it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from orchestra._result.gauges import GaugeResult

Purpose = Literal["timed", "warm-up", "check"]
"""A `check` window sends the checked inputs, and checks every answer whatever that costs."""

SUSPEND_S = 2.0
"""A process that wakes this late was frozen, or stalled. `pulse.py` tells which."""


@dataclass(frozen=True, kw_only=True)
class Pace:
    """Open-loop load for one session."""

    rate_per_s: float
    arrivals: str = "poisson"
    max_wait_s: float = 2.0
    seed: str = ""
    offset_s: float = 0.0
    """How long the session has been under load before this window."""
    behind_s: float = 0.0
    """How much of that time's arrivals are still to be sent, since every lane was busy."""


@dataclass(frozen=True, kw_only=True)
class Window:
    """A stretch of load. It ends at whichever limit comes first, or when the core says so."""

    name: str
    duration_s: float | None = None
    requests: int | None = None
    """For each session."""
    paces: dict[str, Pace] = field(default_factory=dict)
    """A session with none sends its requests back to back."""
    spool: str | None = None
    """A file to add every latency to."""
    purpose: Purpose = "timed"
    watched: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """For each session whose answers are checked as they come, the outputs to look at."""
    pulse: str | None = None
    """The file that shows whether the core was frozen too, when the worker wakes late."""


@dataclass(frozen=True, kw_only=True)
class SessionTick:
    """What a session did since the last tick."""

    latencies: dict[str, Any]
    """A histogram, as JSON, for each shape label."""
    errors: dict[str, int]
    elapsed_s: float
    parts: dict[str, Any] = field(default_factory=dict)
    """In open loop, histograms of `service`, `queue` and `lag`."""
    dropped: int = 0
    stalled_s: float = 0.0
    """How long the slowest lane has gone without finishing a request."""
    behind_s: float = 0.0
    """In the last tick of an open-loop window: how long after its end the first lane came free."""


@dataclass(frozen=True, kw_only=True)
class Tick:
    sessions: dict[str, SessionTick]
    elapsed_s: float
    cpu_s: float
    suspended_s: float = 0.0
    gauges: dict[str, GaugeResult] = field(default_factory=dict)
    """The core adds what was read since the last tick."""


@dataclass(frozen=True, kw_only=True)
class WorkerUsage:
    heap_bytes: int | None
    device_bytes: dict[str, int]
    """By device, since sessions may share one."""
