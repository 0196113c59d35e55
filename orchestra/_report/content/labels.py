"""Naming a session among those of a whole run."""

from __future__ import annotations

from collections.abc import Iterator

from orchestra._result.run import CaseResult, Result
from orchestra._result.session import SessionResult, place


def prefixed(*parts: str) -> str:
    return ": ".join(filter(None, parts))


def sessions(result: Result) -> Iterator[tuple[str, CaseResult, SessionResult]]:
    for case in result.cases:
        for name, session in case.sessions.items():
            yield prefixed(case.id, f"{name} (simulated)" if session.simulated else name), case, session


def requested(session: SessionResult) -> str:
    return " ".join(filter(None, session.requested.values()))


def stand_in(session: SessionResult) -> str:
    if not session.stand_in:
        return ""
    return f"ran on {place(session.provider, session.device)}, since {requested(session)} is absent"
