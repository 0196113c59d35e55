"""Findings as remarks. What repeats, for many tensors or for many cases, is said once with its count."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

from orchestra._base.catalogue import causes
from orchestra._report.content import phrases
from orchestra._report.content.labels import prefixed, sessions
from orchestra._report.document import Remark
from orchestra._result.run import Result
from orchestra.plugin import Finding

MOST_ALIKE = 3
"""Up to this many remarks that differ only in a name or a figure are each shown."""
_CAUSES = {row.code for row in causes.ROWS} - {"cause_unknown"}  # They follow the errors that they explain.
_QUOTED = re.compile(r'"[^"]*"')
_FIGURE = re.compile(r"[-+]?\d[\d.,]*(e[-+]?\d+)?( (ns|µs|ms|s|[kMG]?B)\b)?")


@dataclass
class _Seen:
    """One message, with every place where it came. The dictionaries are ordered sets."""

    finding: Finding
    keys: dict[str, None] = field(default_factory=dict)
    cases: dict[str, None] = field(default_factory=dict)


def remarks(result: Result, shown: Collection[Finding] = ()) -> list[Remark]:
    """Give the findings of the run and its cases, apart from those that were `shown` already."""
    tensors = {name for _, _, session in sessions(result) for name in session.tensors}
    # Longest first, so that a name is never taken for one that it starts with.
    names = re.compile("|".join(map(re.escape, sorted(filter(None, tensors), key=len, reverse=True))))
    groups: dict[tuple[str, ...], list[_Seen]] = {}
    for seen in _distinct(result, shown):
        finding = seen.finding
        text = _QUOTED.sub("", names.sub("", finding.message))
        # A note's figures are what it has to say, whereas a fault is the same fault at any size.
        text = text if finding.severity == "info" else without_figures(text)
        groups.setdefault((finding.severity, finding.code, finding.hint, text), []).append(seen)
    found = []
    for alike in sorted(groups.values(), key=lambda each: each[0].finding.code in _CAUSES):
        parts = [alike] if _repeats(alike) else [[seen] for seen in alike]
        found += [_remark(part, result) for part in parts]
    return found


def without_figures(text: str) -> str:
    """Give what two messages have in common when they differ only in their figures."""
    return _FIGURE.sub("", text)


def _distinct(result: Result, shown: Collection[Finding]) -> Iterable[_Seen]:
    company = {finding for case in result.cases if not case.alone for finding in case.findings}
    located = [("", finding) for finding in result.findings]
    for case in result.cases:
        # A session alone is only a baseline, so it is named only for what happened nowhere else.
        located += [(case.id, f) for f in case.findings if not (case.alone and f in company)]
    distinct: dict[Finding, _Seen] = {}
    for case_id, finding in located:
        if finding not in shown:
            seen = distinct.setdefault(replace(finding, key=""), _Seen(finding))
            seen.keys[_key(finding)] = None
            seen.cases[case_id] = None
    return distinct.values()


def _key(finding: Finding) -> str:
    """Give the whole key where the user has to edit it, and less where it only says whose finding it is."""
    if finding.severity == "error":
        return finding.key
    key = finding.key.removeprefix("sessions.")
    return key.partition(".")[0] if finding.severity == "info" else key  # A note names its own subject.


def _repeats(alike: Sequence[_Seen]) -> bool:
    cases = [case_id for seen in alike for case_id in seen.cases]
    once_in_each_case = len(cases) == len(set(cases)) and all(seen.keys == alike[0].keys for seen in alike)
    return len(alike) > MOST_ALIKE or (once_in_each_case and alike[0].finding.severity == "warning")


def _remark(alike: Sequence[_Seen], result: Result) -> Remark:
    first, *others = alike
    finding = first.finding
    keys = phrases.listed([key for key in first.keys if key])
    source = result.source if finding.severity == "error" and keys else ""
    text, lines = prefixed(source, keys, finding.message), [finding.hint]
    # A comparison's findings name their side themselves.
    if "" not in first.cases and not result.comparison:
        if first.cases.keys() != {case.id for case in result.cases if not case.alone}:
            lines.append(f"In {phrases.listed(list(first.cases), '; ')}")
        elif len(first.cases) > 1:
            text += " (both cases)" if len(first.cases) == 2 else f" (all {len(first.cases):,} cases)"
    if others:
        elsewhere = {key: None for seen in others for key in seen.keys if key and key not in first.keys}
        cases = {case_id: None for seen in others for case_id in seen.cases if case_id not in first.cases}
        places = [phrases.listed(list(elsewhere)), phrases.listed(list(filter(None, cases)), "; ")]
        where = f" ({'; '.join(filter(None, places))})" if any(places) else ""
        lines.append(f"{len(others):,} more like this{where}, {len(alike):,} in all.")
    severity = "error" if finding.code in _CAUSES else finding.severity
    return Remark(severity, text, "\n".join(filter(None, lines)))
