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
    from collections.abc import Callable

    from orchestra._verify.traces import Estimates

_KEPT_FEEDS = 256


class Tracing(Service):
    @functools.cached_property
    def _estimates(self) -> Callable[[str], Estimates]:
        """The noise that has been measured for a feed, by its path."""
        return functools.lru_cache(_KEPT_FEEDS)(lambda _: {})

    def _progress(self, session: str) -> Callable[[], object]:
        return functools.partial(self._channel.phase, "running the reference", session)

    @answers(traces.MakeTraces)
    def make_traces(self, command: traces.MakeTraces) -> list[Reference]:
        from orchestra._programs.reference import make_traces

        return make_traces(command.runnable, self._models.get, command.feeds, self._progress(command.session))

    @answers(traces.PlanCrossing)
    def plan_crossing(self, command: traces.PlanCrossing) -> traces.Crossing:
        from orchestra._programs.edges import plan_crossing

        draft = self._sessions.get(command.session).draft
        assert draft is not None
        return plan_crossing(draft, command.other, command.like)

    @answers(traces.WriteDecoy)
    def decoy(self, command: traces.WriteDecoy) -> str | None:
        from orchestra._inputs.decoys import write_decoy

        return write_decoy(command.path)

    @answers(traces.StartAlike)
    def start_alike(self, command: traces.StartAlike) -> bool:
        from orchestra._reference.estimates import load_arrays

        first, second = (load_arrays(path)[command.logits][0] for path in (command.first, command.second))
        return bool(first.tobytes() == second.tobytes())

    @answers(traces.JudgeTrace)
    def judge_trace(self, command: traces.JudgeTrace) -> traces.Judged:
        from orchestra._verify.traces import verify_trace

        estimates = self._estimates(command.feed.path)
        return verify_trace(command, self._models.get, estimates, self._progress(command.settings.session))

    @answers(traces.JudgeTokens)
    def judge_tokens(self, command: traces.JudgeTokens) -> OutputCheck:
        from orchestra._protocol.programs import SCORES, TOKENS
        from orchestra._reference.estimates import load_arrays
        from orchestra._verify.steps import judge_tokens

        answer, checked = load_arrays(command.path), load_arrays(command.trace)
        return judge_tokens(answer[TOKENS], answer[SCORES], checked[command.logits], command.error)

    @answers(traces.ReadContinuation)
    def continuation(self, command: traces.ReadContinuation) -> Continuation:
        from orchestra._verify.trace_files import read_continuation

        return read_continuation(command, self._models.get)

    @answers(traces.SaveTraces)
    def save_traces(self, command: traces.SaveTraces) -> None:
        from orchestra._verify.trace_files import save_traces

        save_traces(command)
