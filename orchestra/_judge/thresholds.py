"""Thresholds such as "p99 < 100ms", on the metrics of `_result/metrics.py`."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from functools import partial

from orchestra._base import units
from orchestra._base.findings import nearest
from orchestra._result.metrics import REQUIRABLE, Metric, Unit
from orchestra._result.steps import STEP_TIMINGS


def _parse_time(text: str) -> float:
    if re.fullmatch(units.NUMBER, text):
        raise ValueError(f'{text} needs a unit, as in "{text}ms" or "{text}s"')
    return units.parse_duration(text)


def parse_rate(text: str) -> float:
    match = re.fullmatch(rf"({units.NUMBER})\s*(?:rps|qps|(?:req|requests)?\s*/\s*(\w+))?", text.lower())
    seconds = units.SECONDS_PER_UNIT.get(match[2] or "s") if match else None
    if not match or not seconds:
        raise ValueError(f'{text!r} is not a rate: write "50/s" or "3000/min"')
    return float(Decimal(match[1]) / seconds)


def _parse_count(text: str) -> float:
    if not re.fullmatch(r"[0-9]{1,18}", text):
        raise ValueError(f"{text!r} is not a count: write a whole number, or use error_rate for a share")
    return int(text)


def _parse_share(text: str) -> float:
    match = re.fullmatch(rf"({units.NUMBER})\s*(%?)", text)
    # A bare 0.5 could be a half or half a percent.
    if not match or float(match[1]) > (100 if match[2] else 0):
        raise ValueError(f'{text!r} is not a percentage: write one from "0%" to "100%"')
    return float(Decimal(match[1]) / 100)


def _parse_number(text: str) -> float:
    if not re.fullmatch(rf"-?{units.NUMBER}", text):
        raise ValueError(f'{text!r} is not a number: write one with no unit, as in "0.99"')
    return float(text)


def _parse_temperature(text: str) -> float:
    if not (match := re.fullmatch(rf"({units.NUMBER})\s*[°º]?\s*[cC℃]", text)):
        raise ValueError(f'{text!r} is not a temperature: write degrees Celsius, as in "80C"')
    return float(match[1])


_PARSERS: dict[Unit, Callable[[str], float]] = {
    "s": _parse_time,
    "per_s": parse_rate,
    "count": _parse_count,
    "share": _parse_share,
    "number": _parse_number,
    "bytes": units.parse_size,
    "W": partial(units.parse_metric, unit="W"),
    "J": partial(units.parse_metric, unit="J"),
    "°C": _parse_temperature,
    "Hz": partial(units.parse_metric, unit="Hz"),
}
_OPERATORS: dict[str, Callable[[float, float], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_OTHER_SPELLINGS = {"=": "==", "≤": "<=", "≥": ">=", "≠": "!="}


@dataclass(frozen=True)
class Threshold:
    text: str
    metric: str
    operator: str
    limit: float
    """In its `unit`. A share is from 0 to 1."""

    @property
    def percentile(self) -> float | None:
        """From 0 to 100 for `pNN` and `median`."""
        return _percentile(self.metric)

    @property
    def timing(self) -> str:
        """One of `STEP_TIMINGS` for a percentile of that, and otherwise nothing."""
        name = self.metric.partition(".")[0]
        return name if name in STEP_TIMINGS else ""

    @property
    def unit(self) -> Unit:
        return _row(self.metric).unit

    @property
    def of_device(self) -> bool:
        return _row(self.metric).of_device

    @property
    def of_accuracy(self) -> bool:
        return self.metric.startswith("accuracy.")

    def holds(self, value: float) -> bool:
        return not math.isnan(value) and _OPERATORS[self.operator](value, self.limit)

    def format(self, value: float) -> str:
        return _row(self.metric).format(value)


def parse_threshold(text: str) -> Threshold:
    match = re.fullmatch(r"([\w.-]+)\s*([<>=!≤≥≠]+)\s*(\S.*)", text.strip())
    sign = _OTHER_SPELLINGS.get(match[2], match[2]) if match else ""
    if not match or sign not in _OPERATORS:
        raise ValueError(
            f"{text!r} is not a threshold: write a metric, one of {' '.join(_OPERATORS)}, and a limit, "
            'as in "p99 < 100ms"'
        )
    metric = match[1].lower()
    if metric not in REQUIRABLE and _percentile(metric) is None:
        names = ["p50", "p90", "p99", "p99.9", *(f"{name}.p99" for name in STEP_TIMINGS), *REQUIRABLE]
        close = f"{metric}.mean" if f"{metric}.mean" in names else nearest(metric, names)
        guess = f' Did you mean "{close}"?' if close else ""
        raise ValueError(f'there is no metric named "{match[1]}"\nMetrics: {", ".join(names)}.{guess}')
    return Threshold(text.strip(), metric, sign, _PARSERS[_row(metric).unit](match[3]))


def _row(metric: str) -> Metric:
    """Every percentile is written and shown as the median is."""
    return REQUIRABLE[metric if _percentile(metric) is None else "median"]


def _percentile(metric: str) -> float | None:
    timing, _, rest = metric.partition(".")
    metric = rest if timing in STEP_TIMINGS else metric
    if metric == "median":
        return 50.0
    if re.fullmatch(r"p(100|[0-9]{1,2}(\.[0-9]+)?)", metric):
        return float(metric[1:])
    return float(f"99.{metric[3:]}") if re.fullmatch(r"p99[0-9]+", metric) else None
