"""Verdicts on a session's figures and placement."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from orchestra._judge.thresholds import Threshold
from orchestra._result.metrics import REQUIRABLE, Figures
from orchestra._result.session import SessionResult, ThresholdResult
from orchestra._result.verdicts import Judgement
from orchestra._stats.histogram import Histogram, bucket_value_s, samples_needed
from orchestra._stats.steps import timing
from orchestra.plugin import Finding


def judge(threshold: Threshold, session: SessionResult, peak_rss_bytes: int) -> ThresholdResult:
    histogram = Histogram.from_json(session.histogram) if session.histogram else Histogram()
    histogram = timing(session, threshold.timing) if threshold.timing else histogram
    value = _value(threshold, session, histogram, peak_rss_bytes)

    def result(verdict: Judgement, message: str) -> ThresholdResult:
        return ThresholdResult(require=threshold.text, verdict=verdict, value=value, message=message)

    if value is None:
        return result("inconclusive", f"{threshold.text}: {threshold.metric} was not measured")
    if threshold.percentile is not None and (
        more := _samples_short(threshold, threshold.percentile, histogram)
    ):
        return result(
            "inconclusive", f"{threshold.text}: {histogram.count} samples are too few; it takes {more} more"
        )
    measured = f"{threshold.metric} {threshold.format(value)}"
    limit = f"{threshold.operator} {threshold.format(threshold.limit)}"
    if threshold.holds(value):
        return result("pass", f"{measured} {limit}")
    return result("fail", f"{measured} is not {limit}")


def _value(
    threshold: Threshold, session: SessionResult, histogram: Histogram, peak_rss_bytes: int
) -> float | None:
    if threshold.percentile is not None:
        return histogram.percentile(threshold.percentile) if histogram.count else None
    read = REQUIRABLE[threshold.metric].read
    return read(Figures(session=session, peak_rss_bytes=peak_rss_bytes)) if read else None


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
