import pytest

from orchestra._judge.limits import judge, samples_wanted
from orchestra._judge.thresholds import parse_threshold
from orchestra._result.session import SessionResult, ShapeResult
from orchestra._stats.histogram import Histogram


def figures(latencies):
    histogram = Histogram()
    histogram.add(latencies)
    return {"requests": len(latencies), "latency_s": histogram.summary(), "histogram": histogram.to_json()}


def judged(text, **shapes):
    by_shape = [ShapeResult(label=label, tensors={}, **figures(each)) for label, each in shapes.items()]
    session = SessionResult(
        by_shape=by_shape, load_s=0.1, **figures([s for each in shapes.values() for s in each])
    )
    return judge(parse_threshold(text), session, 0)


@pytest.mark.parametrize(("text", "count"), [("max < 1s", 0), ("errors == 0", 0), ("p50 < 1s", 9)])
def test_a_shape_with_too_few_requests_leaves_a_threshold_undecided(text, count):
    found = judged(text, common=[0.1] * 100, rare=[0.1] * count)
    assert (found.verdict, "1 of 2 shapes" in found.message, "rare" in found.message) == (
        "inconclusive",
        True,
        True,
    )
    assert judged(text, common=[0.1] * 100, rare=[0.1] * (count + 1)).verdict == "pass"


def test_what_no_further_request_could_change_is_decided():
    assert judged("max < 1s", slow=[2.0], unsent=[]).verdict == "fail"
    assert judged("load < 1s", slow=[2.0], unsent=[]).verdict == "pass"


@pytest.mark.parametrize("text", ["p50 < 1s", "mean < 1s"])
def test_a_shape_that_would_miss_by_itself_is_named(text):
    found = judged(text, short=[0.1] * 20, medium=[0.2] * 20, long=[2.0] * 20)
    assert (found.verdict, found.missed_by_shapes) == ("pass", ["long"])
    assert "missed by long (2 s)" in found.message


def test_a_run_of_automatic_length_waits_for_every_shape():
    assert samples_wanted([parse_threshold("p50 < 1s")], 100) >= 1000


def test_shapes_that_got_no_request_do_not_pass(project):
    outcome = project.run(run={"requests": 3}, dims={"N": list(range(1, 11))}, require=["max < 1s"]).expect(4)
    assert "7 of 10 shapes" in outcome.session["thresholds"][0]["message"]
