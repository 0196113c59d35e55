import pytest

from orchestra._judge.conclusion import conclude
from orchestra._result.run import CaseResult
from orchestra._result.session import PacingResult, SessionResult


def session(p50_us, p99_us, rate, lanes=1, **fields):
    usual = dict.fromkeys(("mean", "p50", "p90", "p95"), p50_us * 1e-6)
    fields = {"worker": 0, "isolation": "threads", **fields}
    return SessionResult(
        requests=100_000,
        latency_s={**usual, "p99": p99_us * 1e-6},
        throughput_per_s=rate,
        concurrency=lanes,
        loop_cost_s=0.5e-6,
        **fields,
    )


def warnings(**sessions):
    case = CaseResult(sessions=sessions)
    conclude(case)
    assert case.verdict == "pass"
    return {finding.key: finding for finding in case.findings if finding.code == "gil_waits"}


def test_two_lanes_on_a_tiny_model_are_told_that_the_tail_is_the_gils():
    finding = warnings(s=session(1.4, 14, 450_000, lanes=2))["sessions.s"]
    assert finding.message.startswith("p99 is 14")
    assert "10 times the median" in finding.message
    assert '2 sessions of one lane each with run.isolation = "process"' in finding.hint


def test_isolation_is_not_advised_when_it_is_already_set():
    hint = warnings(s=session(1.4, 14, 450_000, lanes=2, isolation="process"))["sessions.s"].hint
    assert "concurrency = 1" in hint
    assert "isolation" not in hint


def test_a_busy_neighbour_is_moved_out_and_one_lane_is_not_blamed():
    found = warnings(a=session(1.4, 20, 300_000), b=session(1.4, 20, 300_000))
    assert list(found) == ["sessions.a", "sessions.b"]
    assert 'run.isolation = "process"' in found["sessions.a"].hint
    assert "concurrency" not in found["sessions.a"].hint


def test_many_lanes_queue_for_long_enough_to_show_on_a_slower_model():
    assert warnings(s=session(80, 400, 300_000, lanes=32))


def test_a_paced_session_is_judged_by_its_service_time():
    def paced(service_p99_us):
        pacing = PacingResult(
            rate_per_s=2000, arrivals="poisson", service_s=session(3, service_p99_us, 0).latency_s
        )
        return warnings(s=session(5, 900, 2000, lanes=2, pacing=pacing))

    assert "p99 of the service time" in paced(40)["sessions.s"].message
    assert not paced(5)


@pytest.mark.parametrize(
    "sessions",
    [
        pytest.param([session(1.4, 50, 600_000)], id="one lane"),
        pytest.param([session(1.4, 2.0, 450_000, lanes=2)], id="no tail"),
        pytest.param([session(72, 4000, 26_000, lanes=2)], id="a busy host"),
        pytest.param([session(72, 9000, 26_000, lanes=8)], id="more lanes than cores"),
        pytest.param([session(900, 9000, 2_000, lanes=2)], id="a slow model"),
        pytest.param([session(1.4, 50, 600_000), session(1000, 3000, 1000)], id="a slow neighbour"),
        pytest.param([session(1.4, 50, 600_000), session(1.4, 50, 600_000, worker=1)], id="a process each"),
        pytest.param([session(1.4, 50, 450_000, lanes=2, too_few_samples=["p99"])], id="few samples"),
    ],
)
def test_a_tail_that_the_gil_cannot_explain_is_left_to_the_model(sessions):
    assert not warnings(**{f"s{index}": each for index, each in enumerate(sessions)})
