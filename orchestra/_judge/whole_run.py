"""What follows for a run from its judged cases."""

from __future__ import annotations

from dataclasses import replace

from orchestra._judge import comparison as ratios
from orchestra._result.comparison import Comparison
from orchestra._result.run import CaseResult, Result
from orchestra._result.verdicts import worst


def conclude_run(result: Result) -> None:
    """Judge `result` in place. Its cases are replaced, and never changed."""
    if result.comparison:
        _conclude_comparison(result, result.comparison)
    if any(case.outcome for case in result.cases):  # Tests finish in no fixed order.
        result.cases.sort(key=lambda case: case.id)
    result.verdict = worst([result.verdict, *(case.verdict for case in result.cases)])


def _conclude_comparison(result: Result, comparison: Comparison) -> None:
    sources = {"A": comparison.a, "B": comparison.b}
    result.cases = [_labelled(case, sources[case.id]) for case in result.cases]
    if any(case.verdict == "refused" for case in result.cases):
        result.cases, result.comparison = [replace(case, sessions={}) for case in result.cases], None
    elif len(result.cases) == len(sources):
        ratios.judge(comparison, *result.cases)
        verdict = worst(pair.verdict for pair in comparison.sessions)
        result._note(ratios.differences(comparison, *result.cases), verdict)


def _labelled(case: CaseResult, source: str) -> CaseResult:
    """Make each of a side's findings name that side."""
    findings = [replace(each, message=f"{case.id} ({source}): {each.message}") for each in case.findings]
    return replace(case, findings=findings)
