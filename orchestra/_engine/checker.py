"""Checking one session's outputs against its reference, as often as the case asks."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from orchestra._base.findings import CrashedError, FindingsError, StoppedError
from orchestra._engine.run import Run
from orchestra._engine.session import Session
from orchestra._judge.checks import coarsest, combine
from orchestra._protocol.answers import Answer, Reference, Tolerance
from orchestra._protocol.preparer import CheckOutputs, MakeReferences, SaveEvidence
from orchestra._protocol.worker import Collect, CollectWatched, Record
from orchestra._result.outputs import OutputCheck, VerifyResult
from orchestra._result.verdicts import worst

_NOT_YET = "the run ended before any output was checked"


class Checker:
    def __init__(self, run: Run, case: str, session: Session, folder: Path) -> None:
        self._run = run
        self._case = case
        self._session = session
        self._folder = folder
        self._precision = session.planned.precision
        self._references: list[Reference] = []
        self._last_compared: dict[int, str] = {}
        with self._editing() as result:
            result.synthetic_inputs, result.precision = session.planned.synthetic, self._precision
            result.verdict, result.reason = "inconclusive", _NOT_YET

    @contextlib.contextmanager
    def _editing(self) -> Iterator[VerifyResult]:
        with self._run.editing(self._session.result, self._case, self._session.name) as result:
            yield result.verify

    async def compute_references(self) -> None:
        session, feeds = self._session, self._session.job.feeds.checked
        if session.config.checks.against:
            return
        command = MakeReferences(
            source=session.config.model,
            feeds=feeds,
            session=session.name,
            custom_ops=session.config.custom_ops,
        )
        try:
            self._references = await self._run.preparer.call(command)
        except CrashedError as error:
            reason = f"the reference did not finish: {error.findings[0].message}"
            self._references = [Reference(reason=reason) for _ in feeds]
        recorded = any(reference.recorded for reference in self._references)
        with self._editing() as result:
            result.reference = "recorded outputs" if recorded else "the CPU provider, unoptimised"

    async def record_references(self, sessions: Mapping[str, Session]) -> None:
        """Take the references from the session that `against` names, which must be loaded."""
        if not (name := self._session.config.checks.against):
            return
        other = sessions[name]
        self._precision = coarsest(self._precision, other.planned.precision)
        with self._editing() as result:
            result.reference, result.precision = f"session {name}", self._precision
        self._references = []
        for feed in self._session.job.feeds.checked:
            try:
                paths = [f"{feed.path}.reference", f"{feed.path}.again"]
                for path in paths:
                    await other.worker.call(Record(name, feed, path))
            except (CrashedError, StoppedError):
                raise
            except FindingsError as error:
                self._references.append(Reference(reason=f"in session {name}, {error.findings[0].message}"))
                continue
            again = await self._compare(paths[1], Reference(path=paths[0]), {})
            unstable = tuple(output for output, check in again.items() if check.verdict == "fail")
            reason = f"session {name} is random: two runs on the same inputs disagree" if unstable else ""
            self._references.append(Reference(path=paths[0], unstable=unstable, reason=reason))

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
        self, path: str, reference: Reference, tolerances: dict[str, Tolerance]
    ) -> dict[str, OutputCheck]:
        return await self._run.preparer.call(CheckOutputs(path, reference, tolerances, self._precision))

    async def _judge(self, answer: Answer, when: str) -> None:
        session, reference = self._session, self._references[answer.feed]
        feed, settings = session.job.feeds.checked[answer.feed], session.config.checks
        tolerances = {
            tensor.name: settings.tolerance(tensor.name) for tensor in session.planned.plan.model.outputs
        }
        checks = await self._compare(answer.path, reference, tolerances)
        places = [feed.label, f"lane {answer.lane}" if session.config.concurrency > 1 else ""]
        if where := ", ".join(filter(None, places)):
            when = f"{when} ({where})"
        failed_before = session.result.verify.verdict == "fail"
        with self._editing() as result:
            for name, check in checks.items():
                if check.verdict == "fail":
                    check.reason = f"was wrong {when}: {check.reason}"
                earlier = [result.outputs[name]] if name in result.outputs else []
                result.outputs[name] = combine([*earlier, check])
            result.verdict = worst(check.verdict for check in result.outputs.values())
            result.reason = next(
                (c.reason for c in result.outputs.values() if c.verdict == result.verdict), ""
            )
        if result.verdict == "fail" and not failed_before:
            self._run.folder.sync()
            await self._save_evidence(feed.path, reference, answer)

    async def _save_evidence(self, inputs: str, reference: Reference, answer: Answer) -> None:
        if (run_folder := self._run.folder.path) is None or reference.path is None:
            return
        evidence = Path("evidence", self._folder.name)
        command = SaveEvidence(
            source=self._session.config.model,
            inputs=inputs,
            expected=reference.path,
            actual=answer.path,
            folder=str(run_folder / evidence),
        )
        await self._run.preparer.call(command)
        with self._editing() as result:
            result.evidence = evidence.as_posix()
