import pytest

from orchestra._judge.ranking import interference
from orchestra._report.content.shipping import interference_sentences
from orchestra._result.run import CaseResult
from orchestra._result.session import SessionResult


@pytest.mark.slow
def test_each_session_is_compared_with_itself_alone(project):
    checked = {"verify": {"against": "a"}, "require": ["p50 < 10s"]}
    config = project.config(
        run={"duration": "0.3s", "interference": True},
        defaults={"model": project.model()},
        sessions={"a": {}, "b": checked},
    )
    outcome = project.orchestra("run", config, "--json").expect(0)
    together, *alone = outcome.result["cases"]
    assert [list(case["sessions"]) for case in alone] == [["a"], ["b"]]
    for (name, session), case in zip(together["sessions"].items(), alone, strict=True):
        ratio = session["latency_s"]["p50"] / case["sessions"][name]["latency_s"]["p50"]
        assert session["interference"]["slowdown"] == pytest.approx(ratio)
        assert session["interference"]["alone_case"] == case["id"]
    assert "p50 together" in outcome.stderr


@pytest.mark.slow
def test_a_session_that_ran_mostly_alone_makes_any_run_inconclusive(project):
    sessions = {"quick": {}, "paced": {"rate": 2, "arrivals": "constant"}}
    config = project.config(run={"requests": 7}, defaults={"model": project.model()}, sessions=sessions)
    assert "sessions.paced" in project.orchestra("run", config, "--json").expect(4).said("short_company")


def test_one_session_has_no_company(project):
    assert "two sessions" in project.run(run={"interference": True}).expect(2).said("conflict")


@pytest.mark.parametrize(
    ("p50", "sure", "claim"),
    [(1.03, True, "no slowdown"), (1.5, True, "1.50 times as long"), (1.5, False, "too briefly")],
)
def test_slowdown_is_claimed_only_beyond_the_noise(p50, sure, claim):
    alone, together = (
        SessionResult(latency_s={"p50": value}, confidence={"p50": [value, value]} if sure else {})
        for value in (1.0, p50)
    )
    together.interference = interference(together, alone, "s alone")
    assert claim in interference_sentences(CaseResult(sessions={"s": together}))[0]
