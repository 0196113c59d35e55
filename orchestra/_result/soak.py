"""What a soak records and concludes."""

from __future__ import annotations

from dataclasses import dataclass, field

from orchestra._result.verdicts import OptionalJudgement

RESUME_HINT = "`orchestra run FOLDER --resume` finishes the remaining time."


@dataclass(frozen=True, kw_only=True)
class Usage:
    """What the workers of a case hold while their lanes are paused. None where the system cannot tell."""

    rss_bytes: int
    heap_bytes: int | None = None
    private_bytes: int | None = None
    """Resident or not. Only on Windows and macOS, which shrink the resident size unasked."""
    device_bytes: int | None = None
    threads: int | None = None
    descriptors: int | None = None


@dataclass(frozen=True, kw_only=True)
class SessionPoint:
    p50_s: float | None
    p99_s: float | None
    throughput_per_s: float
    errors: int
    requests: int | None = None
    """Since the soak began."""


@dataclass(frozen=True, kw_only=True)
class Point:
    """One interval, or several merged: the last usage, the geometric mean of p50 and the worst p99."""

    t_s: float
    requests: int
    """Since the soak began, over all sessions."""
    usage: Usage
    life: int = 0
    """Counts up with each new set of workers. Memory is comparable only within one."""
    intervals: int = 1
    cycles: int = 0
    sessions: dict[str, SessionPoint] = field(default_factory=dict)
    gauges: dict[str, float] = field(default_factory=dict)
    """The mean under load of each of the case's gauges."""


@dataclass(frozen=True, kw_only=True)
class Incident:
    kind: str
    t_s: float
    time: str
    message: str


@dataclass(frozen=True, kw_only=True)
class Allowance:
    bytes: float
    per: str
    """`request`, `hour` or `cycle`."""


@dataclass(kw_only=True)
class Diagnosis:
    verdict: OptionalJudgement = "skipped"
    message: str = ""
    measure: str = ""
    per_request: float | None = None
    per_hour: float | None = None
    per_cycle: float | None = None
    exhausted_in_s: float | None = None
    at_most: dict[str, float] = field(default_factory=dict)
    """The upper bound on growth, for each `hour`, and for each `request` or `cycle`."""
    grew: bool = False
    """Whether growth past the allowance was seen, be it a leak or not."""
    more_s: float | None = None
    """When inconclusive, about how much longer a soak would have to be."""
    sessions: list[str] = field(default_factory=list)
    """Those that the growth was traced to."""


@dataclass(kw_only=True)
class SoakResult:
    duration_s: float
    interval_s: float
    recreates: bool = False
    allowance: Allowance | None = None
    memory_limit_bytes: int | None = None
    models: dict[str, list[str]] = field(default_factory=dict)
    """The SHA-256 of each session's model files and custom operators."""
    inputs: dict[str, str] = field(default_factory=dict)
    """One SHA-256 over each session's inputs."""
    secret_digests: dict[str, str] = field(default_factory=dict)
    """By config key, a salt and a slow hash of the secret, from which a resume sees that it has changed."""
    elapsed_s: float = 0.0
    intervals: int = 0
    cycles: int = 0
    life: int = 0
    series: list[Point] = field(default_factory=list)
    cycle_series: list[Point] = field(default_factory=list)
    """Taken after each teardown, when no session exists."""
    alone: dict[str, list[Point]] = field(default_factory=dict)
    """Once growth has been seen in company, each session's turn by itself. No other figure counts it."""
    incidents: list[Incident] = field(default_factory=list)
    diagnoses: dict[str, Diagnosis] = field(default_factory=dict)

    @property
    def unfinished(self) -> bool:
        return self.elapsed_s < self.duration_s
