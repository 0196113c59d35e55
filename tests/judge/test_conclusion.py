import pytest

from orchestra._judge.conclusion import conclude
from orchestra._protocol.windows import SessionTick
from orchestra._result.run import CaseResult
from orchestra._result.session import PacingResult, SessionResult
from orchestra._stats.tally import Tally


def concluded(**fields):
    case = CaseResult(sessions={"s": SessionResult(requests=1000, **fields)})
    conclude(case)
    return case


@pytest.mark.parametrize(
    ("require", "verdict"),
    [
        ("errors == 0", "fail"),
        ("errors < 1", "fail"),
        ("error_rate <= 0%", "fail"),
        ("errors <= 1", "pass"),
        ("error_rate < 1%", "pass"),
    ],
)
def test_a_ceiling_of_none_allows_no_failure_outside_the_timed_window(require, verdict):
    assert concluded(require=[require], failures={"in the warm-up": {"planted": 1}}).verdict == verdict


@pytest.mark.parametrize(("lanes", "verdict"), [(1, "inconclusive"), (2, "pass")])
def test_a_rate_that_the_lanes_cannot_keep_up_does_not_pass(lanes, verdict):
    pacing = PacingResult(rate_per_s=110, arrivals="poisson", service_s={"mean": 0.01})
    assert concluded(pacing=pacing, concurrency=lanes).verdict == verdict


@pytest.mark.parametrize(
    ("served", "queued_s", "codes"), [(70, 0.5, ["overloaded"]), (70, 0.0, []), (95, 0.5, [])]
)
def test_a_rate_that_is_lost_between_requests_does_not_pass(served, queued_s, codes):
    times = {"service_s": {"mean": 0.001}, "queue_s": {"p50": queued_s}}
    pacing = PacingResult(rate_per_s=100, arrivals="poisson", offered_per_s=served, **times)
    assert [finding.code for finding in concluded(pacing=pacing).findings] == codes


def test_errors_that_never_repeat_are_counted_in_bounded_room():
    tally = Tally()
    for address in range(1000):
        tally.add(SessionTick(latencies={}, errors={f"bad block at {address}": 2}, elapsed_s=1))
    assert (len(tally.errors), tally.errors.total()) == (21, 2000)
