"""Figures of several models on the same samples, with 95% intervals that are paired by sample.

A figure is a sum of values over a sum of weights. Only sums and sums of products are kept, so memory is
level, and the sums of two sets of samples add up.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist

from orchestra._result.accuracy import ACCURACY_METRICS, SOURCES, MetricResult, Source
from orchestra._stats.confidence import t_quantile

LEAST_SAMPLES = 5
"""For an interval that rests on the samples' own spread."""

_Z = NormalDist().inv_cdf(0.975)
_LARGEST_EXPONENT = 700.0


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: list[float] | None


def add_sample(sums: dict[str, float], values: Mapping[Source, float], weight: float = 1.0) -> None:
    terms: dict[str, float] = {"weight": weight}
    terms |= {source: values[source] for source in SOURCES if source in values}
    added = {"count": 1.0, **terms}
    for first, second in itertools.combinations_with_replacement(terms, 2):
        added[f"{first}*{second}"] = terms[first] * terms[second]
    for key, value in added.items():
        sums[key] = sums.get(key, 0.0) + float(value)


def joined(parts: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Add up the sums of several sets of samples. A source that one of them lacks is left out."""
    return {key: sum(each[key] for each in parts) for key in parts[0] if all(key in each for each in parts)}


def summarise(metric: str, sums: Mapping[str, float]) -> MetricResult:
    result = MetricResult(sums=dict(sums))
    if not sums.get("weight"):
        return result
    found: dict[str, Estimate] = {each: level(metric, sums, each) for each in SOURCES if each in sums}
    if before := baseline(sums):
        found["drop"] = drop(metric, sums, before, "value")
    if "on_cpu" in sums and "original" in sums:
        found["conversion_drop"] = drop(metric, sums, "original", "on_cpu")
    if "on_cpu" in sums and "value" in sums:
        found["provider_drop"] = drop(metric, sums, "on_cpu", "value")
    for name, estimate in found.items():
        setattr(result, name, estimate.value)
        setattr(result, f"{name}_interval", estimate.interval)
    return result


def baseline(sums: Mapping[str, float]) -> Source | None:
    """Give the source that the model as run is held to."""
    return next((source for source in SOURCES[:-1] if source in sums and "value" in sums), None)


def level(metric: str, sums: Mapping[str, float], source: Source) -> Estimate:
    kind = ACCURACY_METRICS[metric].kind
    if kind == "hits":
        return Estimate(sums[source] / sums["count"], _wilson(sums[source], sums["count"]))
    estimate = _ratio(sums, {source: 1.0}, kind)
    if kind == "log":
        return _exponent(estimate, less=0.0)
    if estimate.interval and kind != "mean":
        low, high = estimate.interval
        return Estimate(estimate.value, [max(low, 0.0), min(high, 1.0 if kind == "share" else math.inf)])
    return estimate


def drop(metric: str, sums: Mapping[str, float], before: Source, after: Source) -> Estimate:
    """Give how much worse `after` is: a difference, or for a perplexity its relative rise."""
    kind = ACCURACY_METRICS[metric].kind
    if kind == "hits":
        both = _product(sums, before, after)
        lost, won, count = sums[before] - both, sums[after] - both, sums["count"]
        return Estimate(
            (lost - won) / count, [-_tango_limit(won, lost, count), _tango_limit(lost, won, count)]
        )
    if kind in ("share", "mean"):
        return _ratio(sums, {before: 1.0, after: -1.0}, kind)
    rise = _ratio(sums, {before: -1.0, after: 1.0}, kind)
    return _exponent(rise, less=1.0) if kind == "log" else rise


def _product(sums: Mapping[str, float], first: str, second: str) -> float:
    return sums.get(f"{first}*{second}", sums.get(f"{second}*{first}", 0.0))


def _ratio(sums: Mapping[str, float], signs: Mapping[str, float], kind: str) -> Estimate:
    """Give a signed sum of sources over the weights, with the delta method's interval."""
    count, weight = sums["count"], sums["weight"]
    value = sum(sign * sums[source] for source, sign in signs.items()) / weight
    if count < LEAST_SAMPLES:
        return Estimate(value, None)
    residual = {**signs, "weight": -value}
    squares = sum(residual[a] * residual[b] * _product(sums, a, b) for a in residual for b in residual)
    squares = max(squares, 0.0) * count / (count - 1)
    if kind in ("errors", "share"):
        squares += _Z**2  # Samples that all agree leave room for a rare one that does not, as in Wilson's.
    half_width = t_quantile(0.975, round(count) - 1) * math.sqrt(squares) / weight
    return Estimate(value, [value - half_width, value + half_width])


def _exponent(estimate: Estimate, less: float) -> Estimate:
    def of(value: float) -> float:
        return math.exp(min(value, _LARGEST_EXPONENT)) - less

    return Estimate(of(estimate.value), estimate.interval and [of(end) for end in estimate.interval])


def _wilson(hits: float, count: float) -> list[float]:
    centre = hits + _Z**2 / 2
    spread = _Z * math.sqrt(max(hits * (count - hits) / count, 0.0) + _Z**2 / 4)
    return [max(0.0, (centre - spread) / (count + _Z**2)), min(1.0, (centre + spread) / (count + _Z**2))]


def _tango_limit(lost: float, won: float, count: float) -> float:
    """Give the upper end of Tango's score interval for a difference of paired shares."""
    low, high = (lost - won) / count, 1.0
    for _ in range(50):
        middle = (low + high) / 2
        b = (2 * count - lost + won) * middle - lost - won
        root = math.sqrt(max(b * b + 8 * count * won * middle * (1 - middle), 0.0))
        variance = count * ((root - b) / (2 * count) + middle * (1 - middle))
        if count * middle - (lost - won) > _Z * math.sqrt(max(variance, 0.0)):
            high = middle
        else:
            low = middle
    return high
