"""Every kind of finding, and what it does to the verdict.

A new code is a row in the file of its subject. `python docs/generate.py` lists the rows in the manual.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from orchestra._base.catalogue import (
    accuracy,
    adapting,
    causes,
    checks,
    config,
    inputs,
    kit,
    lab,
    measuring,
    models,
    providers,
    runs,
    suites,
)
from orchestra._base.catalogue.row import Row
from orchestra._base.verdicts import Verdict, worst
from orchestra.plugin import Effect, Finding, FindingKind

SUBJECTS: dict[str, tuple[Row, ...]] = {
    subject.TITLE: subject.ROWS
    for subject in (
        config,
        models,
        inputs,
        providers,
        checks,
        accuracy,
        causes,
        adapting,
        suites,
        measuring,
        runs,
        lab,
        kit,
    )
}
_BY_CODE = {row.code: row for rows in SUBJECTS.values() for row in rows}
_UNLISTED = Row("", "none", "")


def row_of(finding: Finding) -> Row:
    """Give a blank row for a code that is not ours, such as a plugin's."""
    return _BY_CODE.get(finding.code, _UNLISTED)


def effect_of(finding: Finding) -> Effect:
    return finding.effect or _by_severity(finding, row_of(finding))


def verdict_of(findings: Iterable[Finding]) -> Verdict:
    effects = map(effect_of, findings)
    return worst(effect for effect in effects if effect != "none")


def with_effects(findings: Iterable[Finding], ending: Verdict = "pass") -> tuple[Finding, ...]:
    """Fill in each finding's effect. The errors that `ending` refused or crashed with take that as theirs."""
    filled = []
    for finding in findings:
        effect = effect_of(finding)
        if finding.severity == "error" and (ending == "refused" or ending == "crashed"):
            effect = ending
        filled.append(replace(finding, effect=effect))
    return tuple(filled)


def as_declared(findings: Iterable[Finding], kinds: Iterable[FindingKind]) -> list[Finding]:
    """Fill in the effects of a plugin's findings. One that it has not declared goes by its severity."""
    declared = {kind.code: kind for kind in kinds}
    return [replace(each, effect=_by_severity(each, declared.get(each.code, _UNLISTED))) for each in findings]


def _by_severity(finding: Finding, kind: FindingKind) -> Effect:
    if finding.severity == "info":
        return "none"
    if finding.severity == "warning":
        return kind.as_warning or kind.effect
    return kind.effect if kind.effect in ("refused", "crashed") else "fail"
