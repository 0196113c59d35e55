"""A case's gauges, in words."""

from __future__ import annotations

from orchestra._result.gauges import GaugeResult
from orchestra._result.metrics import BY_NAME, DEVICE_GAUGES
from orchestra._result.run import CaseResult


def gauge_notes(case: CaseResult) -> list[str]:
    """Give a line for each device, and for each way in which its gauges cover it."""
    lines: dict[str, list[str]] = {}
    for gauge in case.gauges.values():
        covered = "all of it, other programs included" if gauge.whole_device else "this run's share"
        lines.setdefault(f"{gauge.source} ({covered})", []).extend(_figures(case, gauge))
    return [f"{title}: {'; '.join(figures)}" for title, figures in lines.items()]


def _figures(case: CaseResult, gauge: GaugeResult) -> list[str]:
    if (metric := DEVICE_GAUGES.get(gauge.name)) is None:  # A later release's.
        return []
    least, mean, greatest = map(metric.format, (gauge.least, gauge.mean, gauge.greatest))
    figures = [f"{metric.title} {mean}" + (f" ({least} to {greatest})" if least != greatest else "")]
    if gauge.name == "power" and (energy := case.sessions[gauge.sessions[0]].energy_per_request_j):
        shared = f", over {' and '.join(gauge.sessions)}" if len(gauge.sessions) > 1 else ""
        figures.append(f"{BY_NAME['energy'].format(energy)} a request{shared}")
    return figures
