from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra._report.formats import junit
from orchestra._result.outputs import VerifyResult
from orchestra._result.run import CaseResult, Result
from orchestra._result.session import SessionResult, ThresholdResult
from orchestra._result.verdicts import EXIT_CODES
from orchestra.plugin import Finding


def parsed(result):
    return ElementTree.fromstring(junit.render(result).encode())


def run_of(verdict="pass", findings=(), **session):
    sessions = {"s": SessionResult(provider="cpu", load_s=0.1, **session)}
    return Result(
        verdict=verdict, cases=[CaseResult(verdict=verdict, findings=[*findings], sessions=sessions)]
    )


def failed(root):
    return [
        test.get("name") for test in root.iter("testcase") if {"failure", "error"} & {c.tag for c in test}
    ]


@pytest.mark.parametrize("verdict", EXIT_CODES)
def test_the_report_fails_exactly_when_the_command_does(verdict):
    for result in (run_of(verdict), Result(verdict=verdict)):
        assert bool(failed(parsed(result))) == (verdict != "pass")


def test_only_the_missed_threshold_fails():
    thresholds = [
        ThresholdResult(require="p50 < 1s", verdict="pass", value=0.1, message="held"),
        ThresholdResult(require="p99 < 1ms", verdict="fail", value=0.1, message="missed"),
    ]
    assert failed(parsed(run_of("fail", thresholds=thresholds))) == ["p99 < 1ms"]


def test_an_undecided_default_check_is_skipped():
    root = parsed(run_of(verify=VerifyResult(verdict="inconclusive", reason="random")))
    assert not failed(root)
    assert "random" in root.find(".//testcase[@name='outputs']/skipped").get("message")


def test_a_stand_in_is_announced():
    root = parsed(run_of(stand_in=True, requested={"provider": "openvino", "device": "NPU"}))
    assert root.find(".//testcase").get("name") == "runs on cpu (stand-in)"
    assert "openvino NPU is absent" in root.find(".//property[@name='s.stand_in']").get("value")


@given(st.text(st.characters(exclude_categories=()) | st.sampled_from('<>&"\0\x1b\ud800\uffff')))
def test_any_text_gives_well_formed_xml(text):
    result = run_of("fail", [Finding(code="x", key="sessions.s", message=text, hint=text)])
    result.source = result.cases[0].id = text
    assert failed(parsed(result)) == ["runs on cpu"]
