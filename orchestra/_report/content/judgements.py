"""Every check that was decided on figures, as data for the formats to word or to file."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from orchestra._report.content import comparison, phrases
from orchestra._report.document import Mark
from orchestra._result.run import CaseResult, Result


@dataclass(frozen=True)
class JudgedCheck:
    kind: Literal["search", "threshold", "diagnosis", "comparison"]
    subject: str
    """A session's name, or what a soak diagnosed, such as `memory`."""
    verdict: Mark
    evidence: str

    @property
    def text(self) -> str:
        return f"{self.subject}: {self.evidence}"


def of_case(case: CaseResult) -> list[JudgedCheck]:
    found = []
    for name, session in case.sessions.items():
        if session.pacing and (highest := session.pacing.highest_rate_per_s):
            evidence = f"the highest rate that holds is {phrases.rate(highest)}/s"
            found.append(JudgedCheck("search", name, "pass", evidence))
        found += [JudgedCheck("threshold", name, each.verdict, each.message) for each in session.thresholds]
    if case.soak:
        for name, diagnosis in case.soak.diagnoses.items():
            verdict = "warn" if (name, diagnosis.verdict) == ("drift", "fail") else diagnosis.verdict
            found.append(JudgedCheck("diagnosis", name, verdict, diagnosis.message))
    return found


def of_comparison(result: Result) -> list[JudgedCheck]:
    if not (compared := result.comparison):
        return []
    return [
        JudgedCheck("comparison", comparison.name(each), each.verdict, comparison.evidence(each, compared))
        for each in compared.sessions
    ]
