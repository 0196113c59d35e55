"""A tree of test cases: a table by operator, what went wrong, and the totals."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from orchestra._protocol.conformance import OUTCOMES
from orchestra._report.content import machines, phrases
from orchestra._report.content.findings import MOST_ALIKE
from orchestra._report.content.labels import prefixed
from orchestra._report.document import Block, Mark, Remark, Remarks, Section, Table, section
from orchestra._result.run import CaseResult, Result

_LONGEST_BRIEF_REASON = 240


def is_suite(result: Result) -> bool:
    return any(case.outcome for case in result.cases)


def operator(case: CaseResult) -> str:
    """Name the row that a case counts in. A failure in a graph of several operators blames none of them."""
    names = [name for name in case.operators if name != "Constant"] or case.operators
    return names[0] if len(names) == 1 else "(several)" if names else "(unknown)"


def reason(case: CaseResult) -> str:
    """Say why a case did not match."""
    order = ("error", "warning", "info")
    found = sorted(case.findings, key=lambda finding: order.index(finding.severity))
    return found[0].message if found else ""


def described(result: Result, *, brief: bool) -> tuple[list[Block], list[Section]]:
    """Give the summary and the sections. In brief, the failures that `--known` expects are only counted."""
    cases = result.cases
    tables = [
        replace(_by_operator(part.cases), caption=name) for name, part in machines.by_peers(result).items()
    ]
    if brief:
        return [*tables, _unmatched([c for c in cases if c.verdict != "pass"], brief)], []
    unmatched = _unmatched([case for case in cases if case.outcome != "match"], brief)
    return [], [section("Cases that do not match", unmatched), section("By operator", *tables)]


def totals(result: Result) -> list[str]:
    parts = machines.by_peers(result).items()
    return [prefixed(name, line) for name, part in parts for line in _totals(part)]


def _totals(result: Result) -> list[str]:
    counts = Counter(case.outcome for case in result.cases)
    outcomes = ", ".join(f"{counts[name]:,} {_label(name)}" for name in OUTCOMES if counts[name])
    session = next((session for case in result.cases for session in case.sessions.values()), None)
    where = f" on {phrases.ran_on(session)}, ONNX Runtime {session.runtime_version}" if session else ""
    lines = [f"{phrases.counted(len(result.cases), 'case')}{where}: {outcomes}"]
    if known := sum(case.known for case in result.cases):
        new = len(result.cases) - counts["match"] - known
        lines.append(f"Of those that do not match, {known:,} known and {new:,} new.")
    if partly := sum(map(_matches_partly_on_cpu, result.cases)):
        lines.append(f"In {partly:,} of the matches, some nodes ran on the CPU provider.")
    return lines


def _label(outcome: str) -> str:
    return outcome.replace("_", " ")


def _matches_partly_on_cpu(case: CaseResult) -> bool:
    return case.outcome == "match" and any(session.cpu_operators for session in case.sessions.values())


def _by_operator(cases: list[CaseResult]) -> Table:
    groups: dict[str, list[CaseResult]] = {}
    for case in cases:
        groups.setdefault(operator(case), []).append(case)
    outcomes = [name for name in OUTCOMES if name == "match" or any(case.outcome == name for case in cases)]
    header = ["operator", "cases", *map(_label, outcomes)]
    partly = any(map(_matches_partly_on_cpu, cases))
    if partly:
        header.append("match, partly on the CPU")

    def row(name: str, members: list[CaseResult]) -> list[str]:
        counts = [len(members), *(sum(case.outcome == each for case in members) for each in outcomes)]
        if partly:
            counts.append(sum(map(_matches_partly_on_cpu, members)))
        return [name, *(f"{count:,}" if count else phrases.NONE for count in counts)]

    names = sorted(groups, key=lambda name: (name in ("(several)", "(unknown)"), name.lower()))
    return Table(header, [*(row(name, groups[name]) for name in names), row("total", cases)])


def _unmatched(cases: list[CaseResult], brief: bool) -> Remarks:
    """Give a reason that many tests share once. Every test is named, since `--known` takes names."""
    groups: dict[tuple[Mark, str, str], list[str]] = {}
    for case in cases:
        label = _label(case.outcome or case.verdict)
        verdict: Mark
        verdict, label = ("known", f"{label}, known") if case.known else (case.verdict, label)
        groups.setdefault((verdict, label, " ".join(reason(case).split())), []).append(case.id)
    remarks = []
    for (verdict, label, text), names in groups.items():
        if brief and len(text) > _LONGEST_BRIEF_REASON:
            text = text[:_LONGEST_BRIEF_REASON] + "…"
        if len(names) > MOST_ALIKE:
            remarks.append(Remark(verdict, f"{len(names):,} cases: {text}", ", ".join(names), label))
        else:
            remarks += [Remark(verdict, f"{name}: {text}", label=label) for name in names]
    return Remarks(remarks)
