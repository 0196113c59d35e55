import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra._judge.accuracy import judge_threshold
from orchestra._judge.thresholds import parse_threshold
from orchestra._result.accuracy import AccuracyResult
from orchestra._stats import paired


def hits(both, lost, won, neither):
    sums = {}
    for count, (original, value) in zip(
        (both, lost, won, neither), ((1, 1), (1, 0), (0, 1), (0, 0)), strict=True
    ):
        for _ in range(count):
            paired.add_sample(sums, {"original": original, "value": value})
    return sums


def judged(text, sums, metric="top1", **facts):
    metrics = {metric: paired.summarise(metric, sums)}
    return judge_threshold(
        parse_threshold(text), AccuracyResult(samples=int(sums["count"]), metrics=metrics, **facts)
    )


@given(st.tuples(*[st.integers(0, 30)] * 4).filter(any))
def test_an_interval_holds_its_figure_and_is_never_a_point(counts):
    found = paired.summarise("top1", hits(*counts))
    for name, least in (("value", 0), ("original", 0), ("drop", -1)):
        low, high = getattr(found, f"{name}_interval")
        assert least <= low <= getattr(found, name) + 1e-12 <= high + 2e-12 <= 1 + 2e-12
        assert low < high


@pytest.mark.parametrize(("count", "lost", "won"), [(50, 0.02, 0.0), (200, 0.05, 0.03), (500, 0.01, 0.01)])
def test_the_interval_of_a_drop_covers_the_truth(count, lost, won):
    draws = np.random.default_rng(0).multinomial(count, [lost, won, 1 - lost - won], 600)
    covered = 0
    for down, up, _ in draws:
        sums = {"count": count, "original": down, "value": up}
        low, high = paired.drop("top1", sums, "original", "value").interval
        covered += low <= lost - won <= high
    assert 0.93 <= covered / len(draws) <= 0.995


def test_the_interval_of_a_perplexitys_rise_covers_the_truth():
    random, covered = np.random.default_rng(0), 0
    for _ in range(200):
        sums = {}
        for tokens in random.integers(5, 100, 30):
            nats = tokens * random.normal(3, 0.5)
            paired.add_sample(
                sums, {"original": nats, "value": nats + tokens * random.normal(0.02, 0.01)}, tokens
            )
        low, high = paired.summarise("perplexity", sums).drop_interval
        assert high - low < 0.02  # Unpaired, it would be over 0.3.
        covered += low <= math.expm1(0.02) <= high
    assert 180 <= covered <= 198


@pytest.mark.parametrize(
    ("limit", "counts", "verdict"),
    [
        ("accuracy.drop < 1%", (300, 0, 0, 100), "pass"),
        ("accuracy.drop < 1%", (80, 0, 0, 20), "inconclusive"),
        ("accuracy.drop < 1%", (390, 14, 4, 92), "inconclusive"),
        ("accuracy.drop < 1%", (60, 20, 0, 20), "fail"),
        ("accuracy.top1 > 70%", (80, 0, 0, 20), "pass"),
        ("accuracy.top1 > 75%", (80, 0, 0, 20), "inconclusive"),
        ("accuracy.top1 >= 90%", (80, 0, 0, 20), "fail"),
        ("accuracy.wer < 5%", (80, 0, 0, 20), "inconclusive"),
    ],
)
def test_a_limit_is_decided_only_by_the_whole_interval(limit, counts, verdict):
    assert judged(limit, hits(*counts)).verdict == verdict


def test_an_open_limit_names_the_samples_that_would_settle_it():
    assert "about 381 samples, not 100" in judged("accuracy.drop < 1%", hits(100, 0, 0, 0)).message
    assert judged("accuracy.drop < 1%", hits(381, 0, 0, 0)).verdict == "pass"
    assert judged("accuracy.drop < 1%", hits(380, 0, 0, 0)).verdict == "inconclusive"
    assert (
        judged("accuracy.drop < 1%", hits(381, 0, 0, 0), uninformative="all alike").verdict == "inconclusive"
    )


def test_a_few_equal_transcripts_do_not_prove_a_small_drop():
    sums = {}
    for _ in range(10):
        paired.add_sample(sums, {"original": 1, "value": 1}, 9)
    assert judged("accuracy.drop < 1%", sums, "wer").verdict == "inconclusive"
