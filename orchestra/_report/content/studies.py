"""The parts of a report that set cases against each other, or look inside one."""

from __future__ import annotations

from orchestra._report.content import comparison, shipping
from orchestra._report.content.labels import prefixed, sessions
from orchestra._report.document import (
    Axis,
    Block,
    Chart,
    Charts,
    Notes,
    Row,
    Section,
    Series,
    Table,
    Verdict,
    section,
)
from orchestra._result.run import Result
from orchestra._result.verdicts import EXIT_CODES

_MOST_OPERATORS = 20


def conclusions(result: Result) -> Notes:
    found = [prefixed(case.id, s) for case in result.cases for s in shipping.interference_sentences(case)]
    return Notes([*shipping.ranking_sentences(result), *found])


def judgements(result: Result) -> list[tuple[str, str]]:
    return comparison.judgements(result.comparison) if result.comparison else []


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
        x, y = Axis(title="round"), Axis(title="B/A", log=True)
        charts.append(Chart(title="B's median over A's, in each round", x=x, y=y, series=[*rounds, limit]))
    table = Table(comparison.HEADER, _with_verdicts(comparison.rows(found)))
    return section("Comparison", table, Notes(comparison.notes(found)), Charts(charts))


def _with_verdicts(rows: list[list[str]]) -> list[Row]:
    return [[*row[:-1], Verdict(row[-1]) if row[-1] in EXIT_CODES else row[-1]] for row in rows]


def matrix(result: Result) -> Section:
    header, rows = shipping.matrix_table(result)
    return section("Matrix", Table(header, _with_verdicts(rows)), Notes(shipping.ranking_sentences(result)))


def interference(result: Result) -> Section:
    tables = (Table(*shipping.interference_table(case), caption=case.id) for case in result.cases)
    return section("Interference", *tables)


def profile(result: Result) -> Section:
    blocks: list[Block] = []
    for label, _, session in sessions(result):
        if found := session.profile:
            more = len(found.operators) - _MOST_OPERATORS
            notes = [f"{more:,} cheaper operators are in the JSON report."] * (more > 0)
            blocks.append(Table(*shipping.profile_table(found, _MOST_OPERATORS), caption=label))
            blocks.append(Notes([*shipping.profile_sentences(label, found), *notes]))
    return section("Profile", *blocks)
