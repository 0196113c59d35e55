import dataclasses

import pytest

from orchestra._judge.limits import judge
from orchestra._judge.thresholds import parse_threshold
from orchestra._result.metrics import REQUIRABLE, SAMPLED
from orchestra._result.session import SessionResult
from orchestra._result.soak import Usage

LIMITS = {"s": "1s", "per_s": "1/s", "count": "1", "share": "1%", "bytes": "1MB"}
LIMITS |= {"W": "1W", "J": "1J", "°C": "1C", "Hz": "1Hz", "number": "1"}


def test_every_field_of_usage_has_a_row():
    assert [metric.name for metric in SAMPLED] == [field.name for field in dataclasses.fields(Usage)]


@pytest.mark.parametrize("metric", REQUIRABLE.values(), ids=REQUIRABLE)
def test_a_metric_that_was_not_measured_decides_nothing(metric):
    threshold = parse_threshold(f"{metric.name} < {LIMITS[metric.unit]}")
    assert judge(threshold, SessionResult(), 0).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("text", "value"), [("errors < 1", 2), ("error_rate < 1%", 0.25), ("drop_rate < 1%", 0.5)]
)
def test_a_share_is_of_what_could_have_gone_that_way(text, value):
    assert judge(parse_threshold(text), SessionResult(requests=6, errors=2, dropped=8), 0).value == value
