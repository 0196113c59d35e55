import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra._stats.histogram import BUCKETS, Histogram, samples_needed

latencies = st.lists(st.floats(1e-7, 1e4), min_size=1, max_size=300)


def filled(values):
    histogram = Histogram()
    histogram.add(values)
    return histogram


@given(latencies, st.sampled_from([0, 1, 25, 50, 90, 95, 99, 99.9, 100]))
def test_percentiles_are_within_one_percent_of_numpy(values, percentile):
    exact = np.percentile(values, percentile, method="inverted_cdf")
    assert filled(values).percentile(percentile) == pytest.approx(exact, rel=0.01)


@given(latencies)
def test_the_extremes_and_the_mean_are_exact(values):
    summary = filled(values).summary()
    assert (summary["min"], summary["max"]) == (min(values), max(values))
    assert summary["mean"] == pytest.approx(np.mean(values))


@given(latencies, latencies)
def test_merging_through_json_equals_adding_everything_to_one(first, second):
    parts = [json.dumps(filled(values).to_json(), allow_nan=False) for values in (first, [], second)]
    merged = Histogram.merged(Histogram.from_json(json.loads(part)) for part in parts)
    assert merged.summary() == pytest.approx(filled(first + second).summary())


def test_the_size_is_bounded_whatever_the_latencies():
    histogram = filled([0, *np.geomspace(1e-12, 1e12, 100_000)])
    assert (len(histogram.buckets), histogram.count) == (BUCKETS, 100_001)


def test_an_empty_histogram_has_no_figures():
    assert filled([]).summary() is None


def test_a_percentile_needs_five_samples_beyond_it():
    assert [samples_needed(percentile) for percentile in (50, 99, 99.9, 100)] == [10, 500, 5000, 1]
