from support import RELU

SESSIONS = {"a": (RELU, {}), "b": (RELU, {"concurrency": 2})}


def test_sessions_share_a_worker_by_default(run_together):
    sessions = run_together(SESSIONS).expect(0).case["sessions"].values()
    assert [(session["worker"], session["isolation"]) for session in sessions] == [(0, "threads")] * 2


def test_isolated_sessions_are_measured_and_checked_in_a_worker_each(run_together):
    case = run_together(SESSIONS, run={"requests": 20, "isolation": "process"}).expect(0).case
    assert sorted(session["worker"] for session in case["sessions"].values()) == [0, 1]
    for session in case["sessions"].values():
        assert (session["isolation"], session["requests"]) == ("process", 20)
        assert session["verify"]["verdict"] == "pass"


def test_an_isolated_session_can_be_the_reference_of_another(run_together):
    sessions = {"a": (RELU, {}), "b": (RELU, {"verify": {"against": "a"}})}
    case = run_together(sessions, run={"requests": 20, "isolation": "process"}).expect(0).case
    assert case["sessions"]["b"]["verify"]["verdict"] == "pass"
    assert "a" in case["sessions"]["b"]["verify"]["reference"].replace('"', " ").split()
