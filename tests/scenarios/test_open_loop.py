import pytest

from support import SQUARE


def test_a_rate_sends_that_many_and_splits_the_latency(project):
    session = project.run(run={"duration": 1}, rate=200, concurrency=2, max_wait="1m").expect(0).session
    pacing = session["pacing"]
    assert (session["requests"], session["dropped"]) == (200, 0)
    assert session["latency_s"]["mean"] == pytest.approx(
        pacing["queue_s"]["mean"] + pacing["service_s"]["mean"]
    )
    assert pacing["lag_s"]["min"] >= 0


@pytest.mark.slow
def test_requests_can_be_far_apart_without_looking_like_a_hang(project):
    run = {"requests": 2, "request_timeout": 1}
    session = project.run(run=run, rate="30/min", arrivals="constant").expect(0).session
    assert session["requests"] == 2
    assert session["duration_s"] >= 2


@pytest.mark.slow
def test_an_overload_drops_arrivals_and_fails_unless_allowed(project):
    keys = {"run": {"duration": 0.3}, "dims": {"N": 100_000}, "rate": 100_000, "max_wait": "10ms"}
    outcome = project.run(**keys).expect(1)
    assert outcome.session["requests"] + outcome.session["dropped"] == 30_000
    assert "arrivals were dropped" in outcome.said("dropped")
    project.run(**keys, require=["drop_rate <= 100%"]).expect(0)


def test_auto_stops_by_its_cap_and_says_if_the_median_had_not_settled(project):
    assert "max_duration" in project.run(run={"max_duration": 0.5}).expect(0).said("unstable")


def test_a_search_that_nothing_meets_fails(project):
    outcome = project.run(run={"requests": 20}, rate="search", require=["p50 < 1ns"]).expect(1)
    assert "no rate met" in outcome.said("no_rate")


@pytest.mark.slow
def test_a_floor_on_throughput_does_not_steer_the_search_downwards(project, faulty):
    keys = {"rate": "search", "require": ["p50 < 1s", "throughput > 1000/s"], **faulty(delay_us=2000)}
    outcome = project.run(SQUARE, run={"requests": 20}, **keys).expect(1)
    assert outcome.session["pacing"]["highest_rate_per_s"]
    assert [threshold["verdict"] for threshold in outcome.session["thresholds"]] == ["pass", "fail"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"rate": 0}, "must be above 0"),
        ({"arrivals": "constant"}, "no effect without rate"),
        ({"rate": "search"}, "needs a limit on latency"),
        ({"require": ["drift < 5%"]}, "only in a soak"),
    ],
)
def test_a_load_that_means_nothing_is_refused(project, keys, message):
    assert message in project.run(**keys).expect(2).stderr


@pytest.mark.slow
def test_a_stall_shows_in_every_request_that_it_delays(project, faulty):
    keys = faulty(stall_after=300, stall_ms=1000)
    session = (
        project.run(SQUARE, run={"duration": 3, "warmup": 0}, rate=1000, max_wait="1m", **keys)
        .expect(0)
        .session
    )
    assert session["latency_s"]["p99"] > 0.9
    assert session["pacing"]["service_s"]["p99"] < 0.9


@pytest.mark.slow
def test_the_search_ends_on_a_confirmed_rate_below_the_capacity(project, faulty):
    keys = faulty(delay_us=5000)
    session = project.run(SQUARE, run={"duration": 1}, rate="search", require=["p50 < 100ms"], **keys).session
    pacing = session["pacing"]
    assert pacing["trials"][-1]["passed"]
    assert 0 < pacing["highest_rate_per_s"] == pacing["trials"][-1]["rate_per_s"] <= 200
    assert session["requests"] == pacing["trials"][-1]["requests"]
