"""A tree of test cases: a table by operator, what went wrong, and the totals."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from orchestra._protocol.conformance import OUTCOMES
from orchestra._report.content import machines, phrases, support
from orchestra._report.content.findings import MOST_ALIKE
from orchestra._report.content.labels import prefixed
from orchestra._report.content.support import operator as operator
from orchestra._report.document import Block, Mark, Notes, Remark, Remarks, Section, Table, section
from orchestra._result.run import CaseResult, Result

_LONGEST_BRIEF_REASON = 480
_MOST_NAMED = 3
_CHANGES = {"broke": "broke", "declined": "now declined", "fixed": "fixed"}


def is_suite(result: Result) -> bool:
    return any(case.outcome for case in result.cases)


def reason(case: CaseResult) -> str:
    """Say why a case did not match."""
    order = ("error", "warning", "info")
    found = sorted(case.findings, key=lambda finding: order.index(finding.severity))
    limits = [each for session in case.sessions.values() for each in session.thresholds]
    missed = [each.message for each in limits if each.verdict != "pass"]
    if missed and not (found and found[0].severity == "error"):
        return missed[0]
    return found[0].message if found else ""


def described(result: Result, *, brief: bool) -> tuple[list[Block], list[Section]]:
    """Give the summary and the sections. In brief, the failures that `--known` expects are only counted."""
    cases, tables = result.cases, list[Block]()
    for name, part in machines.by_peers(result).items():
        first, *others = _tables(part.cases, brief)
        tables += [replace(first, caption=name) if isinstance(first, Table) else first, *others]
    changes = _changes(cases)
    if brief:
        return [*tables, _unmatched([c for c in cases if c.verdict != "pass"], cases, brief), changes], []
    unmatched = _unmatched([case for case in cases if case.outcome != "match"], cases, brief)
    return [changes], [section("Cases that do not match", unmatched), section("By operator", *tables)]


def _is_built_in(cases: list[CaseResult]) -> bool:
    return any(case.test and case.test.suite for case in cases)


def _tables(cases: list[CaseResult], brief: bool) -> list[Block]:
    if _is_built_in(cases):
        table, notes = support.support_table(cases, brief=brief)
        return [table, Notes(notes)]
    tests, models = [c for c in cases if not _is_bare_model(c)], [c for c in cases if _is_bare_model(c)]
    tables: list[Block] = [_by_operator(tests)] if tests or not models else []
    if models:
        tables += [support.models_table(models), support.cpu_work_table(models)]
    return tables


def _is_bare_model(case: CaseResult) -> bool:
    return case.test is not None and case.test.cpu_work is not None


def _changes(cases: list[CaseResult]) -> Remarks:
    remarks = []
    for change, label in _CHANGES.items():
        if changed := [case for case in cases if case.test and case.test.change == change]:
            verdict: Mark = "pass" if all(case.verdict == "pass" for case in changed) else "fail"
            text = f"{phrases.counted(len(changed), 'case')} since the baseline"
            remarks.append(Remark(verdict, text, ", ".join(case.id for case in changed), label))
    return Remarks(remarks)


def totals(result: Result) -> list[str]:
    parts = machines.by_peers(result).items()
    return [prefixed(name, line) for name, part in parts for line in _totals(part)]


def _totals(result: Result) -> list[str]:
    counts = Counter(case.outcome for case in result.cases)
    outcomes = ", ".join(f"{counts[name]:,} {_label(name)}" for name in OUTCOMES if counts[name])
    session = next((session for case in result.cases for session in case.sessions.values()), None)
    where = f" on {phrases.ran_on(session)}, ONNX Runtime {session.runtime_version}" if session else ""
    lines = [f"{phrases.counted(len(result.cases), 'case')}{where}: {outcomes}"]
    if any(case.test and case.test.before for case in result.cases):
        changes = Counter(case.test.change for case in result.cases if case.test)
        listed = ", ".join(f"{changes[change]:,} {label}" for change, label in _CHANGES.items())
        lines.append(f"Against the baseline: {listed}.")
    if known := sum(case.known for case in result.cases):
        new = sum(case.verdict != "pass" for case in result.cases)
        lines.append(f"Of those that do not match, {known:,} known and {new:,} new.")
    if partly := sum(map(_matches_partly_on_cpu, result.cases)):
        lines.append(f"In {partly:,} of the matches, some nodes ran on the CPU provider.")
    return lines


def _label(outcome: str) -> str:
    return outcome.replace("_", " ").replace("cpu", "CPU")


def _matches_partly_on_cpu(case: CaseResult) -> bool:
    return case.outcome == "match" and any(session.cpu_operators for session in case.sessions.values())


def _by_operator(cases: list[CaseResult]) -> Table:
    groups = support.by_operator(cases)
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

    return Table(header, [*(row(name, groups[name]) for name in groups), row("total", cases)])


def _unmatched(cases: list[CaseResult], every: list[CaseResult], brief: bool) -> Remarks:
    """Give each cause once. Outside a built-in suite every test is named, since `--known` takes names."""
    built_in, remarks = _is_built_in(every), []
    groups: dict[tuple[Mark, str, str], list[CaseResult]] = {}
    for case in cases:
        label = _label(case.outcome or case.verdict)
        verdict: Mark = case.verdict
        if case.known:
            verdict, label = "known", f"{label}, known"
        cause = " ".join(reason(case).split())
        if built_in:
            cause = "" if case.outcome == "differs" else support.without_names(cause)
        groups.setdefault((verdict, label, cause), []).append(case)
    for (verdict, label, _), members in groups.items():
        if built_in and members[0].outcome == "differs":
            found = support.causes(members, [case for case in every if case.outcome == "match"])
            parts = {f"{cause}, ": own for cause, own in found.items()}
        elif built_in:
            parts = {f"{support.operators_of(members)}, ": members}
        elif len(members) > MOST_ALIKE:
            parts = {"": members}
        else:
            remarks += [Remark(verdict, f"{c.id}: {_reason(c, brief)}", _details(c), label) for c in members]
            continue
        for lead, own in parts.items():
            first, names = min(own, key=lambda case: -_probes(case)), [case.id for case in own]
            names.sort(key=lambda name: name != first.id)
            if brief and built_in and len(names) > _MOST_NAMED:
                names[_MOST_NAMED:] = [f"and {len(names) - _MOST_NAMED:,} more"]
            text = f"{lead}{phrases.counted(len(own), 'case')}: {_reason(first, brief)}"
            remarks.append(Remark(verdict, text, f"{', '.join(names)}\n{_details(first)}".strip(), label))
    return Remarks(remarks)


def _reason(case: CaseResult, brief: bool) -> str:
    text = " ".join(reason(case).split())
    return support.shortened(text, _LONGEST_BRIEF_REASON) if brief else text


def _probes(case: CaseResult) -> int:
    return sum(each.verify.location.probes for each in case.sessions.values() if each.verify.location)


def _details(case: CaseResult) -> str:
    """Give a crash's last words, and where the bug report is."""
    lines = [finding.hint for finding in case.findings if finding.code in ("crash", "hang")]
    lines += [finding.message for finding in case.findings if finding.code in ("bug_report", "no_bug_report")]
    return "\n".join(filter(None, lines))
