import html
import re

import pytest

from orchestra._report import formats
from orchestra._report.content.outline import outline
from orchestra._report.document import Notes, Remarks, Table
from orchestra._result.outputs import OutputCheck, VerifyResult
from orchestra._result.run import CaseResult, Result
from orchestra._result.session import PacingResult, SessionResult, TensorResult
from orchestra._store.journal import read_run
from orchestra.plugin import Finding
from support import ROOT

HUMAN = pytest.mark.parametrize("name", ["terminal", "markdown", "html"])
CACHES = [f"past.{layer}.{part}" for layer in range(30) for part in ("key", "value")]


def report(result, name):
    return html.unescape(formats.render(result, name).decode()).replace("\\", "")


def case_with(findings, **session):
    tensors = {name: TensorResult(shape=[1]) for name in [*CACHES, "mask"]}
    return CaseResult(findings=findings, sessions={"s": SessionResult(tensors=tensors, **session)})


def said(document):
    for block in [*document.head, *(block for section in document.sections for block in section.blocks)]:
        if isinstance(block, Table):
            yield from map(tuple, block.rows)
        elif isinstance(block, Notes):
            yield from block.lines
        elif isinstance(block, Remarks):
            yield from block.items


@pytest.mark.parametrize("run", ["compare", "killed-soak", "matrix"])
def test_the_screen_says_nothing_that_the_page_lacks(run):
    result = read_run(ROOT / "tests/compatibility/stored/format-1" / run / "result.json")
    assert set() < set(said(outline(result, brief=True))) < set(said(outline(result)))


@HUMAN
def test_a_note_on_sixty_tensors_is_shown_once_and_hides_no_other(name):
    lines = {**dict.fromkeys(CACHES, "all 0"), "mask": "all 1"}
    findings = [
        Finding(
            code="assumed_input", severity="info", key=f"sessions.s.inputs.{key}", message=f"{key}: {text}"
        )
        for key, text in lines.items()
    ]
    text = report(Result(cases=[case_with(findings)]), name)
    assert text.count("all 0") == 1
    assert "59 more like this" in text
    assert "mask: all 1" in text


@HUMAN
def test_sixty_wrong_outputs_are_one_error(name):
    reasons = {key: f"is off by {number / 7:.3g}" for number, key in enumerate(CACHES)}
    findings = [Finding(code="c", message=f'the output "{key}" {text}') for key, text in reasons.items()]
    checks = {key: OutputCheck(verdict="fail", reason=text) for key, text in reasons.items()}
    result = Result(verdict="fail", cases=[case_with(findings, verify=VerifyResult(outputs=checks))])
    text = report(result, name)
    assert text.count("the output") == 1
    assert text.count("is off by") <= 2  # A page gives it again under its table of outputs.
    assert "59 more like this" in text
    assert report(result, "junit").count("error: the output") == 60


@HUMAN
def test_a_few_wrong_outputs_are_each_named(name):
    findings = [Finding(code="c", message=f'the output "{key}" is wrong') for key in CACHES[:3]]
    assert report(Result(cases=[case_with(findings)]), name).count("is wrong") == 3


@HUMAN
def test_a_finding_of_each_case_is_shown_once(name):
    def findings(number):
        return [
            Finding(code="same", severity="warning", message="the clock is coarse"),
            Finding(code="busy", severity="warning", message=f"other work took 1.{number} cores"),
        ]

    cases = [CaseResult(id=f"threads={n}", settings={"threads": n}, findings=findings(n)) for n in (1, 2, 3)]
    text = report(Result(cases=cases), name)
    assert re.findall(r"the clock is coarse[^\n<]*", text) == ["the clock is coarse (all 3 cases)"]
    assert text.count("other work took") == 1
    assert "2 more like this (threads=2; threads=3)" in text


@HUMAN
def test_tests_that_fail_for_one_reason_are_all_named_under_it(name):
    findings = [Finding(code="c", message="no kernel")]
    cases = [
        CaseResult(id=f"t{n}", verdict="fail", outcome="unsupported", findings=findings) for n in range(9)
    ]
    text = report(Result(verdict="fail", cases=cases), name)
    assert text.count("no kernel") == 1
    assert "9 cases: no kernel" in text
    assert ", ".join(case.id for case in cases) in text


@HUMAN
def test_a_stand_in_is_announced_once_with_the_reason(name):
    found = Finding(code="stand_in", severity="warning", message="the NPU is absent", hint="no driver")
    text = report(Result(cases=[case_with([found], stand_in=True)]), name)
    assert text.count("is absent") == text.count("no driver") == 1


def test_junit_names_a_test_for_the_whole_of_its_subject():
    pacing = PacingResult(rate_per_s=5, arrivals="poisson", highest_rate_per_s=5)
    result = Result(cases=[CaseResult(sessions={"a: b": SessionResult(pacing=pacing)})])
    assert ' name="a: b"' in report(result, "junit")
