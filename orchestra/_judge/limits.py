"""Verdicts on a session's figures and placement."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from orchestra._judge.thresholds import Threshold
from orchestra._result.gauges import GaugeResult
from orchestra._result.metrics import REQUIRABLE, Figures
from orchestra._result.session import SessionResult, ThresholdResult
from orchestra._result.verdicts import Judgement
from orchestra._stats.histogram import Histogram, bucket_value_s, samples_needed
from orchestra._stats.steps import timing
from orchestra.plugin import Finding

_NOT_OF_SHAPES = ("load", "first_request", "requests")
_MOST_NAMED = 4


def judge(
    threshold: Threshold,
    session: SessionResult,
    peak_rss_bytes: int,
    gauges: Mapping[str, GaugeResult] | None = None,
) -> ThresholdResult:
    histogram = Histogram.from_json(session.histogram) if session.histogram else Histogram()
    histogram = timing(session, threshold.timing) if threshold.timing else histogram
    value = _value(
        threshold, histogram, Figures(session=session, peak_rss_bytes=peak_rss_bytes, gauges=gauges or {})
    )

    def result(verdict: Judgement, message: str) -> ThresholdResult:
        return ThresholdResult(require=threshold.text, verdict=verdict, value=value, message=message)

    if value is None:
        why = ": the device has no such gauge here, or the load was too brief" if threshold.of_device else ""
        return result("inconclusive", f"{threshold.text}: {threshold.metric} was not measured{why}")
    if threshold.percentile is not None and (
        more := _samples_short(threshold, threshold.percentile, histogram)
    ):
        return result(
            "inconclusive", f"{threshold.text}: {histogram.count} samples are too few; it takes {more} more"
        )
    measured = f"{threshold.metric} {threshold.format(value)}"
    limit = f"{threshold.operator} {threshold.format(threshold.limit)}"
    missing = dict(_shapes_that_miss(threshold, session))
    by_itself = (
        f"; taken alone, it is missed by {_listed([f'{k} ({v})' for k, v in missing.items()])}"
        if missing
        else ""
    )
    if not threshold.holds(value):
        judged = result("fail", f"{measured} is not {limit}{by_itself}")
    elif thin := _thin_shapes(threshold, session):
        count = f"{len(thin):,} of {len(session.by_shape):,} shapes"
        needed = f"it takes {_needed_by_each_shape(threshold)} for each"
        judged = result(
            "inconclusive", f"{threshold.text}: {count} had too few requests ({needed}): {_listed(thin)}"
        )
    else:
        judged = result("pass", f"{measured} {limit}{by_itself}")
    judged.missed_by_shapes = list(missing)
    return judged


def samples_wanted(thresholds: Iterable[Threshold], shapes: int) -> int:
    """Give how many requests it takes to decide all of these, and a median."""
    one_a_request = (t for t in thresholds if t.timing in ("", "first_token"))
    percentiles = [t.percentile for t in one_a_request if t.percentile is not None]
    # Lanes go round the shapes apart, so some shapes are a little behind.
    for_shapes = 2 * shapes * (samples_needed(50) if percentiles else 1)
    return max(*map(samples_needed, [50.0, *percentiles]), for_shapes)


def _needed_by_each_shape(threshold: Threshold) -> int:
    """A percentile is of all the shapes together, but each must have had enough for its own median."""
    if threshold.metric in _NOT_OF_SHAPES:
        return 0
    if threshold.percentile is None or threshold.timing:
        return 1
    return min(samples_needed(50), samples_needed(threshold.percentile))


def _thin_shapes(threshold: Threshold, session: SessionResult) -> list[str]:
    return [shape.label for shape in session.by_shape if shape.requests < _needed_by_each_shape(threshold)]


def _shapes_that_miss(threshold: Threshold, session: SessionResult) -> Iterator[tuple[str, str]]:
    """Give the label and figure of each shape whose own latencies break a ceiling."""
    if threshold.operator not in ("<", "<=") or threshold.timing:
        return
    for shape in session.by_shape:
        if not (shape.histogram and shape.latency_s):
            continue
        if threshold.percentile is not None:
            value = Histogram.from_json(shape.histogram).percentile(threshold.percentile)
        elif threshold.metric in shape.latency_s:
            value = shape.latency_s[threshold.metric]
        else:
            return
        if not threshold.holds(value):
            yield shape.label, threshold.format(value)


def _listed(names: Sequence[str]) -> str:
    more = f"; and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return "; ".join(names[:_MOST_NAMED]) + more


def _value(threshold: Threshold, histogram: Histogram, figures: Figures) -> float | None:
    if threshold.percentile is not None:
        return histogram.percentile(threshold.percentile) if histogram.count else None
    read = REQUIRABLE[threshold.metric].read
    return read(figures) if read else None


def _samples_short(threshold: Threshold, percentile: float, histogram: Histogram) -> int:
    """How many more samples it takes to decide. None are needed once more could not rescue it."""
    needed = samples_needed(percentile)
    if threshold.operator in ("<", "<="):
        over = sum(n for index, n in histogram.buckets.items() if not threshold.holds(bucket_value_s(index)))
        if over > needed * (100 - percentile) / 100:
            return 0
    return max(0, needed - histogram.count)


def allows(thresholds: Iterable[Threshold], *metrics: str) -> bool:
    """Whether the user has put a ceiling above none on one of these, which then decides."""

    def admits_some(t: Threshold) -> bool:
        below_one = t.operator == "<" and t.limit == 1 and t.unit == "count"
        return t.limit > 0 and not below_one

    ceilings = [t for t in thresholds if t.metric in metrics and t.operator in ("<", "<=", "==")]
    return bool(ceilings) and all(map(admits_some, ceilings))


def error_findings(errors: Mapping[str, int], when: str, *, allowed: bool) -> list[Finding]:
    return [
        Finding(
            code="request_failed",
            severity="warning" if allowed else "error",
            message=f"{count} {'request' if count == 1 else 'requests'} failed {when}: {text}",
            hint="" if allowed else 'A threshold such as require = ["error_rate < 1%"] allows some failures.',
        )
        for text, count in errors.items()
    ]
