"""The sections with charts: latency, latency against rate, and a soak's course."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from orchestra._base.units import format_size
from orchestra._report.content import phrases, plots
from orchestra._report.content.labels import prefixed, sessions
from orchestra._report.content.overview import conditions
from orchestra._report.document import Block, Charts, Notes, Section, Table, TableRow, VerdictCell, section
from orchestra._result.run import CaseResult, Result

_STATISTICS = {"min": "min", "p50": "p50", "p90": "p90", "p99": "p99", "p999": "p99.9", "max": "max"}


def latency(result: Result, described: Sequence[CaseResult]) -> Section:
    """Give every session's latency. The summary has the conditions of the `described` cases already."""
    measured = list(_measured(result))
    if not measured:
        return section("Latency")
    rows = [
        [title, f"{requests:,}", *(phrases.statistic(figures, name, requests) for name in _STATISTICS)]
        for title, requests, figures in measured
    ]
    notes = conditions([case for case in result.cases if case not in described])
    if any(phrases.is_thin(name, requests) for _, requests, _ in measured for name in _STATISTICS):
        notes.insert(0, phrases.THIN_NOTE)
    table = Table(["session", "requests", *_STATISTICS.values()], rows)
    return section("Latency", Charts(plots.distributions(result)), table, Notes(notes), _new_shapes(result))


def _new_shapes(result: Result) -> Table:
    rows: list[TableRow] = [
        [
            f"{label}, {shape.label}",
            phrases.duration(shape.first_request_s),
            "" if shape.kept_bytes is None else format_size(shape.kept_bytes),
        ]
        for label, _, session in sessions(result)
        for shape in session.by_shape
        if shape.first_request_s is not None
    ]
    return Table(["session", "first request", "memory kept"], rows, "What each new shape costs")


def _measured(result: Result) -> Iterator[tuple[str, int, Mapping[str, float] | None]]:
    for label, _, session in sessions(result):
        if session.latency_s:
            yield label, session.requests, session.latency_s
            for shape in session.by_shape:
                yield f"{label}, {shape.label}", shape.requests, shape.latency_s


def rates(result: Result) -> Section:
    blocks: list[Block] = [Charts(plots.rates(result))]
    for label, _, session in sessions(result):
        if not session.pacing:
            continue
        rows: list[TableRow] = [
            [
                *(phrases.rate(trial.rate_per_s), VerdictCell("pass" if trial.passed else "fail")),
                *(f"{trial.requests:,}", f"{trial.dropped:,}"),
                *(phrases.statistic(trial.latency_s, name, trial.requests) for name in ("p50", "p90", "p99")),
            ]
            for trial in session.pacing.trials
        ]
        header = ["requests/s", "thresholds", "requests", "dropped", "p50", "p90", "p99"]
        blocks.append(Table(header, rows, f"{label}: the search's trials, in order"))
    return section("Latency against rate", *blocks)


def soak(result: Result) -> Section:
    blocks: list[Block] = []
    for case in result.cases:
        if case.soak is None:
            continue
        rows = [
            [str(number), phrases.duration(each.t_s), each.time, each.kind, each.message]
            for number, each in enumerate(case.soak.incidents, 1)
        ]
        notes = phrases.case_notes(case)
        if not rows:
            notes.append("no incident")
        blocks += [
            Notes([prefixed(case.id, "; ".join(notes))]),
            Charts(plots.soak(case, case.soak)),
            Table(["incident", "after", "at", "kind", "message"], rows),
        ]
    return section("Soak", *blocks)
