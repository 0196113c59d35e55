"""One test case's way from its plan to its outcome."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from orchestra._base.catalogue import row_of
from orchestra._base.codec import decode
from orchestra._base.findings import CrashedError, FindingsError, StoppedError, Verdict, errors
from orchestra._engine import placement
from orchestra._engine.run import Run
from orchestra._engine.session import Session, record_loaded, record_strings
from orchestra._judge.verification import verification
from orchestra._link.child import Child
from orchestra._protocol.answers import input_changed
from orchestra._protocol.conformance import CaseFiles
from orchestra._protocol.optests import CaseJob, Comparison, Prepared, Ran
from orchestra._protocol.sessions import Loaded
from orchestra._protocol.worker import Bind, Collect, Load, Unload
from orchestra._result.outputs import OWN_REFERENCE, OutputCheck, VerifyResult
from orchestra._result.run import CaseResult
from orchestra._result.session import SessionResult
from orchestra._result.verdicts import worst
from orchestra.plugin import Finding

_OUTCOME_BY_VERDICT = {"pass": "match", "inconclusive": "inconclusive", "fail": "differs"}


class SuiteCase:
    """One test. It is over once `result.outcome` is set.

    It judges nothing itself: its findings come from the placement check and the verifier.
    """

    job: str
    comparison: Comparison

    def __init__(self, run: Run, files: CaseFiles, scratch: Path, chosen: Session) -> None:
        self.run = run
        self.files = files
        self.scratch = scratch
        self._chosen = chosen
        self._session = replace(chosen.result, model=files.model, tensors={}, verify=VerifyResult())
        self.result = CaseResult(id=files.id, sessions={chosen.name: self._session})

    def prepared(self, prepared: Prepared) -> None:
        self._prepared = prepared
        self.result.operators = list(prepared.operators)
        self._note(prepared.findings)
        if prepared.translation is None:
            in_files = any(finding.key in ("model", "data", "") for finding in prepared.findings)
            self.result.outcome = "error" if in_files else "unsupported"
            return
        self.job, template = prepared.job, self._chosen.job
        plan = replace(template.plan, translation=prepared.translation)
        record_strings(self._session, replace(template, plan=plan))

    async def load_and_run(self) -> Ran:
        """Run it on a provider other than the CPU's, whose plugin is asked where the nodes went."""
        session = self._own_session()
        worker = session.worker
        try:
            async with placement.listening(self, session, worker) as log:
                loaded = await worker.call(Load(placement.job_to_load(self, session)))
            self._loaded(loaded)
            await placement.after_load(self, session, loaded.assignment, log, loaded.findings)
            async with placement.listening(self, session, worker) as log:
                bound = await worker.call(Bind(session.name))
            await placement.after_requests(self, session, log)
            answers = await worker.call(Collect(session.name, str(self.new_folder()), fresh=True))
        except (CrashedError, StoppedError):
            raise
        except FindingsError as error:
            ran = Ran(findings=error.findings)
        else:
            failures = [Finding(code="request_failed", message=each.error) for each in answers if each.error]
            failures += input_changed(sorted({name for each in answers for name in each.changed_inputs}))
            own = tuple(each for each in answers if each.feed < len(session.job.feeds.timed))
            ran = Ran(tensors=bound.tensors[0], answers=own, findings=(*bound.findings, *failures))
        await worker.call(Unload())  # So that a crash in teardown is this test's.
        return ran

    def _own_session(self) -> Session:
        chosen, own = self._chosen, decode(CaseJob, json.loads(self.job))
        plan = replace(chosen.job.plan, model=own.model, translation=own.translation)
        config = chosen.config.model_copy(update={"model": self.files.model})
        return replace(
            chosen,
            candidate=replace(chosen.candidate, config=config),
            job=replace(chosen.job, plan=plan, feeds=own.feeds),
            result=self._session,
        )

    def _loaded(self, loaded: Loaded) -> None:
        record_loaded(self._session, loaded)
        self._session.load_s = loaded.load_s

    def ran(self, ran: Ran) -> None:
        findings = list(ran.findings)
        if ran.loaded:  # It ran in a batch, on the CPU provider.
            self._loaded(ran.loaded)
            placement.record_on_cpu(self._session)
            findings = [*ran.loaded.findings, *findings]
        self._session.tensors = ran.tensors
        self._note(findings)
        if failures := errors(findings):
            self.result.outcome = row_of(failures[0]).outcome
        self.comparison = Comparison(
            answers=ran.answers, references=self._prepared.references, precision=self._prepared.precision
        )

    def compared(self, outputs: dict[str, OutputCheck]) -> None:
        for check in outputs.values():
            if check.verdict == "fail":
                check.reason = f"is wrong: {check.reason}"
        session, verdict = self._session, worst(check.verdict for check in outputs.values())
        recorded = any(reference.recorded for reference in self.comparison.references)
        session.verify = VerifyResult(
            verdict=verdict,
            reason=next(check.reason for check in outputs.values() if check.verdict == verdict),
            reference="recorded outputs" if recorded else OWN_REFERENCE,
            precision=self.comparison.precision,
            synthetic_inputs=False,
            required=True,
            checked=len(self.comparison.answers),
            outputs=outputs,
        )
        findings, verdict = verification(session.verify)
        # The usual advice names keys that a folder of tests does not take.
        self._note((replace(finding, hint="") for finding in findings), verdict)
        self.result.outcome = _OUTCOME_BY_VERDICT.get(self.result.verdict, "error")

    def crashed(self, findings: Iterable[Finding]) -> None:
        self._note(findings)
        self.result.outcome, self.result.restarts = "crashed", 1

    def editing(self, session: Session) -> contextlib.AbstractContextManager[SessionResult]:
        return contextlib.nullcontext(session.result)  # A test is recorded whole, once it is over.

    def note(self, session: Session, findings: Iterable[Finding], verdict: Verdict = "pass") -> None:
        self._note(findings, verdict)

    def spare_worker(self, session: Session) -> Child:
        return self.run.new_worker(session.config.python, [session.job.plugin])

    def new_folder(self) -> Path:
        self.scratch.mkdir(parents=True, exist_ok=True)
        return self.scratch

    def _note(self, findings: Iterable[Finding], verdict: Verdict = "pass") -> None:
        """What holds for the provider whatever the model is said once, for the run."""
        self.result._note((finding for finding in findings if finding not in self._chosen.findings), verdict)
