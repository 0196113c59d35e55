"""Checking one session's outputs against its reference, as often as the case asks."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from orchestra._base.findings import under
from orchestra._base.units import format_duration
from orchestra._engine import references
from orchestra._engine.run import Run
from orchestra._engine.session import Session
from orchestra._engine.verify_settings import neighbours, standard
from orchestra._judge.totals import OutputTotals
from orchestra._protocol.answers import Answer, Feed, Reference
from orchestra._protocol.preparer import FindVacuous, JudgeAnswer, SaveEvidence, WriteBolderFeeds
from orchestra._protocol.worker import Collect, CollectWatched
from orchestra._result.outputs import OWN_REFERENCE, OutputCheck, VerifyResult
from orchestra._result.verdicts import worst
from orchestra.plugin import Finding

_NOT_YET = "the run ended before any output was checked"


class Checker:
    def __init__(self, run: Run, case: str, session: Session, folder: Path) -> None:
        self._run = run
        self._case = case
        self._session = session
        self._folder = folder
        self.standard = standard(session)
        self._other: Session | None = None
        self._standing = OutputTotals(len(session.job.feeds.checked))
        self._neighbours = neighbours(session.job.feeds.checked)
        self._references: list[Reference] = []
        self._last_compared: dict[int, str] = {}
        with self._editing() as result:
            result.synthetic_inputs, result.precision = session.planned.synthetic, self.standard.precision
            outputs = session.planned.plan.model.outputs
            result.left_out = [
                tensor.name for tensor in outputs if tensor.name not in self.standard.tolerances
            ]
            result.verdict, result.reason = "inconclusive", _NOT_YET

    @contextlib.contextmanager
    def _editing(self) -> Iterator[VerifyResult]:
        with self._run.editing(self._session.result, self._case, self._session.name) as result:
            yield result.verify

    async def compute_references(self) -> None:
        if not self._session.config.checks.against:
            await self._take_references()

    async def record_references(self, sessions: Mapping[str, Session]) -> None:
        """Take the references from the session that `against` names, which must be loaded."""
        if name := self._session.config.checks.against:
            self._other = sessions[name]
            self.standard = standard(self._session, self._other)
            await self._take_references()

    async def _references_for(self, feeds: tuple[Feed, ...]) -> list[Reference]:
        if self._other is None:
            return await references.computed(self._run, self._session, feeds)
        return [await references.from_session(self._run, self._other, self.standard, feed) for feed in feeds]

    async def _take_references(self) -> None:
        feeds = self._session.job.feeds.checked
        self._references = found = await self._references_for(feeds)
        self._standing.vacuous = await self._vacuous()
        source = "recorded outputs" if any(each.recorded for each in found) else OWN_REFERENCE
        with self._editing() as result:
            result.reference = f"session {self._other.name}" if self._other else source
            result.against = self._other.name if self._other else ""
            result.precision, result.rejected = self.standard.precision, any(each.rejected for each in found)

    async def _vacuous(self) -> dict[str, str]:
        feeds = self._session.job.feeds.checked
        return await self._run.preparer.call(FindVacuous(self.standard, feeds, tuple(self._references)))

    async def try_other_inputs(self) -> None:
        """Look for inputs that make a vacuous output move, and judge the answers to them."""
        session, standing, call = self._session, self._standing, self._run.preparer.call
        translation, first = session.job.plan.translation, session.job.feeds.checked[0]
        if not standing.vacuous or session.result.verify.verdict == "fail" or translation.replays_buffers:
            return
        feeds = await call(WriteBolderFeeds(session=session.description, like=first))
        for feed, reference in zip(feeds, await self._references_for(tuple(feeds)), strict=True):
            pair = FindVacuous(self.standard, (first, feed), (self._references[0], reference))
            moved = standing.vacuous.keys() - (await call(pair)).keys() if reference.path else set()
            if not moved or await references.record(session, feed, path := f"{feed.path}.answer"):
                continue
            checks = await self._compare(path, feed, reference, self._references[:1])
            verdict = worst(check.verdict for check in checks.values())
            # Bolder inputs may overflow fp16, or leave the range that a quantisation was made for.
            if verdict == "pass" or (
                verdict == "fail" and self.standard.precision not in ("fp16", "quantised")
            ):
                standing.vacuous = {name: why for name, why in standing.vacuous.items() if name not in moved}
                with self._editing() as result:
                    result.checks, result.checked = result.checks + 1, result.checked + 1
                await self._record(
                    None, checks, f"before the timed window ({feed.label})", feed, reference, path
                )

    async def check(self, when: str, *, fresh: bool = True) -> Counter[str]:
        """Judge each lane's answers, and give the errors of the requests that failed."""
        if not fresh:
            await self.check_watched(when)
        answers = await self._session.worker.call(Collect(self._session.name, str(self._folder), fresh))
        given = [answer for answer in answers if not answer.error]
        await self._judge_each((answer, when) for answer in given)
        with self._editing() as result:
            result.checks += len(given)
            if fresh:  # What a window left may have been counted as it came.
                result.checked += sum(self._references[answer.feed].path is not None for answer in given)
        return Counter(answer.error for answer in answers if answer.error)

    def outputs_to_watch(self) -> tuple[str, ...]:
        """Give the outputs that a window's answers can be wrong in, unless one has been wrong already."""
        result = self._session.result.verify
        if result.verdict == "fail" or any(reference.path is None for reference in self._references):
            return ()
        unstable = {name for reference in self._references for name in reference.unstable}
        return tuple(name for name in result.outputs if name not in unstable)

    async def check_watched(self, when: str) -> None:
        """Judge the answers that the lanes kept from their windows, and count those that they stand for."""
        found = await self._session.worker.call(CollectWatched(self._session.name, str(self._folder)))
        await self._judge_each(
            (answer, "in the warm-up" if watched.purpose == "warm-up" else when)
            for watched in found
            for answer in watched.answers
        )
        with self._editing() as result:
            result.checked += sum(watched.checked for watched in found)
            result.checked_in_window += sum(each.checked for each in found if each.purpose == "timed")
        if stall_s := max((watched.stall_s for watched in found), default=0.0):
            message = f"a lane stood still for {format_duration(stall_s)} in a check of its outputs"
            hint = "No latency shows that. A copy to or from the device may have stalled."
            stalled = Finding(code="check_stalled", severity="warning", message=message, hint=hint)
            self._run.note(under(self._session.key, [stalled]), case=self._case)

    async def _judge_each(self, answers: Iterable[tuple[Answer, str]]) -> None:
        paths = set()
        for answer, when in answers:
            paths.add(answer.path)
            if self._last_compared.get(answer.feed) != answer.path:
                await self._judge(answer, when)
                self._last_compared[answer.feed] = answer.path
        for path in paths:
            Path(path).unlink(missing_ok=True)

    async def _compare(
        self, path: str, feed: Feed, reference: Reference, others: Iterable[Reference]
    ) -> dict[str, OutputCheck]:
        command = JudgeAnswer(
            standard=self.standard, path=path, feed=feed, reference=reference, others=tuple(others)
        )
        return await self._run.preparer.call(command)

    async def _judge(self, answer: Answer, when: str) -> None:
        session, reference = self._session, self._references[answer.feed]
        feed, others = session.job.feeds.checked[answer.feed], self._neighbours[answer.feed]
        checks = await self._compare(
            answer.path, feed, reference, (self._references[each] for each in others)
        )
        await self._record_answer(answer, checks, when)

    async def _record_answer(self, answer: Answer, checks: dict[str, OutputCheck], when: str) -> None:
        session, reference = self._session, self._references[answer.feed]
        feed = session.job.feeds.checked[answer.feed]
        places = [feed.label, f"lane {answer.lane}" if session.config.concurrency > 1 else ""]
        if where := ", ".join(filter(None, places)):
            when = f"{when} ({where})"
        await self._record(answer.feed, checks, when, feed, reference, answer.path)

    async def _record(
        self,
        index: int | None,
        checks: dict[str, OutputCheck],
        when: str,
        feed: Feed,
        reference: Reference,
        path: str,
    ) -> None:
        for check in checks.values():
            if check.verdict == "fail":
                check.reason = f"was wrong {when}: {check.reason}"
        earlier = self._session.result.verify
        failed_before = earlier.verdict == "fail"
        self._standing.add(index, checks, earlier.outputs)
        with self._editing() as result:
            result.outputs = self._standing.outputs()
            result.verdict = worst(check.verdict for check in result.outputs.values())
            result.reason = next(
                (c.reason for c in result.outputs.values() if c.verdict == result.verdict), ""
            )
        if result.verdict == "fail" and not failed_before:
            self._run.folder.sync()
            await self._save_evidence(feed.path, reference, path)

    async def _save_evidence(self, inputs: str, reference: Reference, actual: str) -> None:
        if (run_folder := self._run.folder.path) is None or reference.path is None:
            return
        evidence = Path("evidence", self._folder.name)
        await self._write_evidence(inputs, reference.path, actual, run_folder / evidence)
        with self._editing() as result:
            result.evidence = evidence.as_posix()

    async def _write_evidence(self, inputs: str, expected: str, actual: str, folder: Path) -> None:
        source = self._session.config.model
        command = SaveEvidence(
            source=source, inputs=inputs, expected=expected, actual=actual, folder=str(folder)
        )
        await self._run.preparer.call(command)
