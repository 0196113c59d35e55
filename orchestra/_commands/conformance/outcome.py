"""One test case's way from its plan to its outcome."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from orchestra._base.findings import errors
from orchestra._engine.session import Session, record_loaded, record_strings
from orchestra._judge.placement import judge_placement
from orchestra._protocol.conformance import CaseFiles, Comparison, Prepared, Ran
from orchestra._protocol.placement import Division, Share
from orchestra._protocol.sessions import CPU_PROVIDER
from orchestra._result.outputs import OWN_REFERENCE, OutputCheck, VerifyResult
from orchestra._result.run import CaseResult
from orchestra._result.verdicts import worst
from orchestra.plugin import Finding

_OUTCOME_BY_CODE = {
    "load_failed": "unsupported",
    "unsupported_types": "unsupported",
    "no_nodes": "not_offloaded",
    "cpu_nodes": "not_offloaded",
    "provider_dropped": "not_offloaded",
}


class SuiteCase:
    """It is over once `result.outcome` is set."""

    job: str
    comparison: Comparison

    def __init__(self, files: CaseFiles, scratch: Path, chosen: Session) -> None:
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

    def ran(self, ran: Ran) -> None:
        session, findings = self._session, list(ran.findings)
        if loaded := ran.loaded:
            record_loaded(session, loaded)
            session.load_s, session.tensors = loaded.load_s, ran.tensors
            placement, _ = judge_placement(session, self._chosen.config.cpu_nodes, self._by_count())
            findings = [*loaded.findings, *placement, *findings]
        self._note(findings)
        if failures := errors(findings):
            self.result.outcome = _OUTCOME_BY_CODE.get(failures[0].code, "error")
        self.comparison = Comparison(
            answers=ran.answers, references=self._prepared.references, precision=self._prepared.precision
        )

    def compared(self, outputs: dict[str, OutputCheck]) -> None:
        session, verdict = self._session, worst(check.verdict for check in outputs.values())
        recorded = any(reference.recorded for reference in self.comparison.references)
        session.verify = VerifyResult(
            verdict=verdict,
            reason=next(check.reason for check in outputs.values() if check.verdict == verdict),
            reference="recorded outputs" if recorded else OWN_REFERENCE,
            precision=self.comparison.precision,
            synthetic_inputs=False,
            checks=len(self.comparison.answers),
            outputs=outputs,
        )
        self._note(_finding(name, check) for name, check in outputs.items() if check.verdict != "pass")
        placed = session.nodes is not None or self._forbids_cpu or session.chain[0]["name"] == CPU_PROVIDER
        if verdict == "fail":
            self.result.outcome = "differs"
        else:
            self.result.outcome = "match" if verdict == "pass" and placed else "inconclusive"

    def crashed(self, findings: Iterable[Finding]) -> None:
        self._note(findings)
        self.result.outcome = "crashed"

    def _by_count(self) -> Division | None:
        """A test has a few nodes of like size, and is judged on them only when a share is given."""
        nodes = self._session.nodes
        if not (nodes and any(nodes.values()) and self._chosen.config.cpu_nodes.endswith("%")):
            return None
        names = self._session.chain[0]["name"], CPU_PROVIDER
        own, cpu = (Share.exactly(nodes.get(name, 0) / sum(nodes.values())) for name in names)
        return Division(provider=own, cpu=cpu, partitions=1)

    @property
    def _forbids_cpu(self) -> bool:
        return self._chosen.config.cpu_nodes == "forbid"

    def _note(self, findings: Iterable[Finding]) -> None:
        """What holds for the provider whatever the model is said once, for the run."""
        self.result._note(finding for finding in findings if finding not in self._chosen.findings)


def _finding(name: str, check: OutputCheck) -> Finding:
    if check.verdict == "fail":
        return Finding(code="output_differs", message=f'the output "{name}" is wrong: {check.reason}')
    message = f'"{name}" could not be checked: {check.reason}'
    return Finding(code="verify_inconclusive", severity="warning", message=message)
