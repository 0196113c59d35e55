"""A session of a case, once its provider is chosen."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from orchestra._config.schema import SessionConfig
from orchestra._engine.settings import Candidate
from orchestra._link.child import Child
from orchestra._protocol.sessions import Opened, Planned, SessionJob
from orchestra._result.session import SessionResult
from orchestra.plugin import Finding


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
    findings: list[Finding]

    @property
    def config(self) -> SessionConfig:
        return self.candidate.config

    @property
    def key(self) -> str:
        return f"sessions.{self.name}"


def dump(config: SessionConfig) -> dict[str, Any]:
    return config.model_dump(mode="json")


def record_strings(result: SessionResult, job: SessionJob) -> None:
    translation = job.plan.translation
    result.chain = [{"name": entry.name, "options": dict(entry.options)} for entry in translation.chain]
    result.session_config = dict(translation.session_config)
    result.run_config = dict(translation.run_config)
