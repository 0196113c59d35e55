"""The table that a report leads with: where each session ran, whether it was right, and how fast."""

from __future__ import annotations

from collections.abc import Sequence

from orchestra._report.content import essentials, phrases
from orchestra._report.content.accuracy import ruled_out
from orchestra._report.content.gauges import gauge_notes
from orchestra._report.content.labels import prefixed
from orchestra._report.content.layers import layer_notes
from orchestra._report.document import Block, Cell, Notes, Table, VerdictCell
from orchestra._result.run import CaseResult
from orchestra._result.session import ShapeResult

_SHOWN = ("p50", "p99")
_MOST_SHAPES_WHEN_TERSE = 8


def overview(cases: Sequence[CaseResult], *, terse: bool = False) -> list[Block]:
    timed = any(session.latency_s for case in cases for session in case.sessions.values())
    rows: list[dict[str, Cell]] = []
    thin = False
    for case in cases:
        for name, session in case.sessions.items():
            rows.append(
                {
                    "session": prefixed(case.id, name),
                    "case": VerdictCell(case.verdict),
                    "ran on": phrases.ran_on(session),
                    "nodes": phrases.placed(session),
                    "outputs": phrases.outputs(session.verify),
                    **{each: phrases.latency(session, each) for each in _SHOWN},
                    "requests/s": phrases.rate(session.throughput_per_s),
                }
            )
            if session.simulated:  # Its figures would be read as the device's.
                rows[-1] |= dict.fromkeys([*_SHOWN, "requests/s"], "simulated")
                continue
            if not timed:  # A shape's row holds only times.
                continue
            thin |= any(each in session.too_few_samples for each in _SHOWN)
            shapes = _slowest(session.by_shape) if terse else session.by_shape
            for shape in shapes:
                figures = {each: phrases.statistic(shape.latency_s, each, shape.requests) for each in _SHOWN}
                rows.append({"session": f"  {shape.label}", **figures})
                thin |= any(phrases.is_thin(each, shape.requests) for each in _SHOWN)
            if others := len(session.by_shape) - len(shapes):
                rows.append({"session": f"  {others:,} faster"})
    header = ["session", "ran on", "nodes", "outputs"]
    if len({case.verdict for case in cases}) > 1:
        header.insert(1, "case")
    if timed:
        header += [*_SHOWN, "requests/s"]
    lines = [phrases.THIN_NOTE] if thin else []
    lines += conditions(cases, terse=terse)
    return [Table(header, [[row.get(title, "") for title in header] for row in rows]), Notes(lines)]


def _slowest(shapes: Sequence[ShapeResult]) -> list[ShapeResult]:
    """Give them in their own order."""
    by_time = sorted(shapes, key=lambda shape: -(shape.latency_s or {}).get("p50", 0.0))
    labels = {shape.label for shape in by_time[:_MOST_SHAPES_WHEN_TERSE]}
    return [shape for shape in shapes if shape.label in labels]


def conditions(cases: Sequence[CaseResult], *, terse: bool = False) -> list[str]:
    """Say what the figures of these cases are figures of."""
    if terse:
        return essentials.conditions(cases)
    lines = []
    for case in cases:
        for name, session in case.sessions.items():
            for found in (
                phrases.session_notes(session),
                phrases.coverage_notes(session) + ruled_out(session.verify),
                layer_notes(session.verify),
                phrases.load_notes(session),
            ):
                if found:
                    lines.append(prefixed(case.id, name, "; ".join(found)))
        if found := phrases.case_notes(case):
            lines.append(prefixed(case.id, "; ".join(found)))
        lines += [prefixed(case.id, line) for line in gauge_notes(case)]
    return lines
