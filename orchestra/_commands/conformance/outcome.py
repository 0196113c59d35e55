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
from orchestra._engine import placement, references
from orchestra._engine.run import Run
from orchestra._engine.session import Session, record_loaded, record_strings
from orchestra._judge.verification import verification
from orchestra._link.child import Child
from orchestra._protocol.answers import Tolerance, input_changed
from orchestra._protocol.conformance import BUILTIN_SUITES, OPERATORS_SUITE, CaseFiles
from orchestra._protocol.optests import CaseJob, Compared, Comparison, Prepared, Ran, Trial
from orchestra._protocol.sessions import Loaded
from orchestra._protocol.worker import Bind, Collect, Load, Unload
from orchestra._result.outputs import OWN_REFERENCE, Location, OutputCheck, VerifyResult
from orchestra._result.run import CaseResult
from orchestra._result.session import SessionResult
from orchestra._result.verdicts import worst
from orchestra.plugin import Finding

_OUTCOME_BY_VERDICT = {"pass": "match", "inconclusive": "inconclusive", "fail": "differs"}


async def _send_decoy(session: Session) -> None:
    """The model need not take it, and its answer is not judged."""
    feed = session.job.feeds.timed[0]
    if feed.decoy and not session.job.plan.translation.replays_buffers:
        await references.record(session, replace(feed, path=feed.decoy), f"{feed.decoy}.answer")


class SuiteCase:
    """One test. It is over once `result.outcome` is set.

    It judges nothing itself: its findings come from the placement check and the verifier.
    """

    job = ""
    """Empty until the test is prepared."""
    trial: Trial
    comparison: Comparison

    def __init__(self, run: Run, files: CaseFiles, scratch: Path, chosen: Session) -> None:
        self.run = run
        self.files = files
        self.scratch = scratch
        self._chosen = chosen
        self._failed_as = "error"
        self._session = replace(chosen.result, model=files.model, tensors={}, verify=VerifyResult())
        self.result = CaseResult(id=files.id, sessions={chosen.name: self._session})

    def prepared(self, prepared: Prepared) -> None:
        self.result.operators, self.result.test = list(prepared.operators), prepared.facts
        self._note(prepared.findings)
        if prepared.translation is None or prepared.trial is None:
            in_files = any(finding.key in ("model", "data", "") for finding in prepared.findings)
            self.result.outcome = "error" if in_files else self._declining("unsupported")
            return
        self.trial = prepared.trial
        if self.trial.limits.tolerance == Tolerance() and (self.files.rtol or self.files.atol):
            tolerance = Tolerance(rtol=self.files.rtol, atol=self.files.atol)
            self.trial = replace(self.trial, limits=replace(self.trial.limits, tolerance=tolerance))
        self.job, template = prepared.job, self._chosen.job
        plan = replace(template.plan, translation=prepared.translation)
        record_strings(self._session, replace(template, plan=plan))

    async def load_and_run(self, worker: Child, spare: Child) -> Ran:
        """Run it on a provider other than the CPU's, whose plugin is asked where the nodes went."""
        session, self._spare = replace(self.own_session(), worker=worker), spare
        worker.forget_log()
        try:
            async with placement.listening(self, session, worker) as log:
                loaded = await worker.call(Load(placement.job_to_load(self, session)))
            self._loaded(loaded)
            await placement.after_load(self, session, loaded.assignment, log, loaded.findings)
            async with placement.listening(self, session, worker) as log:
                await _send_decoy(session)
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

    def own_session(self) -> Session:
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
        on_cpu = placement.on_cpu(self._chosen)
        ask_cpu = not on_cpu and self._suite != OPERATORS_SUITE  # It gave a generated test its answer.
        self.comparison = Comparison(trial=self.trial, answers=ran.answers, ask_cpu=ask_cpu)
        if not (failures := errors(findings)):
            return
        lacks_kernel = on_cpu and self._suite != OPERATORS_SUITE
        code, outcome = failures[0].code, row_of(failures[0]).outcome
        if not on_cpu and code in ("load_failed", "request_failed"):
            self.comparison, self._failed_as = replace(self.comparison, answers=(), ask_cpu=True), outcome
        elif (
            outcome == "not_offloaded"
            or code == "unsupported_types"
            or (lacks_kernel and code == "load_failed")
        ):
            self.result.outcome = self._declining(outcome)
        else:
            self.result.outcome = outcome

    @property
    def _suite(self) -> str:
        return self.result.test.suite if self.result.test else ""

    def _declining(self, outcome: str) -> str:
        return "declined" if self._suite in BUILTIN_SUITES else outcome

    def compared(self, compared: Compared) -> None:
        outcome = self._verified(compared.outputs) if self.comparison.answers else self._failed_as
        unspecified = self.files.unspecified or compared.unspecified
        if outcome == "inconclusive" and self._suite and any(each.unstable for each in self.trial.references):
            unspecified = "the specification does not define a random operator's draws"
        if outcome in ("differs", "inconclusive") and unspecified:
            outcome = self._not_to_blame("unspecified", unspecified)
        elif outcome in ("differs", "inconclusive", "match") and self.files.disputed:
            outcome = self._not_to_blame("disputed", self.files.disputed)
        elif compared.on_cpu:
            why = f"the CPU provider fails it too, so suspect the test or the runtime: {compared.on_cpu}"
            if self._suite:
                outcome = self._not_to_blame("cpu_fails_too", why)
            else:  # The user's own test is theirs to mend, so it still fails.
                self.result.findings.insert(0, Finding(code="cpu_fails_too", message=why))
        self.result.outcome = outcome

    def _not_to_blame(self, outcome: str, why: str) -> str:
        """What was found stays on record, as notes."""
        notes = [replace(finding, severity="info", effect="none") for finding in self.result.findings]
        self.result.findings = [Finding(code=outcome, severity="warning", message=why), *notes]
        return outcome

    def _verified(self, outputs: dict[str, OutputCheck]) -> str:
        for check in outputs.values():
            if check.verdict == "fail":
                check.reason = f"is wrong: {check.reason}"
        session, verdict = self._session, worst(check.verdict for check in outputs.values())
        recorded = any(reference.recorded for reference in self.trial.references)
        session.verify = VerifyResult(
            verdict=verdict,
            reason=next(check.reason for check in outputs.values() if check.verdict == verdict),
            reference="recorded outputs" if recorded else OWN_REFERENCE,
            precision=self.trial.limits.precision,
            synthetic_inputs=False,
            required=True,
            checked=len(self.comparison.answers),
            outputs=outputs,
        )
        findings, verdict = verification(session.verify)
        # The usual advice names keys that a folder of tests does not take.
        self._note((replace(finding, hint="") for finding in findings), verdict)
        return _OUTCOME_BY_VERDICT.get(self.result.verdict, "error")

    def located(self, location: Location, said: Finding) -> None:
        self._session.verify.location = location
        self.result._add([said], "pass")

    def crashed(self, findings: Iterable[Finding]) -> None:
        self._note(findings)
        self.result.outcome, self.result.restarts = "crashed", 1

    def editing(self, session: Session) -> contextlib.AbstractContextManager[SessionResult]:
        return contextlib.nullcontext(session.result)  # A test is recorded whole, once it is over.

    def note(self, session: Session, findings: Iterable[Finding], verdict: Verdict = "pass") -> None:
        self._note(findings, verdict)

    def spare_worker(self, session: Session) -> Child:
        return self._spare

    def new_folder(self) -> Path:
        self.scratch.mkdir(parents=True, exist_ok=True)
        return self.scratch

    def _note(self, findings: Iterable[Finding], verdict: Verdict = "pass") -> None:
        """What holds for the provider whatever the model is said once, for the run."""
        self.result._note((finding for finding in findings if finding not in self._chosen.findings), verdict)
