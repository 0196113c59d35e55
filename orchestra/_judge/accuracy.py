"""Thresholds on accuracy. One is decided only when the whole of the figure's interval lies on one side."""

from __future__ import annotations

import bisect
from collections.abc import Iterator, Mapping

from orchestra._base.units import format_duration
from orchestra._judge.thresholds import Threshold, parse_threshold
from orchestra._result.accuracy import ACCURACY_METRICS, AccuracyResult
from orchestra._result.outputs import OutputCheck
from orchestra._result.session import SessionResult, ThresholdResult
from orchestra._result.verdicts import Judgement
from orchestra._stats import paired
from orchestra.plugin import Finding

_MOST_SAMPLES = 10_000_000
_BY_ACCURACY = 'give samples with --data, and a limit such as require = ["accuracy.drop < 1%"].'


def judge_accuracy(session: SessionResult) -> list[ThresholdResult]:
    thresholds = map(parse_threshold, session.require)
    return [judge_threshold(each, session.accuracy) for each in thresholds if each.of_accuracy]


def may_miss_accuracy(session: SessionResult) -> bool:
    """Tell whether a limit is missed or, with one share of the samples, may yet be."""
    verdicts = {each.verdict for each in judge_accuracy(session)}
    if session.accuracy and session.accuracy.partial:
        return bool(verdicts - {"pass"})
    return "fail" in verdicts


def judge_threshold(threshold: Threshold, accuracy: AccuracyResult | None) -> ThresholdResult:
    name = threshold.metric.removeprefix("accuracy.")
    metrics = accuracy.metrics if accuracy else {}
    metric = next(iter(metrics), "") if name == "drop" else name
    sums = metrics[metric].sums if metric in metrics else {}
    estimate = _estimate(name, metric, sums)

    def result(verdict: Judgement, message: str) -> ThresholdResult:
        value = estimate.value if estimate else None
        return ThresholdResult(require=threshold.text, verdict=verdict, value=value, message=message)

    if accuracy is None or estimate is None:
        return result("inconclusive", f"{threshold.text}: {threshold.metric} was not measured")
    figure = _described(name, metric, estimate)
    verdict = _verdict(threshold, estimate)
    if verdict == "fail":
        return result("fail", f"{figure}, which misses {threshold.text}")
    if accuracy.uninformative:
        return result("inconclusive", f"{threshold.text} is not proved, since {accuracy.uninformative}")
    if verdict == "pass":
        return result("pass", f"{figure}, which meets {threshold.text}")
    remedy = _remedy(_samples_needed(threshold, name, metric, sums), accuracy)
    return result("inconclusive", f"{figure}, which leaves {threshold.text} open: {remedy}")


def conversion_findings(
    checks: Mapping[str, OutputCheck], original: str, *, compiled: bool
) -> Iterator[Finding]:
    """Word what comparing a conversion's outputs with its original's found."""
    blame = (
        "It is compiled, so the provider may be at fault." if compiled else "The provider is not at fault."
    )
    for name, check in checks.items():
        if check.verdict == "fail":
            message = f'the conversion has moved the output "{name}" away from {original}: {check.reason}'
            hint = f"{blame} To see what that costs in accuracy, {_BY_ACCURACY}"
            yield Finding(code="conversion_differs", message=message, hint=hint)
        elif check.verdict == "inconclusive":
            message = f'"{name}" could not be compared with {original}: {check.reason}'
            hint = "\n".join(filter(None, [check.remedy, f"To judge its accuracy, {_BY_ACCURACY}"]))
            yield Finding(code="conversion_unchecked", severity="warning", message=message, hint=hint)


def drop_text(metric: str, value: float, interval: list[float] | None) -> str:
    """Word the size of a drop, or of a gain, such as "2.1 points (0.8 to 3.4)"."""
    if value < 0:
        value, interval = -value, interval and [-interval[1], -interval[0]]
    kind = ACCURACY_METRICS[metric].kind
    scale, digits, unit = {"mean": (1, 4, ""), "log": (100, 1, "%")}.get(kind, (100, 1, " points"))

    def number(each: float) -> str:
        return f"{scale * each:z.{digits}f}"

    ends = f" ({number(interval[0])} to {number(interval[1])})" if interval else ""
    return f"{number(value)}{unit}{ends}"


def _estimate(name: str, metric: str, sums: Mapping[str, float]) -> paired.Estimate | None:
    if not sums.get("weight"):
        return None
    if name != "drop":
        return paired.level(metric, sums, "value")
    before = paired.baseline(sums)
    return paired.drop(metric, sums, before, "value") if before else None


def _described(name: str, metric: str, estimate: paired.Estimate) -> str:
    row = ACCURACY_METRICS[metric]
    if name == "drop":
        way = "rose" if (row.kind in ("errors", "log")) == (estimate.value >= 0) else "fell"
        return f"{row.title} {way} by {drop_text(metric, estimate.value, estimate.interval)}"
    ends = f" ({' to '.join(map(row.format, estimate.interval))})" if estimate.interval else ""
    return f"{row.title} {row.format(estimate.value)}{ends}"


def _verdict(threshold: Threshold, estimate: paired.Estimate) -> Judgement:
    if estimate.interval is None:
        return "inconclusive"
    holds = [threshold.holds(end) for end in estimate.interval]
    if all(holds):
        return "pass"
    return "inconclusive" if any(holds) else "fail"


def _samples_needed(threshold: Threshold, name: str, metric: str, sums: Mapping[str, float]) -> int | None:
    """Give how many samples like these would decide it, or None if no practical number would."""

    def decides(count: int) -> bool:
        estimate = _estimate(name, metric, {key: each * count / sums["count"] for key, each in sums.items()})
        return estimate is not None and _verdict(threshold, estimate) != "inconclusive"

    if not decides(_MOST_SAMPLES):
        return None
    return bisect.bisect_left(range(_MOST_SAMPLES), True, lo=round(sums["count"]) + 1, key=decides)


def _remedy(needed: int | None, accuracy: AccuracyResult) -> str:
    if needed is None:
        return "the figure lies too near the limit for more samples to tell"
    remedy = f"at this rate it takes about {needed:,} samples, not {accuracy.samples:,}"
    if accuracy.time_limit_s:
        remedy += f". Raise verify.max_duration, which is {format_duration(accuracy.time_limit_s)}"
    return remedy
