"""The parts of a report that set cases against each other, or look inside one."""

from __future__ import annotations

from orchestra._report.content import comparison, shipping
from orchestra._report.content.labels import prefixed, sessions
from orchestra._report.document import (
    Block,
    Chart,
    ChartAxis,
    Charts,
    Notes,
    Section,
    Series,
    Table,
    section,
)
from orchestra._result.run import Result

_MOST_OPERATORS = 20
_MOST_OPERATORS_IN_BRIEF = 10


def conclusions(result: Result) -> list[str]:
    return [prefixed(case.id, s) for case in result.cases for s in shipping.interference_sentences(case)]


def compared(result: Result) -> Section:
    if not (found := result.comparison):
        return section("Comparison")
    rounds = [
        Series(comparison.name(each), list(enumerate(each.round_ratios, 1)), "dots")
        for each in found.sessions
        if len(each.round_ratios) > 1
    ]
    charts = []
    if rounds:
        ends = (1, max(len(each.points) for each in rounds))
        limit = Series("allowed", [(x, 1 + found.max_slowdown) for x in ends], "limit")
        x, y = ChartAxis(title="round"), ChartAxis(title="B/A", log=True)
        charts.append(Chart(title="B's median over A's, in each round", x=x, y=y, series=[*rounds, limit]))
    table = Table(comparison.HEADER, comparison.rows(found))
    return section("Comparison", table, Notes(comparison.notes(found)), Charts(charts))


def matrix(result: Result) -> Section:
    return section("Matrix", shipping.matrix_table(result), shipping.matrix_legend(result))


def interference(result: Result) -> Section:
    return section("Interference", *map(shipping.interference_table, result.cases))


def profile(result: Result, *, brief: bool = False) -> Section:
    limit = _MOST_OPERATORS_IN_BRIEF if brief else _MOST_OPERATORS
    blocks: list[Block] = []
    for label, _, session in sessions(result):
        if found := session.profile:
            notes = shipping.profile_sentences(label, found)
            if len(found.operators) > limit:
                notes.append(f"The JSON result has all {len(found.operators):,} operators.")
            blocks += [shipping.profile_table(label, found, limit), Notes(notes)]
    return section("Profile", *blocks)
