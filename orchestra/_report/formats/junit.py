"""A result as JUnit XML. It holds a failure or an error whenever the command's exit status is not 0."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from xml.etree import ElementTree

from orchestra._base.findings import describe, errors
from orchestra._report.content import conformance, judgements, labels, phrases, samples, shipping, studies
from orchestra._report.document import Mark
from orchestra._result.run import CaseResult, Result
from orchestra._result.session import SessionResult
from orchestra.plugin import Finding

_NOT_XML = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_FAILED = ("failure", "error")
_TAGS = {"pass": "", "warn": "", "fail": "failure", "skipped": "skipped", "inconclusive": "failure"}
"""Any other verdict is an error."""


@dataclass(frozen=True, kw_only=True)
class _Test:
    group: str
    name: str
    verdict: Mark
    kind: str = ""
    message: str = ""
    details: str = ""
    time_s: float = 0.0

    @property
    def tag(self) -> str:
        return _TAGS.get(self.verdict, "error")


@dataclass(frozen=True)
class _Suite:
    name: str
    tests: list[_Test]
    properties: dict[str, str] = field(default_factory=dict)


def render(result: Result) -> str:
    title = result.source or "orchestra"
    if conformance.is_suite(result):
        tests = [_test_case(case) for case in result.cases]
        suites = [_Suite(title, tests, _properties(result.cases[0]))]
    else:
        suites = [_Suite(case.id or title, _checks(case), _properties(case)) for case in result.cases]
    if compared := judgements.of_comparison(result):
        suites.append(_Suite("comparison", [_judged("comparison", each, each.verdict) for each in compared]))
    whole = _overall("run", result.verdict, result.findings, [t for each in suites for t in each.tests])
    whole = replace(whole, details="\n".join([whole.details, *studies.conclusions(result)]).strip())
    if whole.tag or whole.details or not suites:
        suites.append(_Suite("orchestra", [whole]))
    root = _element(None, "testsuites", name=title, **_totals([t for each in suites for t in each.tests]))
    for each in suites:
        _add_suite(root, each, result.started)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _test_case(case: CaseResult) -> _Test:
    sessions = case.sessions.values()
    message = "" if case.outcome == "match" else f"{case.outcome}: {conformance.reason(case)}"
    verdict: Mark = "error" if case.outcome == "error" else case.verdict
    if case.verdict == "pass" and case.outcome != "match":
        verdict = "skipped"
    return _Test(
        group=conformance.operator(case),
        name=case.id,
        verdict=verdict,
        kind=case.outcome or "",
        message=f"known failure, {message}" if case.known else message,
        details="\n".join(filter(None, [*map(_stand_in, sessions), _described(case.findings)])),
        time_s=sum(session.load_s or 0.0 for session in sessions),
    )


def _checks(case: CaseResult) -> list[_Test]:
    tests = [test for name, session in case.sessions.items() for test in _session(case, name, session)]
    judged = judgements.of_case(case)
    tests += [
        _judged(case.id or "case", each, _as_counted(each.verdict, case))
        for each in judged
        if each.kind != "threshold"  # These are among their session's tests.
    ]
    leaks = [f"{each.subject}_leak" for each in judged if each.kind == "diagnosis"]
    keys = [f"sessions.{name}" for name in case.sessions]
    rest = [f for f in case.findings if f.code not in leaks and not any(_is_under(f, key) for key in keys)]
    return [*tests, _overall(case.id or "case", case.verdict, rest, tests)]


def _judged(group: str, judged: judgements.JudgedCheck, verdict: Mark) -> _Test:
    return _Test(group=group, name=judged.subject, verdict=verdict, message=judged.text)


def _session(case: CaseResult, name: str, session: SessionResult) -> Iterator[_Test]:
    group, verify = f"{case.id}.{name}" if case.id else name, session.verify
    own = [finding for finding in case.findings if _is_under(finding, f"sessions.{name}")]
    others = [finding for finding in own if finding.code not in ("output_differs", "verify_inconclusive")]
    verdict: Mark = "pass"
    message = ""
    if failures := errors(others):
        verdict = case.verdict if case.verdict in ("crashed", "refused") else "fail"
        message = failures[0].message
    elif session.load_s is None:
        verdict, message = "skipped", "the session was not loaded"
    elif case.verdict in ("crashed", "interrupted"):
        verdict, message = "skipped", f"the case ended early: {case.verdict}"
    notes = [*phrases.session_notes(session), *phrases.coverage_notes(session), *phrases.load_notes(session)]
    notes += samples.in_sentences(session)
    if session.profile:
        notes += shipping.profile_sentences(name, session.profile)
    yield _Test(
        group=group,
        name=f"runs on {phrases.ran_on(session)}",
        verdict=verdict,
        message=message,
        details="\n".join(filter(None, [_stand_in(session), *notes, _described(others)])),
        time_s=session.duration_s,
    )
    yield _Test(
        group=group,
        name="outputs",
        verdict=_as_counted(verify.verdict, case),
        kind=verify.verdict,
        message=": ".join(filter(None, [phrases.outputs(verify), verify.reason])),
        details=_described(finding for finding in own if finding not in others),
    )
    for judged in session.thresholds:
        yield _Test(group=group, name=judged.require, verdict=judged.verdict, message=judged.message)


def _as_counted(verdict: Mark, case: CaseResult) -> Mark:
    """A default check that cannot be decided leaves the exit status alone, and so the report."""
    return "skipped" if verdict == "inconclusive" and case.verdict != "inconclusive" else verdict


def _overall(group: str, verdict: Mark, findings: list[Finding], tests: list[_Test]) -> _Test:
    """Fails for whatever no other test accounts for."""
    failures = errors(findings)
    accounted = not failures and verdict != "interrupted" and any(test.tag in _FAILED for test in tests)
    return _Test(
        group=group,
        name="completes",
        verdict="pass" if accounted else verdict,
        message=failures[0].message if failures else "" if accounted or verdict == "pass" else verdict,
        details=_described(findings),
    )


def _is_under(finding: Finding, key: str) -> bool:
    return finding.key == key or finding.key.startswith(f"{key}.")


def _described(findings: Iterable[Finding]) -> str:
    return "\n".join(f"{finding.severity}: {describe(finding)}" for finding in findings)


def _stand_in(session: SessionResult) -> str:
    return f"stand-in: {labels.stand_in(session)}" if session.stand_in else ""


def _properties(case: CaseResult) -> dict[str, str]:
    return {
        f"{name}.{key}": value
        for name, session in case.sessions.items()
        for key, value in {
            "ran_on": phrases.ran_on(session),
            "runtime_version": session.runtime_version,
            "stand_in": _stand_in(session),
        }.items()
        if value
    }


def _totals(tests: list[_Test]) -> dict[str, str]:
    tags = [test.tag for test in tests]
    return {
        "tests": str(len(tests)),
        "failures": str(tags.count("failure")),
        "errors": str(tags.count("error")),
        "time": f"{sum(test.time_s for test in tests):.3f}",
    }


def _add_suite(root: ElementTree.Element, each: _Suite, started: str) -> None:
    skipped = str(sum(test.tag == "skipped" for test in each.tests))
    stamp = {"timestamp": started} if started else {}
    parent = _element(root, "testsuite", name=each.name, **_totals(each.tests), skipped=skipped, **stamp)
    if each.properties:
        properties = _element(parent, "properties")
        for name, value in each.properties.items():
            _element(properties, "property", name=name, value=value)
    for test in each.tests:
        element = _element(
            parent, "testcase", classname=test.group, name=test.name, time=f"{test.time_s:.3f}"
        )
        # Some readers show only an element's text, so the message is repeated there.
        said = test.details if test.message in test.details else f"{test.message}\n{test.details}".strip()
        if test.tag:
            kind = {"type": test.kind or test.verdict} if test.tag in _FAILED else {}
            _element(element, test.tag, message=test.message, **kind).text = _safe(said)
        elif said:
            _element(element, "system-out").text = _safe(said)


def _element(parent: ElementTree.Element | None, tag: str, /, **attributes: str) -> ElementTree.Element:
    element = ElementTree.Element(tag, {key: _safe(value) for key, value in attributes.items()})
    if parent is not None:
        parent.append(element)
    return element


def _safe(text: str) -> str:
    """XML has no way to write most control characters, so they are spelt out."""
    return _NOT_XML.sub(lambda match: ascii(match[0])[1:-1], text)
