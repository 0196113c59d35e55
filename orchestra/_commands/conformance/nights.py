"""A test's verdict, given the known failures and an earlier run; and `compare` of two runs of tests."""

from __future__ import annotations

import copy
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from orchestra._base.catalogue import verdict_of
from orchestra._base.findings import refusal
from orchestra._base.verdicts import worst
from orchestra._commands.command import Request
from orchestra._config.schema import RunConfig
from orchestra._engine.run import Run
from orchestra._protocol.conformance import DECLINED, FAULTS, OUTCOMES
from orchestra._protocol.events import CaseFinished
from orchestra._result.run import CaseResult, Result
from orchestra._result.tests import SuiteFacts
from orchestra._store.journal import read_run
from orchestra.plugin import Finding

_RAN = ("match", "unspecified", "disputed")


@dataclass(frozen=True)
class Baseline:
    source: str
    outcomes: Mapping[str, str]
    """By the test's id, which names no machine."""
    by_case: Mapping[str, str]
    """For a run that was repeated on several machines: by the case's id, which does."""

    def outcome(self, case_id: str, test_id: str) -> str | None:
        return self.by_case.get(case_id) or self.outcomes.get(test_id)

    def coverage(self, ids: Collection[str], *, selected: bool = False) -> list[Finding]:
        """Refuse a baseline of other tests, and warn of the tests that only one of the runs has."""
        shared = len(self.outcomes.keys() & set(ids))
        if not shared:
            hint = "Both runs need the same tests: the same folder or suite, and the same seed."
            raise refusal("not_comparable", f"the run in {self.source} has none of these tests", hint=hint)
        findings = []
        if new := len(ids) - shared:
            message = f"{new:,} of the tests are not in {self.source}, and are judged by themselves"
            findings.append(Finding(code="baseline_partial", severity="warning", message=message))
        if (gone := len(self.outcomes) - shared) and not selected:
            message = f"{gone:,} of the tests in {self.source} were not run this time"
            findings.append(Finding(code="baseline_partial", severity="warning", message=message))
        return findings


def read_baseline(source: str) -> Baseline:
    cases = read_run(Path(source)).cases
    outcomes = {_test_id(case): case.outcome for case in cases if case.outcome}
    by_case = {case.id: case.outcome for case in cases if case.outcome and case.id not in outcomes}
    if not outcomes:
        raise refusal("not_comparable", f"the run in {source} is no run of tests, so it cannot be a baseline")
    return Baseline(source, outcomes, by_case)


def _test_id(case: CaseResult) -> str:
    return case.id.removesuffix(f" on {case.machine}") if case.machine else case.id


def settle(result: CaseResult, *, listed: bool, before: str | None) -> None:
    """Give a test its verdict. `listed` is whether `--known` excuses it, and `before` its baseline."""
    outcome = result.outcome or "error"
    facts = result.test = result.test or SuiteFacts()
    verdict = OUTCOMES[outcome]
    if outcome == "error":  # A damaged file or a full disk is no provider's fault.
        verdict = worst([verdict, verdict_of(result.findings)])
    facts.before, facts.change = before, _change(before, outcome)
    if facts.change in ("broke", "declined"):
        verdict = worst([verdict, "fail"])
    as_before = facts.before not in (None, *_RAN) and not facts.change
    result.known = verdict != "pass" and (listed or as_before)
    result.verdict = "pass" if result.known else verdict


def _change(before: str | None, now: str) -> str | None:
    if before is None or before == now:
        return None
    if now == "match":
        return "fixed" if before in (*FAULTS, *DECLINED) else None
    if now in DECLINED:
        return "declined" if before in _RAN else None
    if now == "crashed" or (now in FAULTS and before not in FAULTS):
        return "broke"
    return "broke" if now == "cpu_fails_too" and before == "match" else None


async def compare_nights(request: Request, a: str, b: str, out: Path | None) -> Result:
    """Judge the stored tests of `b` as if `a` had been their baseline."""
    baseline, cases = read_baseline(a), read_run(Path(b)).cases
    if not (cases := [case for case in cases if case.outcome]):
        raise refusal("not_comparable", f"the run in {b} is no run of tests, and the run in {a} is one")

    async def body(run: Run) -> None:
        run.store_in(out, "compare", {})
        ids = set(map(_test_id, cases))
        run.note(baseline.coverage(ids, selected=True))
        if missing := len(baseline.outcomes.keys() - ids):
            message = f"{missing:,} tests could have broken unseen, since {b} does not have them"
            run.note([Finding(code="cases_not_run", severity="warning", message=message)])
        run.open_folder()
        for case in map(copy.deepcopy, cases):
            for session in case.sessions.values():
                session.verify.location = None  # Its files are in the other folder.
            settle(case, listed=False, before=baseline.outcome(case.id, _test_id(case)))
            run.record(CaseFinished(case=case.id, result=case))

    start = Result(command="compare", source=f"{Path(b).name} against {Path(a).name}")
    return await Run(start, RunConfig(), request.observer, request.interrupt).conduct(body)
