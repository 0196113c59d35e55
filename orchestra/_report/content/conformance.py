"""A tree of test cases on the screen: a table by operator, what went wrong, and the totals."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace

from rich.text import Text

from orchestra._protocol.conformance import OUTCOMES
from orchestra._report.content import phrases
from orchestra._report.formats import terminal
from orchestra._report.screen import plain, table
from orchestra._result.run import CaseResult, Result
from orchestra.plugin import Finding

_LONGEST_REASON = 240


def is_suite(result: Result) -> bool:
    return any(case.outcome for case in result.cases)


def operator(case: CaseResult) -> str:
    """The row that a case counts in. A failure in a graph of several operators blames none of them."""
    names = [name for name in case.operators if name != "Constant"] or case.operators
    return names[0] if len(names) == 1 else "(several)" if names else "(unknown)"


def reason(case: CaseResult) -> str:
    """Why a case did not match."""
    order = ("error", "warning", "info")
    found = sorted(case.findings, key=lambda finding: order.index(finding.severity))
    return found[0].message if found else ""


def render(result: Result, shown: Collection[Finding] = ()) -> Text:
    session = next(iter(result.cases[0].sessions.values()))
    counts = _counts(result.cases)
    totals = ", ".join(f"{counts[name]:,} {_label(name)}" for name in OUTCOMES if counts[name])
    summary = [
        f"{len(result.cases):,} case{'s' * (len(result.cases) != 1)} on {phrases.ran_on(session)}, "
        f"ONNX Runtime {session.runtime_version}: {totals}"
    ]
    if known := sum(case.known for case in result.cases):
        new = len(result.cases) - counts["match"] - known
        summary.append(f"Of those that do not match, {known:,} known and {new:,} new.")
    if partly := sum(case.outcome == "match" and _partly_on_cpu(case) for case in result.cases):
        summary.append(f"In {partly:,} of the matches, some nodes ran on the CPU provider.")
    blocks = [
        _by_operator(result.cases),
        Text("\n").join(_failure(case) for case in result.cases if case.verdict != "pass"),
        plain("\n".join(summary)),
        terminal.render(replace(result, cases=[]), shown),
    ]
    return Text("\n\n").join(block for block in blocks if block)


def _label(outcome: str) -> str:
    return outcome.replace("_", " ")


def _counts(cases: Iterable[CaseResult]) -> Counter[str | None]:
    return Counter(case.outcome for case in cases)


def _partly_on_cpu(case: CaseResult) -> bool:
    return any(session.cpu_operators for session in case.sessions.values())


def _by_operator(cases: list[CaseResult]) -> Text:
    groups: dict[str, list[CaseResult]] = {}
    for case in cases:
        groups.setdefault(operator(case), []).append(case)
    overall = _counts(cases)
    columns = [name for name in OUTCOMES if name == "match" or overall[name]]

    def row(name: str, members: list[CaseResult]) -> list[str]:
        counts = _counts(members)
        return [name, str(len(members)), *(str(counts[column] or phrases.NONE) for column in columns)]

    names = sorted(groups, key=lambda name: (name.startswith("("), name.lower()))
    rows = [*(row(name, groups[name]) for name in names), row("total", cases)]
    return table(["operator", "cases", *map(_label, columns)], rows)


def _failure(case: CaseResult) -> Text:
    text = " ".join(reason(case).split())
    if len(text) > _LONGEST_REASON:
        text = text[:_LONGEST_REASON] + "…"
    style = "yellow" if case.outcome == "inconclusive" else "red"
    return Text.assemble((f"{_label(case.outcome or ''):<14}", style), plain(f"{case.id}: {text}"))
