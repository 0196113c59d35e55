import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra._base.units import format_duration, format_size, parse_duration, parse_size
from orchestra._judge.thresholds import parse_threshold


@pytest.mark.parametrize(
    ("text", "seconds"),
    [(30, 30), ("30", 30), ("30 S", 30), ("1h30m", 5400), ("1.1ms", 0.0011), ("2 days", 172800)],
)
def test_duration_spellings(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", [True, "", -1, "1h30", "1,5s", "1s 1s", "5 parsecs", float("nan"), [1]])
def test_bad_duration_is_refused(text):
    with pytest.raises(ValueError, match="not a duration"):
        parse_duration(text)


@given(st.floats(1e-9, 1e8))
def test_formatted_duration_reads_back(seconds):
    assert parse_duration(format_duration(seconds)) == pytest.approx(seconds, rel=0.006)


@given(st.integers(0, 2**50))
def test_formatted_size_reads_back(size):
    assert parse_size(format_size(size)) == pytest.approx(size, rel=0.006)


@given(st.text("0123456789.e-+ msghb%/"), st.sampled_from(["p99", "throughput", "error_rate", "peak_memory"]))
def test_any_limit_is_read_or_refused(limit, metric):
    with contextlib.suppress(ValueError):
        assert parse_threshold(f"{metric} < {limit}").limit >= 0


@pytest.mark.parametrize(
    ("text", "percentile", "limit", "shown"),
    [
        ("P999<11.2ms", 99.9, 0.0112, "11.2 ms"),
        ("median < 3.1us", 50, 3.1e-6, "3.1 µs"),
        ("throughput > 3000/min", None, 50, "50/s"),
        ("error_rate < 1%", None, 0.01, "1%"),
        ("peak_memory < 2GB", None, 2**31, "2 GB"),
    ],
)
def test_threshold_is_in_its_metrics_unit(text, percentile, limit, shown):
    threshold = parse_threshold(text)
    assert (threshold.percentile, threshold.limit, threshold.format(limit)) == (percentile, limit, shown)
    assert not threshold.holds(limit)
    assert threshold.holds(limit / 2) == (threshold.operator == "<")


@pytest.mark.parametrize(
    ("text", "reason"),
    [("p99 < 5", "unit"), ("thruput > 5", '"throughput"'), ("p101 < 1s", "no metric"), ("p99", "threshold")],
)
def test_bad_threshold_says_why(text, reason):
    with pytest.raises(ValueError, match=reason):
        parse_threshold(text)
