"""Recording every step of a generation or a stream."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, cast

from orchestra._protocol import traces
from orchestra._protocol.answers import Answer
from orchestra._protocol.command import answers

if TYPE_CHECKING:
    from orchestra._worker.session.live import LiveSession
    from orchestra._worker.session.stepped import SteppedSession


class Tracing:
    def __init__(self, sessions: Mapping[str, LiveSession]) -> None:
        self._sessions = sessions

    @answers(traces.TraceLanes)
    def trace_lanes(self, command: traces.TraceLanes) -> list[Answer]:
        session = cast("SteppedSession", self._sessions[command.session])
        return session.trace_lanes(command)

    @answers(traces.RecordTrace)
    def record_trace(self, command: traces.RecordTrace) -> None:
        session = cast("SteppedSession", self._sessions[command.session])
        session.record_trace(command)
