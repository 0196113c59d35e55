"""What can happen in a run. Each event is one line of `events.jsonl`, under its `NAME`.

Stored runs hold these lines, so a name keeps its meaning, and a new field needs a default.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, ClassVar, get_args

from orchestra._base.findings import Verdict
from orchestra._protocol.windows import Tick
from orchestra._result.adaptation import Adaptation
from orchestra._result.comparison import Comparison
from orchestra._result.run import CaseResult, Ranking, Result
from orchestra._result.session import SessionResult
from orchestra._result.soak import Incident, Point, SoakResult
from orchestra.plugin import Finding


@dataclass(frozen=True)
class Started:
    """The run begins, or is resumed, from `result`. Its last case, if it has one, is still open."""

    NAME: ClassVar = "started"
    result: Result | None = None
    """Release 1 left it out, and kept it in the checkpoint alone."""


@dataclass(frozen=True, kw_only=True)
class Noted:
    NAME: ClassVar = "noted"
    case: str | None = None
    """None for the run as a whole."""
    findings: tuple[Finding, ...]
    verdict: Verdict = "pass"


@dataclass(frozen=True, kw_only=True)
class CaseStarted:
    NAME: ClassVar = "case_started"
    case: str
    settings: dict[str, Any] = field(default_factory=dict)
    alone: bool = False
    judged: bool = True
    """False for a case that is only planned."""


@dataclass(frozen=True, kw_only=True)
class CaseResumed:
    """One case among others carries on from `result`, which holds its figures and no judgement."""

    NAME: ClassVar = "case_resumed"
    case: str
    result: CaseResult


@dataclass(frozen=True)
class CasesOrdered:
    """Cases that ran side by side take the order in which they were asked for."""

    NAME: ClassVar = "cases_ordered"
    cases: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class SessionsChosen:
    NAME: ClassVar = "sessions_chosen"
    case: str
    sessions: dict[str, SessionResult]


@dataclass(frozen=True, kw_only=True)
class Changed:
    """Some fields of a case, or of one of its sessions, have new values."""

    NAME: ClassVar = "changed"
    case: str
    session: str | None = None
    changes: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Ticked:
    NAME: ClassVar = "tick"
    case: str
    tick: Tick
    peak_rss_bytes: int = 0


@dataclass(frozen=True, kw_only=True)
class StartedOver:
    """The window so far is forgotten, since the next one is at another rate."""

    NAME: ClassVar = "start_over"
    case: str
    session: str
    rate_per_s: float


@dataclass(frozen=True, kw_only=True)
class SoakStarted:
    NAME: ClassVar = "soak_started"
    case: str
    soak: SoakResult


@dataclass(frozen=True, kw_only=True)
class Soaked:
    """The requests since the last of these. Only the one that ends an interval has a point."""

    NAME: ClassVar = "interval"
    case: str
    tick: Tick
    point: Point | None
    elapsed_s: float = 0.0
    peak_rss_bytes: int = 0


@dataclass(frozen=True, kw_only=True)
class Cycled:
    NAME: ClassVar = "cycle"
    case: str
    point: Point


@dataclass(frozen=True, kw_only=True)
class IncidentSeen:
    NAME: ClassVar = "incident"
    case: str
    incident: Incident


@dataclass(frozen=True, kw_only=True)
class CaseStopped:
    """Why a case ended early. Unlike what is noted, it is forgotten when the case is resumed."""

    NAME: ClassVar = "case_stopped"
    case: str
    findings: tuple[Finding, ...] = ()
    verdict: Verdict


@dataclass(frozen=True, kw_only=True)
class CaseFinished:
    NAME: ClassVar = "case_finished"
    case: str
    result: CaseResult | None = None
    """For a case that comes whole and judged, such as a test or a stored side of a comparison."""


@dataclass(frozen=True)
class Compared:
    """The run is a comparison of its two cases."""

    NAME: ClassVar = "compared"
    comparison: Comparison


@dataclass(frozen=True, kw_only=True)
class RoundFinished:
    NAME: ClassVar = "round"
    ratios: dict[str, float]
    """By the session's name on side B."""
    elapsed_s: float = 0.0
    loaded_together: bool = False


@dataclass(frozen=True, kw_only=True)
class Ranked:
    NAME: ClassVar = "ranked"
    ranking: Ranking
    ranks: dict[str, int | None]
    among: str = ""
    """The machines whose cases these are, when others' are ranked apart."""


@dataclass(frozen=True, kw_only=True)
class Adapted:
    NAME: ClassVar = "adapted"
    adaptation: Adaptation


@dataclass(frozen=True, kw_only=True)
class Finished:
    NAME: ClassVar = "finished"
    at: str = ""


CaseEvent = (
    SessionsChosen
    | Changed
    | Ticked
    | StartedOver
    | SoakStarted
    | Soaked
    | Cycled
    | IncidentSeen
    | CaseStopped
    | CaseFinished
)
LabEvent = CaseResumed | CasesOrdered
Event = (
    Started
    | Noted
    | CaseStarted
    | CaseEvent
    | Compared
    | RoundFinished
    | Ranked
    | Adapted
    | LabEvent
    | Finished
)

BY_NAME: dict[str, type[Event]] = {kind.NAME: kind for kind in get_args(Event)}
