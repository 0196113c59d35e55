"""A row for each chip that `targets` compiled for."""

from __future__ import annotations

from orchestra._base.units import format_size
from orchestra._judge.placement import format_share
from orchestra._report.content import phrases
from orchestra._report.document import Block, Notes, Table, TableRow, VerdictCell
from orchestra._result.run import CaseResult, Result
from orchestra._result.session import SessionResult
from orchestra.plugin import Finding

_HEADER = ("target", "verdict", "compiles", "work", "partitions", "size", "left on the CPU")
_CAVEAT = "No answer and no speed was checked: nothing was loaded or run."


def summary(result: Result) -> list[Block]:
    rows: list[TableRow] = []
    for case in result.cases:
        title = f"{case.id} ({case.settings['title']})" if case.settings.get("title") else case.id
        if not case.sessions:
            rows.append([title, VerdictCell(case.verdict), _uncompiled(case), *[phrases.NONE] * 4])
        for name, session in case.sessions.items():
            label = f"{title}: {name}" if len(case.sessions) > 1 else title
            rows.append([label, VerdictCell(case.verdict), *_cells(case, session)])
    return [Table(_HEADER, rows), Notes([_CAVEAT])] if rows else []


def beside_the_point(result: Result) -> list[Finding]:
    """Give the notes on inputs and timings, of which a compile has none."""
    findings = phrases.all_findings(result) if result.command == "targets" else []
    return [finding for finding in findings if finding.code in ("assumed_input", "simulated")]


def _cells(case: CaseResult, session: SessionResult) -> list[str]:
    left = phrases.listed(list(dict.fromkeys(node.operator for node in session.left_on_cpu))) or phrases.NONE
    if session.compile is None:
        return [_uncompiled(case), *[phrases.NONE] * 3, left]
    work = phrases.NONE if session.work_share is None else format_share(session.work_share)
    size = format_size(session.compile.size_bytes or 0)
    return ["yes", work, str(session.partitions or phrases.NONE), size, left]


def _uncompiled(case: CaseResult) -> str:
    if any(finding.code in ("no_compiler", "absent") for finding in case.findings):
        return "no compiler here"
    return "no" if case.verdict in ("fail", "crashed") else "not tried"
