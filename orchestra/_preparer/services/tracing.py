"""Judging generations and streams, step by step."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from orchestra._preparer.services.base import Service
from orchestra._protocol import traces
from orchestra._protocol.answers import Reference
from orchestra._protocol.command import answers
from orchestra._result.outputs import OutputCheck
from orchestra._result.steps import Continuation

if TYPE_CHECKING:
    from orchestra._verify.trace_verifier import TraceVerifier


class Tracing(Service):
    @functools.cached_property
    def _traces(self) -> TraceVerifier:
        from orchestra._verify.trace_verifier import TraceVerifier

        return TraceVerifier(
            self._models.get, functools.partial(self._channel.phase, "running the reference")
        )

    @answers(traces.MakeTraces)
    def make_traces(self, command: traces.MakeTraces) -> list[Reference]:
        return self._traces.references(command)

    @answers(traces.JudgeTrace)
    def judge_trace(self, command: traces.JudgeTrace) -> traces.Judged:
        return self._traces.judge(command)

    @answers(traces.JudgeTokens)
    def judge_tokens(self, command: traces.JudgeTokens) -> OutputCheck:
        return self._traces.judge_tokens(command)

    @answers(traces.ReadContinuation)
    def continuation(self, command: traces.ReadContinuation) -> Continuation:
        return self._traces.continuation(command)

    @answers(traces.SaveTraces)
    def save_traces(self, command: traces.SaveTraces) -> None:
        self._traces.save(command)
