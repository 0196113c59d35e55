import itertools
import math
import random
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra._protocol.windows import Pace, Window
from orchestra._stats.arrivals import arrival_times
from orchestra._stats.confidence import interval, t_quantile


def times(rate, duration_s=None, requests=None, **pace):
    return list(
        arrival_times(
            Pace(rate_per_s=rate, **pace), Window(name="", duration_s=duration_s, requests=requests)
        )
    )


@given(st.integers(100, 2000), st.sampled_from(["poisson", "constant"]), st.text(max_size=3))
def test_arrivals_are_ordered_and_at_the_rate(rate, arrivals, seed):
    found = times(rate, 2.0, arrivals=arrivals, seed=seed)
    assert len(found) == 2 * rate
    assert found == sorted(found)
    assert 0 <= found[0] <= found[-1] < 2


@pytest.mark.parametrize("requests", [None, 50, 20_000])
def test_poisson_gaps_are_exponential(requests):
    found = times(1000, None if requests else 20.0, requests)
    gaps = [after - before for before, after in itertools.pairwise(found)]
    assert statistics.stdev(gaps) / statistics.fmean(gaps) == pytest.approx(1, abs=5 / math.sqrt(len(gaps)))


def test_a_slow_constant_beat_is_kept_across_windows():
    assert sum(len(times(0.25, 1.0, arrivals="constant", offset_s=float(s))) for s in range(40)) == 10


def test_a_backlog_arrives_before_the_window_begins():
    found = times(2, 1.0, arrivals="constant", offset_s=3.0, behind_s=1.0)
    assert found == [-1.0, -0.5, 0.0, 0.5]
    assert len(times(100, 1.0, offset_s=3.0, behind_s=1.0)) == 200


@pytest.mark.parametrize(("degrees", "expected"), [(3, 3.182), (4, 2.776), (9, 2.262), (30, 2.042)])
def test_t_quantiles_match_the_tables(degrees, expected):
    assert t_quantile(0.975, degrees) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("correlation", [0.0, 0.5])
def test_intervals_cover_the_truth_when_batches_are_correlated(correlation):
    rng, covered = random.Random(0), 0
    for _ in range(1000):
        logs = list(
            itertools.accumulate((rng.gauss(0, 0.1) for _ in range(25)), lambda a, b: correlation * a + b)
        )[10:]
        low, high = interval(math.exp(statistics.fmean(logs)), [math.exp(value) for value in logs])
        covered += low <= 1 <= high
    assert 900 <= covered <= 990


def test_too_few_batches_give_no_interval():
    assert interval(1.0, [1.0, 1.1]) is None
