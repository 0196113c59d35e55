"""Checking one session's outputs against its reference, as often as the case asks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from orchestra._base.findings import CrashedError, FindingsError
from orchestra._engine.context import Context, StoppedError
from orchestra._engine.session import Session
from orchestra._judge.checks import coarsest, combine
from orchestra._link.child import Child
from orchestra._protocol.answers import Answer, Reference, Tolerance
from orchestra._result.outputs import OutputCheck, VerifyResult
from orchestra._result.verdicts import worst


class Checker:
    def __init__(self, context: Context, preparer: Child, session: Session, folder: Path) -> None:
        self._context = context
        self._preparer = preparer
        self._session = session
        self._folder = folder
        self._precision = session.planned.precision
        self._references: list[Reference] = []
        self._last_compared: dict[int, str] = {}
        self._result.synthetic_inputs = session.planned.synthetic
        self._result.precision = self._precision
        self._result.verdict, self._result.reason = (
            "inconclusive",
            "the run ended before any output was checked",
        )

    @property
    def _result(self) -> VerifyResult:
        return self._session.result.verify

    async def compute_references(self) -> None:
        session, feeds = self._session, self._session.job.feeds.checked
        if session.config.checks.against:
            return
        try:
            self._references = await self._preparer.call(
                list[Reference],
                "references",
                source=session.config.model,
                feeds=feeds,
                session=session.name,
                custom_ops=session.config.custom_ops,
            )
        except CrashedError as error:
            reason = f"the reference did not finish: {error.findings[0].message}"
            self._references = [Reference(reason=reason) for _ in feeds]
        recorded = any(reference.recorded for reference in self._references)
        self._result.reference = "recorded outputs" if recorded else "the CPU provider, unoptimised"

    async def record_references(self, sessions: Mapping[str, Session]) -> None:
        """With `against`, the other session must be loaded first."""
        if not (name := self._session.config.checks.against):
            return
        other = sessions[name]
        self._result.reference = f"session {name}"
        self._result.precision = self._precision = coarsest(self._precision, other.planned.precision)
        self._references = []
        for feed in self._session.job.feeds.checked:
            try:
                paths = [f"{feed.path}.reference", f"{feed.path}.again"]
                for path in paths:
                    await other.worker.do("record", session=name, feed=feed, path=path)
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
        """Give the errors of the requests that failed."""
        session = self._session
        answers = await session.worker.call(
            list[Answer], "answers", session=session.name, folder=str(self._folder), fresh=fresh
        )
        for answer in answers:
            if answer.error:
                continue
            self._result.checks += 1
            if self._last_compared.get(answer.feed) != answer.path:
                await self._judge(answer, when)
                self._last_compared[answer.feed] = answer.path
        for path in {answer.path for answer in answers if answer.path}:
            Path(path).unlink(missing_ok=True)
        return Counter(answer.error for answer in answers if answer.error)

    async def _compare(
        self, path: str, reference: Reference, tolerances: dict[str, Tolerance]
    ) -> dict[str, OutputCheck]:
        return await self._preparer.call(
            dict[str, OutputCheck],
            "check",
            path=path,
            reference=reference,
            tolerances=tolerances,
            precision=self._precision,
        )

    async def _judge(self, answer: Answer, when: str) -> None:
        session, result, reference = self._session, self._result, self._references[answer.feed]
        feed, settings = session.job.feeds.checked[answer.feed], session.config.checks
        tolerances = {
            tensor.name: settings.tolerance(tensor.name) for tensor in session.planned.plan.model.outputs
        }
        checks = await self._compare(answer.path, reference, tolerances)
        for name, check in checks.items():
            if check.verdict == "fail":
                where = ", ".join(
                    filter(None, [feed.label, f"lane {answer.lane}" * (session.config.concurrency > 1)])
                )
                check.reason = f"was wrong {when}{f' ({where})' * bool(where)}: {check.reason}"
            result.outputs[name] = combine(
                [result.outputs[name], check] if name in result.outputs else [check]
            )
        failed_before = result.verdict == "fail"
        result.verdict = worst(check.verdict for check in result.outputs.values())
        result.reason = next((c.reason for c in result.outputs.values() if c.verdict == result.verdict), "")
        if result.verdict == "fail" and not failed_before:
            self._context.folder.event("output_wrong", session=session.name, reason=result.reason)
            await self._save_evidence(feed.path, reference, answer)

    async def _save_evidence(self, inputs: str, reference: Reference, answer: Answer) -> None:
        if (run_folder := self._context.folder.path) is None:
            return
        evidence = Path("evidence", self._folder.name)
        await self._preparer.do(
            "save_evidence",
            source=self._session.config.model,
            inputs=inputs,
            expected=reference.path,
            actual=answer.path,
            folder=str(run_folder / evidence),
        )
        self._result.evidence = evidence.as_posix()
