"""A session of a case, once its provider is chosen."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from orchestra._base.findings import FindingsError, under
from orchestra._config.schema import SessionConfig
from orchestra._engine.settings import Candidate
from orchestra._link.child import Child
from orchestra._protocol.placement import Assignment, Division
from orchestra._protocol.preparer import SessionDescription
from orchestra._protocol.sessions import Loaded, Opened, Planned, SessionJob
from orchestra._result.session import SessionResult
from orchestra.plugin import Finding, LogLine, Reason


@dataclass(frozen=True)
class Placed:
    assignment: Assignment
    division: Division
    reasons: tuple[Reason, ...]


@dataclass
class Session:
    """A session that has its provider, its plan and its worker."""

    name: str
    candidate: Candidate
    opened: Opened
    planned: Planned
    worker: Child
    job: SessionJob
    result: SessionResult
    """To be read only, once the session is in a case: `Case.editing` changes it."""
    findings: list[Finding]
    warm_request_s: float | None = None
    input_bytes: int = 0
    """Of its largest plain request, as is `output_bytes`."""
    output_bytes: int = 0
    kept_bytes: dict[str, int] = field(default_factory=dict)
    """The memory that each shape after the first kept, in the order in which they were first sent."""
    load_log: list[LogLine] = field(default_factory=list)
    traced: bool = False
    """Whether its nodes are counted from a trace of its first requests."""
    placed: Placed | None = None
    parts: list[Session] = field(default_factory=list)
    """Its program's other models. Each has the `part` that it plays, and this session as its `owner`."""
    part: str = ""
    owner: Session | None = None

    @property
    def config(self) -> SessionConfig:
        return self.candidate.config

    @property
    def description(self) -> SessionDescription:
        """What the preparer knows it by. A part is planned with its owner."""
        return description_of((self.owner or self).candidate, self.opened)

    @property
    def key(self) -> str:
        return f"{self.owner.key}.generate.{self.part}" if self.owner else f"sessions.{self.name}"

    @property
    def models(self) -> list[Session]:
        """Give its parts and then itself, in the order in which they are loaded."""
        return [*self.parts, self]


def dump(config: SessionConfig) -> dict[str, Any]:
    return config.model_dump(mode="json")


def description_of(candidate: Candidate, opened: Opened) -> SessionDescription:
    return SessionDescription(dump(candidate.config), candidate.request, opened)


def record_strings(result: SessionResult, job: SessionJob) -> None:
    translation = job.plan.translation
    result.chain = [{"name": entry.name, "options": dict(entry.options)} for entry in translation.chain]
    result.session_config = dict(translation.session_config)
    result.run_config = dict(translation.run_config)


def record_loaded(result: SessionResult, loaded: Loaded) -> None:
    result.nodes, result.cpu_operators = loaded.nodes, loaded.cpu_operators
    for entry in result.chain:
        entry["options"] |= loaded.late_options.get(entry["name"], {})


@contextlib.contextmanager
def blamed(session: Session) -> Iterator[None]:
    """Put the session's name on the findings of whatever stops it."""
    try:
        yield
    except FindingsError as error:
        raise type(error)(*under(session.key, error.findings)) from None
