"""What `orchestra compare` adds to a result. The two sides are its cases, with the ids `A` and `B`."""

from __future__ import annotations

from dataclasses import dataclass, field

from orchestra._result.verdicts import Judgement


@dataclass(kw_only=True)
class SessionComparison:
    a: str
    """The session's name on side A."""
    b: str
    verdict: Judgement = "inconclusive"
    reason: str = ""
    """Why there is no ratio, or no interval."""
    ratio: float | None = None
    """B's median latency over A's."""
    interval: list[float] | None = None
    a_p50_s: float | None = None
    b_p50_s: float | None = None
    round_ratios: list[float] = field(default_factory=list)


@dataclass(kw_only=True)
class Comparison:
    a: str
    """The config, model or run folder, as it was given."""
    b: str
    max_slowdown: float
    """A share: 0.05 is 5%."""
    stored: list[str] = field(default_factory=list)
    """The sides that were read from a run folder."""
    rounds: int = 0
    loaded_together: bool = False
    """Whether both sides stayed loaded through a round, taking many short turns."""
    elapsed_s: float = 0.0
    sessions: list[SessionComparison] = field(default_factory=list)
