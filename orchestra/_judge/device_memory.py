"""The leak verdict on a device's `memory` gauge, which is read under load and not in a soak's pauses."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from orchestra._judge.leaks import LEAST_POINTS, judge_memory
from orchestra._result.gauges import GaugeResult
from orchestra._result.soak import Diagnosis, SoakResult, Usage

_SEVERITY = ("pass", "inconclusive", "fail")


def with_device_gauges(memory: Diagnosis, soak: SoakResult, gauges: Mapping[str, GaugeResult]) -> Diagnosis:
    """Give the worst of the verdict on the workers' memory and those on each device's."""
    for key, gauge in gauges.items():
        # The CPU's is the whole host's. Our share of that is the workers' memory, which has been judged.
        if gauge.name != "memory" or gauge.source == "CPU":
            continue
        device = _judge(soak, key, gauge)
        if device.verdict == memory.verdict == "pass":
            memory = replace(memory, message=f"{memory.message}; {device.message}")
        else:
            memory = max(memory, device, key=_gravity)
    return memory


def _gravity(diagnosis: Diagnosis) -> tuple[int, bool, float]:
    return _SEVERITY.index(diagnosis.verdict), diagnosis.grew, diagnosis.more_s or 0.0


def _judge(soak: SoakResult, key: str, gauge: GaugeResult) -> Diagnosis:
    series = soak.cycle_series if soak.recreates else soak.series
    read = [
        replace(point, usage=Usage(rss_bytes=0, device_bytes=round(point.gauges[key])))
        for point in series
        if key in point.gauges
    ]
    if len(read) < LEAST_POINTS <= len(series):
        message = f"its memory gauge was read only {len(read)} times, and it takes {LEAST_POINTS}"
        found = Diagnosis(verdict="inconclusive", message=message)
    else:
        found = judge_memory(read, soak.allowance, by_cycle=soak.recreates, only="device_bytes")
    found.message = f"{gauge.source}: {found.message}"
    if found.grew and gauge.whole_device:
        found.message += ". The gauge counts other programs too"
    if found.grew and len(gauge.sessions) == 1:
        found.sessions = list(gauge.sessions)
    return found
