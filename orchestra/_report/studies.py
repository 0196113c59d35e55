"""The parts of a report that set cases against each other, or look inside one."""

from __future__ import annotations

from orchestra._records.result import EXIT_CODES, Result
from orchestra._report import shipping
from orchestra._report.document import Block, Notes, Row, Section, Table, Verdict, section
from orchestra._report.labels import prefixed, sessions

_MOST_OPERATORS = 20


def conclusions(result: Result) -> Notes:
    found = [prefixed(case.id, s) for case in result.cases for s in shipping.interference_sentences(case)]
    return Notes([*shipping.ranking_sentences(result), *found])


def comparison(result: Result) -> Section:
    return section("Comparison")


def matrix(result: Result) -> Section:
    header, cells = shipping.matrix_table(result)
    rows: list[Row] = [[*row[:-1], Verdict(row[-1]) if row[-1] in EXIT_CODES else row[-1]] for row in cells]
    return section("Matrix", Table(header, rows), Notes(shipping.ranking_sentences(result)))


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
