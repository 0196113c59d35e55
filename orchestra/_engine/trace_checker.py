"""Checking a session whose requests are generations or streams."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from orchestra._base.findings import CrashedError, FindingsError, StoppedError, under
from orchestra._config.programs import GenerateConfig
from orchestra._engine.checker import Checker
from orchestra._engine.run import Run
from orchestra._engine.session import Session, blamed
from orchestra._link.child import Child
from orchestra._protocol import traces
from orchestra._protocol.answers import Answer, Feed, Reference, Uninformative
from orchestra._protocol.programs import SCORES, TOKENS
from orchestra._result.steps import StepErrors
from orchestra.plugin import Finding


class TraceChecker(Checker):
    """Between windows, the lanes are fed the reference's tokens, and each step's logits are judged.

    In a window they choose their own, and are held to the session's own first generation.
    """

    def __init__(
        self, run: Run, case: str, session: Session, folder: Path, worker: Callable[[], Child]
    ) -> None:
        super().__init__(run, case, session, folder, worker)
        assert session.job.program is not None
        self._program = session.job.program
        self._last_traced: dict[int, str] = {}
        self._own: dict[int, str] = {}
        """For each feed, the trace of a generation in which no token was forced."""

    async def _references_for(self, feeds: tuple[Feed, ...]) -> list[Reference]:
        return await self._reference_traces(feeds, self._program.steps)

    async def _reference_traces(self, feeds: tuple[Feed, ...], steps: int) -> list[Reference]:
        if self._other:
            return [await self._from_session(self._other, feed, steps) for feed in feeds]
        runnable = _runnable(self._session, steps)
        command = traces.MakeTraces(session=self._session.name, runnable=runnable, feeds=feeds)
        try:
            return await self._run.preparer.call(command)
        except CrashedError as error:
            reason = f"the reference did not finish: {error.findings[0].message}"
            return [Reference(reason=reason) for _ in feeds]

    async def _from_session(self, other: Session, feed: Feed, steps: int) -> Reference:
        path = f"{feed.path}.reference"
        try:
            await other.worker.call(traces.RecordTrace(session=other.name, feed=feed, steps=steps, path=path))
        except (CrashedError, StoppedError):
            raise
        except FindingsError as error:
            return Reference(reason=f"in session {other.name}, {error.findings[0].message}", rejected=True)
        return Reference(path=path)

    async def _find_uninformative(self) -> Uninformative:
        """Whether a trace proves anything is a part of judging it."""
        return Uninformative()

    async def try_other_inputs(self) -> None:
        await self._try_other_prompt()
        await self._try_edges()

    async def _try_other_prompt(self) -> None:
        """With one prompt, a repeated answer looks right. Judge another's first step, if it is the same."""
        session, feeds = self._session, self._session.job.feeds.timed
        if len(feeds) > 1 or 0 not in self._own or session.result.verify.verdict == "fail":
            return
        if (decoy := await self._run.preparer.call(traces.WriteDecoy(feeds[0].path))) is None:
            return
        feed, path = Feed(label="other inputs", path=decoy), f"{decoy}.first"
        with blamed(session):
            await session.worker.call(traces.RecordTrace(session=session.name, feed=feed, steps=1, path=path))
        if await self._run.preparer.call(traces.StartAlike(self._own[0], path, self._program.answers[0])):
            await self._check_crossing(feed, 1)

    async def _try_edges(self) -> None:
        """Check one more generation, past the edges that the timed ones stop short of."""
        session, other = self._session, self._other.planned.program if self._other else None
        has_edges = self._program.edges or (other and other.edges)
        if not has_edges or session.result.verify.verdict == "fail" or not self._references[0].path:
            return
        command = traces.PlanCrossing(
            session=session.description, other=other, like=session.job.feeds.timed[0]
        )
        crossing = await self._run.preparer.call(command)
        self._run.note(under(session.key, crossing.findings), case=self._case)
        if crossing.feed and not await self._check_crossing(crossing.feed, crossing.steps):
            return
        with self._run.editing(session.result, self._case, session.name) as result:
            assert result.generation is not None
            result.generation.edges = list(crossing.edges)

    async def _check_crossing(self, feed: Feed, steps: int) -> bool:
        """Tell whether it had a reference to be judged by."""
        session, path = self._session, f"{feed.path}.answer"
        (reference,) = await self._reference_traces((feed,), steps)
        if reference.path is None:
            message = f"the model's edges were not checked, since with {feed.label}, {reference.reason}"
            unchecked = Finding(code="edge_unchecked", severity="warning", key="generate", message=message)
            self._run.note(under(session.key, [unchecked]), case=self._case)
            return False
        command = traces.RecordTrace(
            session=session.name, feed=feed, steps=steps, path=path, forced=reference.path
        )
        with blamed(session):
            await session.worker.call(command)
        judged = await self._run.preparer.call(self._judging(path, feed, reference, steps))
        with self._editing() as result:
            result.checked += 1
            result.different_inputs += 1
        place = len(self._references)  # Its steps count towards `top1` and `kl`, as a further feed's.
        await self._record(place, judged.checks, f"from the start ({feed.label})", feed, reference, path)
        return True

    def _judging(self, path: str, feed: Feed, reference: Reference, steps: int) -> traces.JudgeTrace:
        return traces.JudgeTrace(
            settings=self.settings,
            own=_runnable(self._session, steps),
            other=_runnable(self._other, steps) if self._other else None,
            path=path,
            feed=feed,
            reference=reference,
        )

    def outputs_to_watch(self) -> tuple[str, ...]:
        names = super().outputs_to_watch()
        if self._program.kind == "stream" or not names:
            return names
        return (TOKENS, SCORES) if len(self._own) == len(self._references) else ()

    async def check(self, when: str, *, fresh: bool = True) -> Counter[str]:
        if not fresh:
            return await super().check(when, fresh=False) if self.outputs_to_watch() else Counter()
        errors: Counter[str] = Counter()
        for index, reference in enumerate(self._references):
            answers = await self._trace(index, reference.path if self._program.kind == "generate" else None)
            errors.update(answer.error for answer in answers if answer.error)
            given = [answer for answer in answers if not answer.error]
            self._note_changed_inputs(given)
            for answer in given:
                if self._last_traced.get(index) != answer.path:
                    self._last_traced[index] = answer.path
                    errors += await self._judge_trace(answer, when)
            for answer in given:
                Path(answer.path).unlink(missing_ok=True)
            with self._editing() as result:
                result.checked += len(given) if reference.path else 0
        return errors

    async def _trace(self, feed: int, forced: str | None, lanes: int | None = None) -> list[Answer]:
        session, folder = self._session, str(self._folder)
        command = traces.TraceLanes(
            session=session.name, feed=feed, forced=forced, folder=folder, lanes=lanes
        )
        return await session.worker.call(command)

    async def _judge(self, answer: Answer, when: str) -> None:
        """Judge what a timed request left."""
        if self._program.kind == "stream":
            await self._judge_trace(answer, when)
            return
        (name,) = self._program.answers
        error = self._session.result.verify.outputs[name].max_abs_error or 0.0
        command = traces.JudgeTokens(path=answer.path, trace=self._own[answer.feed], logits=name, error=error)
        if (check := await self._run.preparer.call(command)).verdict == "fail":
            await self._record_answer(answer, {name: check}, when)

    async def _judge_trace(self, answer: Answer, when: str) -> Counter[str]:
        session, reference = self._session, self._references[answer.feed]
        feed = session.job.feeds.timed[answer.feed]
        judged = await self._run.preparer.call(
            self._judging(answer.path, feed, reference, self._program.steps)
        )
        with self._run.editing(session.result, self._case, session.name) as result:
            for name, errors in judged.errors.items():
                result.step_errors[name] = max(result.step_errors.get(name, errors), errors, key=_badness)
        await self._record_answer(answer, judged.checks, when)
        if self._program.kind == "stream" or answer.feed in self._own or reference.path is None:
            return Counter()
        (free,) = [answer] if judged.same_tokens else await self._trace(answer.feed, None, lanes=1)
        if free.error:
            return Counter([free.error])
        await self._keep_own(free, reference.path)
        return Counter()

    async def _keep_own(self, answer: Answer, reference: str) -> None:
        session, feed = self._session, self._session.job.feeds.timed[answer.feed]
        self._own[answer.feed] = own = str(Path(answer.path).replace(f"{feed.path}.own"))
        asked = session.config.generate
        in_words = bool(session.config.data or (isinstance(asked, GenerateConfig) and asked.prompt))
        command = traces.ReadContinuation(
            trace=own,
            reference=reference,
            prompt=feed.path if in_words and not self._program.encoder else None,
            words_from=session.config.model if in_words or self._program.encoder else None,
        )
        found = replace(await self._run.preparer.call(command), label=feed.label)
        with self._run.editing(session.result, self._case, session.name) as result:
            assert result.generation is not None
            if not feed.sample and found not in result.generation.continuations:
                result.generation.continuations.append(found)

    async def _write_evidence(self, inputs: str, expected: str, actual: str, folder: Path) -> None:
        files = {"inputs": inputs, "expected": expected, "actual": actual}
        await self._run.preparer.call(traces.SaveTraces(files=files, folder=str(folder)))


def _runnable(session: Session, steps: int) -> traces.Runnable:
    assert session.planned.program is not None
    models = {each.part: each.config.model for each in session.models}
    return traces.Runnable(
        program=replace(session.planned.program, steps=steps),
        models=models,
        custom_ops=session.config.custom_ops,
    )


def _badness(errors: StepErrors) -> tuple[bool, float]:
    """A wrong course stands, since it is the one that the verdict names."""
    if errors.first_wrong_step is not None:
        return True, 0.0
    return False, max(filter(None, errors.errors), default=0.0)
