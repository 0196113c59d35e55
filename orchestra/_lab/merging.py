"""Turning the journal of a job on a machine into events of the client's run."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from orchestra._base.codec import decode
from orchestra._base.findings import Verdict
from orchestra._engine.run import Run
from orchestra._protocol import events
from orchestra._result.run import Result
from orchestra._store.reader import MALFORMED
from orchestra.plugin import Finding

_OF_THE_WHOLE_RUN = ("interrupted", "terminated", "cases_not_run")
"""The client says these itself."""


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
    lasting: bool = False
    log_bytes: int = 0
    """How much of its log has been copied."""
    python: str = ""
    """Its `best.py`, in case it wins."""
    collected: bool = False
    losses: list[Finding] = field(default_factory=list)
    """What went wrong in earlier tries at the same cases."""


class Merger:
    """Any event of a case passes through as it is, so a new kind needs nothing here."""

    def __init__(self, run: Run, posting: SentJob) -> None:
        self.run = run
        self.posting = posting
        self.offset = 0
        self.opened = False
        """Whether the machine has got as far as making a run folder."""
        self.ended = False
        self.cut_short = False
        self.cases: dict[str, None] = {}
        """Those that have begun in this job."""
        self._paths = _any_of(posting.spellings)
        self._losses = [*posting.losses]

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
            return self._paths.sub(lambda match: self.posting.spellings[match[0]], value)
        if isinstance(value, list):
            return [self.respelt(item) for item in value]
        return {key: self.respelt(item) for key, item in value.items()} if isinstance(value, dict) else value

    def respelt_python(self, source: str) -> str:
        literals = {repr(there): repr(here) for there, here in self.posting.spellings.items()}
        return _any_of(literals).sub(lambda match: literals[match[0]], source)

    def take_lines(self, lines: bytes) -> None:
        self.offset += len(lines)
        for line in lines.splitlines():
            try:
                record = json.loads(line)
                if self.posting.job.encode() in line:
                    record = self.respelt(record)
                event = decode(events.BY_NAME[record["event"]], record)
            except MALFORMED:
                message = f"a line of the journal on {self.posting.machine} cannot be read"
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
            case events.Ranked():
                pass  # It had only the one case.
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
                message = f"{self.posting.machine}: {event.incident.time}: {event.incident.message}"
                run.announce(Finding(code=event.incident.kind, severity="warning", message=message))
            case _:
                run.record(event)

    def _started(self, start: Result) -> None:
        """A second start is that of a soak which was resumed."""
        if self.opened and not self.ended:
            self._losses.append(self.loss(f"the machine {self.posting.machine} died"))
        self.opened, self.ended, self.cut_short = True, False, False
        self.run.open_folder()
        self.run.note(start.findings)
        for case in start.cases:
            self.run.record(events.CaseResumed(case=case.id, result=case))
            self._begun(case.id)

    def _where(self) -> dict[str, Any]:
        return {"machine": self.posting.machine, "host": self.posting.host, "peers": self.posting.peers}

    def _begun(self, case: str) -> None:
        self.cases[case] = None
        if self.run.state.cases[case].result.machine is None:
            self.run.record(events.Changed(case=case, changes=self._where()))
        if case in self.posting.cases:
            self.run.note(self._losses, _verdict_of(self._losses), case=case)

    def _note(self, findings: Iterable[Finding], verdict: Verdict) -> None:
        """What the machine says of its whole run is said of the case, if the job has only one."""
        findings = list(findings)
        stopped = verdict == "interrupted" or any(each.code in _OF_THE_WHOLE_RUN[:2] for each in findings)
        self.cut_short |= stopped
        kept = [each for each in findings if each.code not in _OF_THE_WHOLE_RUN]
        verdict = "pass" if verdict == "interrupted" else verdict
        if kept or verdict != "pass":
            self.note(kept, verdict)

    def note(self, findings: list[Finding], verdict: Verdict) -> None:
        if len(self.posting.cases) > 1:
            self.run.note(findings, verdict)
        elif (case := next(iter(self.posting.cases))) in self.cases:
            self.run.note(findings, verdict, case=case)
        else:
            self.fail(findings, verdict)

    def fail(self, findings: Iterable[Finding], verdict: Verdict) -> None:
        """End the job's cases, since nothing more will come of them."""
        run, found = self.run, tuple(findings)
        for case in self.posting.cases | self.cases:
            if case not in self.cases:
                self.take(events.CaseStarted(case=case, settings=self.posting.cases[case]))
            if case in self.posting.cases or not run.state.cases[case].finished:
                run.record(events.CaseStopped(case=case, findings=found, verdict=verdict))
                run.record(events.CaseFinished(case=case))

    def left(self) -> list[str]:
        """Name the cases that have yet to be run to their end."""
        states = self.run.state.cases
        done = self.cases and all(states[case].finished for case in self.cases) and not self.cut_short
        return (
            []
            if self.complete or (done and self.posting.cases.keys() <= self.cases.keys())
            else [*self.posting.cases]
        )

    def faults_so_far(self) -> list[Finding]:
        """Give what a second try must not wipe out."""
        cases = map(self.run.judged, self.cases)
        found = (each for case in cases for each in case.findings if each.severity == "error")
        return [
            replace(each, message=f"on {self.posting.machine}: {each.message}", hint="") for each in found
        ]

    def loss(self, what: str) -> Finding:
        message = f"{what}, while it ran this case"
        hint = "The model may have killed it. Run the case on that machine again to tell."
        return Finding(code="machine_lost", severity="warning", message=message, hint=hint)


class TestsMerger(Merger):
    """Tests come whole, each under its path. `names` gives the id that each has in the client's run."""

    def __init__(self, run: Run, posting: SentJob, names: Mapping[str, str], known: Iterable[str]) -> None:
        super().__init__(run, posting)
        self._names = names
        self._known = set(known)

    def take(self, event: events.Event) -> None:
        if not (isinstance(event, events.CaseFinished) and event.result):
            super().take(event)
        elif (name := self._names.get(event.case)) in self.posting.cases:  # Others lie inside one of them.
            assert name is not None
            case = replace(event.result, id=name, **self._where())
            case._note(self._losses)
            if case.outcome != "match" and event.case in self._known:
                case.known, case.verdict = True, "pass"
            self.cases[name] = None
            self.run.record(events.CaseFinished(case=name, result=case))

    def _started(self, start: Result) -> None:
        super()._started(start)
        self.run.note(self._losses, _verdict_of(self._losses))

    def note(self, findings: list[Finding], verdict: Verdict) -> None:
        self.run.note(findings, verdict)

    def fail(self, findings: Iterable[Finding], verdict: Verdict) -> None:
        self.run.note(findings, verdict)

    def left(self) -> list[str]:
        return [] if self.complete else [case for case in self.posting.cases if case not in self.cases]

    def faults_so_far(self) -> list[Finding]:
        return []

    def loss(self, what: str) -> Finding:
        left = self.left()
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
