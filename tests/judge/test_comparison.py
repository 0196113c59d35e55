import math
import random
from collections import Counter
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra._base.findings import RefusedError
from orchestra._judge import comparison
from orchestra._result.comparison import Comparison, SessionComparison
from orchestra._result.run import CaseResult
from orchestra._result.session import PacingResult, SessionResult, TensorResult

NOISES = {
    "normal": lambda rng: rng.gauss(0, 0.03),
    "outliers": lambda rng: rng.gauss(0, 0.3 if rng.random() < 0.1 else 0.02),
    "two speeds": lambda rng: rng.gauss(0, 0.01) + 0.4 * ((rng.random() < 0.1) - (rng.random() < 0.1)),
}


def side(**fields):
    return CaseResult(sessions={"s": SessionResult(latency_s={"p50": 1.0}, **fields)})


def compared(**fields):
    return Comparison(a="a", b="b", max_slowdown=0.05, sessions=[SessionComparison(a="s", b="s")], **fields)


def simulate(true_ratio, noise, tries=200, most_rounds=60):
    rng, verdicts, case = random.Random(0), Counter(), side()
    for _ in range(tries):
        record = compared()
        (pair,) = record.sessions
        while pair.verdict == "inconclusive" and len(pair.round_ratios) < most_rounds:
            pair.round_ratios.append(true_ratio * math.exp(NOISES[noise](rng)))
            comparison.judge(record, case, case)
        verdicts[pair.verdict] += 1 / tries
    return verdicts


def test_the_interval_holds_at_every_look_at_once():
    rng, misses = random.Random(1), 0
    for _ in range(400):
        values = [rng.gauss(0, 1) for _ in range(30)]
        misses += any(abs(fmean(values[:n])) > comparison.half_width(values[:n]) for n in range(4, 31))
    assert 0 < misses <= 20


def test_rounds_that_jump_between_two_speeds_cost_decisions_but_cause_no_false_failure():
    verdicts = simulate(1.0, "two speeds", tries=100)
    assert verdicts["fail"] <= 0.02 < verdicts["inconclusive"]


@pytest.mark.parametrize("noise", ["normal", "outliers"])
def test_equal_sides_hardly_ever_fail_and_mostly_pass(noise):
    verdicts = simulate(1.0, noise, tries=100)
    assert verdicts["fail"] <= 0.02
    assert verdicts["pass"] >= 0.5


@pytest.mark.parametrize("noise", NOISES)
def test_a_quarter_more_work_fails(noise):
    assert simulate(1.25, noise, tries=100)["fail"] >= 0.9


def test_a_slowdown_at_the_limit_is_seldom_decided():
    assert simulate(1.05, "normal", most_rounds=25)["inconclusive"] >= 0.95


@given(st.lists(st.floats(-1, 1), min_size=4, max_size=30))
def test_swapping_the_sides_keeps_the_width(logs):
    assert comparison.half_width(logs) == pytest.approx(comparison.half_width([-x for x in logs]))


def test_three_rounds_give_no_interval_however_alike():
    assert comparison.half_width([0.0] * 3) is None


def test_drift_and_a_stall_cancel_within_a_round():
    a_s = [1.0, 1.5, 2.0, 2.5, None]
    assert comparison.round_ratio(a_s, [1.1, 1.65, 50.0, 2.75, 1.0]) == pytest.approx(1.1)


def test_sessions_are_matched_by_name_and_the_rest_are_named():
    pairs, findings = comparison.match(["x", "y"], ["y", "z"])
    assert [(pair.a, pair.b) for pair in pairs] == [("y", "y")]
    assert [f.message.split(",")[0] for f in findings] == [
        'only A has a session named "x"',
        'only B has a session named "z"',
    ]
    with pytest.raises(RefusedError, match="no session name in common"):
        comparison.match(["x", "y"], ["z"])


def test_each_fact_that_differs_has_a_warning():
    a = side(versions={"onnxruntime": "1.0"}, tensors={"x": TensorResult(shape=[1], role="input")})
    b = side(
        versions={"onnxruntime": "2.0"},
        tensors={"x": TensorResult(shape=[8], role="input")},
        concurrency=2,
        pacing=PacingResult(rate_per_s=50, arrivals="poisson"),
    )
    hosts = [{"cpu": "old", "cores": 2, "system": "Linux"}, {"cpu": "new", "cores": 4, "system": "Linux"}]
    found = [*comparison.host_differences(*hosts), *comparison.differences(compared(stored=["A"]), a, b)]
    assert Counter(f.code for f in found) == {"host_differs": 2, "version_differs": 1, "workload_differs": 3}
    assert {f.severity for f in found} == {"warning"}
