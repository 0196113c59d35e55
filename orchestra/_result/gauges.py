"""What a device's gauges read under load."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace


@dataclass(frozen=True, kw_only=True)
class GaugeResult:
    name: str
    unit: str
    source: str
    whole_device: bool
    sessions: tuple[str, ...]
    """Those that ran on the device."""
    least: float
    mean: float
    greatest: float
    seconds: float
    """How much of the load the readings cover."""


def merged(earlier: Mapping[str, GaugeResult], later: Mapping[str, GaugeResult]) -> dict[str, GaugeResult]:
    both = {key: _merge(earlier[key], later[key]) for key in earlier.keys() & later.keys()}
    return {**earlier, **later, **both}


def _merge(a: GaugeResult, b: GaugeResult) -> GaugeResult:
    seconds = a.seconds + b.seconds
    return replace(
        b,
        least=min(a.least, b.least),
        mean=a.mean + (b.mean - a.mean) * b.seconds / seconds,
        greatest=max(a.greatest, b.greatest),
        seconds=seconds,
    )
