"""Turning the journal of a job on a machine into events of the client's run."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from orchestra._base.codec import decode
from orchestra._base.findings import Verdict
from orchestra._engine.run import Run
from orchestra._protocol import events
from orchestra._result.run import Result
from orchestra._store.reader import MALFORMED
from orchestra.plugin import Finding


@dataclass(kw_only=True)
class SentJob:
    """A job that was given to a machine. The run folder lists these, so that `--resume` can collect them."""

    job: str
    machine: str
    host: dict[str, Any]
    peers: list[str]
    spellings: dict[str, str]
    """What the user calls each path of the machine's."""
    cases: dict[str, dict[str, Any]]
    """The settings of each case that it is to give."""
    separable: bool = False
    """Whether its cases are tests, which stand alone: those that have finished are never run again."""
    lasting: bool = False
    log_bytes: int = 0
    """How much of its log has been copied."""
    collected: bool = False
    losses: list[Finding] = field(default_factory=list)
    """What went wrong in earlier tries at the same cases."""


class Merger:
    """Any event of a case passes through as it is, so a new kind needs nothing here."""

    def __init__(self, run: Run, sent: SentJob) -> None:
        self.run = run
        self.sent = sent
        self.offset = 0
        self.opened = False
        """Whether the machine has got as far as making a run folder."""
        self.ended = False
        self.cut_short = False
        self.cases: dict[str, None] = {}
        """Those that have begun in this job."""
        # A path in Python source, or quoted in a message, must be escaped as the user's would be.
        literals = {repr(there): repr(here) for there, here in sent.spellings.items()}
        self._spellings = sent.spellings | literals
        self._paths = _any_of(self._spellings)
        self._losses = [*sent.losses]

    @property
    def complete(self) -> bool:
        return self.ended and not self.cut_short

    @property
    def resumable(self) -> bool:
        soaks = (self.run.state.cases[case].result.soak for case in self.cases)
        return self.opened and any(soak and soak.unfinished for soak in soaks)

    def respelt(self, value: Any) -> Any:
        """Give a JSON value with the user's own paths in it."""
        if isinstance(value, str):
            return self._paths.sub(lambda match: self._spellings[match[0]], value)
        if isinstance(value, list):
            return [self.respelt(item) for item in value]
        if isinstance(value, dict):
            return {key: self.respelt(item) for key, item in value.items()}
        return value

    def take_lines(self, lines: bytes) -> None:
        self.offset += len(lines)
        for line in lines.splitlines():
            try:
                record = json.loads(line)
                if self.sent.job.encode() in line:
                    record = self.respelt(record)
                event = decode(events.BY_NAME[record["event"]], record)
            except MALFORMED:
                message = f"a line of the journal on {self.sent.machine} cannot be read"
                self._note(
                    [Finding(code="journal_damaged", severity="warning", message=message)], "inconclusive"
                )
            else:
                self.take(event)

    def take_outcome(self, document: bytes) -> None:
        """Take the result of a run that was refused or stopped before it had a journal."""
        result = decode(Result, self.respelt(json.loads(document)))
        self.ended, self.cut_short = True, False
        findings = [each for each in result.findings if each not in self.run.state.result.findings]
        for case in result.cases:
            if self.opened:  # A soak that cannot be resumed keeps its figures.
                findings += case.findings
            else:
                self.take(events.CaseFinished(case=case.id, result=case))
        self._note(findings, result.verdict)

    def take(self, event: events.Event) -> None:
        run = self.run
        match event:
            case events.Started():
                self._started(event.result or Result())
            case events.Finished():
                self.ended = True
            case events.Noted() if event.case is None:
                self._note(event.findings, event.verdict)
            case events.CaseFinished() if event.result:
                run.record(replace(event, result=replace(event.result, **self._where())))
                self._begun(event.case)
            case events.CaseStarted():
                run.record(event)
                self._begun(event.case)
            case events.IncidentSeen():
                run.record(event)
                message = f"{self.sent.machine}: {event.incident.time}: {event.incident.message}"
                run.announce(Finding(code=event.incident.kind, severity="warning", message=message))
            case _:
                run.record(event)

    def _started(self, start: Result) -> None:
        """A second start is that of a soak which was resumed."""
        if self.opened and not self.ended:
            self._losses.append(self.loss(f"the machine {self.sent.machine} died"))
        self.opened, self.ended, self.cut_short = True, False, False
        self.run.open_folder()
        self.run.note(start.findings)
        if self.sent.separable:
            self.run.note(self._losses, _verdict_of(self._losses))
        for case in start.cases:
            self.run.record(events.CaseResumed(case=case.id, result=case))
            self._begun(case.id)

    def _where(self) -> dict[str, Any]:
        return {"machine": self.sent.machine, "host": self.sent.host, "peers": self.sent.peers}

    def _begun(self, case: str) -> None:
        self.cases[case] = None
        if self.run.state.cases[case].result.machine is None:
            self.run.record(events.Changed(case=case, changes=self._where()))
        if case in self.sent.cases and not self.sent.separable:
            self.run.note(self._losses, _verdict_of(self._losses), case=case)

    def _note(self, findings: Iterable[Finding], verdict: Verdict) -> None:
        found = list(findings)
        if verdict == "interrupted":  # The client says so itself, if it was the one that stopped.
            self.cut_short = True
        elif found or verdict != "pass":
            self.note(found, verdict)

    def note(self, findings: list[Finding], verdict: Verdict) -> None:
        """What the machine says of its whole run is said of the case, if the job has only one."""
        if self.sent.separable or len(self.sent.cases) > 1:
            self.run.note(findings, verdict)
        elif (case := next(iter(self.sent.cases))) in self.cases:
            self.run.note(findings, verdict, case=case)
        else:
            self.fail(findings, verdict)

    def fail(self, findings: Iterable[Finding], verdict: Verdict) -> None:
        """End the job's cases, since nothing more will come of them."""
        run, found = self.run, tuple(findings)
        if self.sent.separable:  # The tests that have come are whole, and the rest count as not run.
            run.note(found, verdict)
            return
        for case in self.sent.cases | self.cases:
            if case not in self.cases:
                self.take(events.CaseStarted(case=case, settings=self.sent.cases[case]))
            if case in self.sent.cases or not run.state.cases[case].finished:
                run.record(events.CaseStopped(case=case, findings=found, verdict=verdict))
                run.record(events.CaseFinished(case=case))

    def left(self) -> list[str]:
        """Name the cases that have yet to be run to their end."""
        if self.complete:
            return []
        missing = [case for case in self.sent.cases if case not in self.cases]
        if self.sent.separable:
            return missing
        unfinished = any(not self.run.state.cases[case].finished for case in self.cases)
        if missing or unfinished or self.cut_short:
            return [*self.sent.cases]
        return []

    def faults_so_far(self) -> list[Finding]:
        """Give what a second try must not wipe out."""
        if self.sent.separable:
            return []
        cases = map(self.run.judged, self.cases)
        found = (each for case in cases for each in case.findings if each.severity == "error")
        return [replace(each, message=f"on {self.sent.machine}: {each.message}", hint="") for each in found]

    def loss(self, what: str) -> Finding:
        message = f"{what}, while it ran this case"
        hint = "The model may have killed it. Run the case on that machine again to tell."
        if self.sent.separable and (left := self.left()):
            message = f"{what}, with {len(left):,} test cases to go, from {left[0]} on"
            hint = "One of them may have killed it. Run them on that machine again to tell."
        return Finding(code="machine_lost", severity="warning", message=message, hint=hint)


def _verdict_of(losses: list[Finding]) -> Verdict:
    """A second try that passes does not show that the first would have."""
    if any(each.severity == "error" for each in losses):
        return "fail"
    return "inconclusive" if losses else "pass"


def _any_of(texts: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)")
