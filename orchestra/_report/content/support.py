"""What a provider supports, by operator and type; its failures by cause; and what it leaves on the CPU."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from orchestra._judge.placement import format_share
from orchestra._protocol.conformance import DECLINED, FAULTS, OPERATORS_SUITE
from orchestra._report.content import phrases
from orchestra._report.document import Table
from orchestra._result.run import CaseResult

_SCALING = ("DequantizeLinear", "QuantizeLinear")
_MOST_OPERATORS = 10
_MOST_REASONS = 2
_LONGEST_REASON = 110
_NAMES = re.compile(r"\d+|\[[-\d, ?]*\]|'[^']*'|`[^`]*`|\"[^\"]*\"")


def operator(case: CaseResult) -> str:
    """Name the row that a test counts in. A failure in a graph of several operators blames none of them."""
    around = ("Constant", *_SCALING) if case.test and case.test.suite == OPERATORS_SUITE else ("Constant",)
    names = [name for name in case.operators if name not in around] or case.operators
    if len(names) == 1:
        return names[0]
    return "(several)" if names else "(unknown)"


def by_operator(cases: Iterable[CaseResult]) -> dict[str, list[CaseResult]]:
    groups: dict[str, list[CaseResult]] = {}
    for case in cases:
        groups.setdefault(operator(case), []).append(case)
    return dict(sorted(groups.items(), key=lambda item: (item[0].startswith("("), item[0].lower())))


def without_names(message: str) -> str:
    """Leave out the numbers and quoted names, in which messages of one cause differ."""
    return " ".join(_NAMES.sub("", message).split())


def _type(case: CaseResult) -> str:
    return case.test.element_type if case.test else ""


def _traits(case: CaseResult) -> list[str]:
    return [_type(case), *(case.test.traits if case.test else ())]


def conditions(failing: Sequence[CaseResult], right: Sequence[CaseResult]) -> dict[str, list[CaseResult]]:
    """Group an operator's failures by the traits, one or two, that most of them and no right test have."""
    if not right:
        return {"in every test": list(failing)}

    def combinations(case: CaseResult) -> list[tuple[str, ...]]:
        traits = _traits(case)
        return [*((trait,) for trait in reversed(traits)), *itertools.combinations(traits, 2)]

    innocent = {each for case in right for each in combinations(case)}
    groups, left = {}, list(failing)
    while counts := Counter(each for case in left for each in combinations(case) if each not in innocent):
        best = max(counts, key=lambda each: (counts[each], -len(each)))
        # Any one test has some pair to itself, and among few right tests any trait may be missing.
        if (counts[best] == 1 and len(best) > 1) or (
            counts[best] < len(left) and len(failing) > 3 * len(right)
        ):
            break
        groups[f"with {' and '.join(best)}"] = [case for case in left if best in combinations(case)]
        left = [case for case in left if best not in combinations(case)]
    if left:
        groups["in most tests" if len(left) > len(right) else "in some tests"] = left
    return groups


def support_table(cases: Sequence[CaseResult], *, brief: bool) -> tuple[Table, list[str]]:
    """Give a row for each operator. In brief, those with one outcome throughout are only named."""
    rows, all_right, all_declined = [], [], []
    for name, tests in by_operator(cases).items():
        right = [case for case in tests if case.outcome == "match"]
        declined = [case for case in tests if case.outcome in DECLINED]
        wrong = [case for case in tests if case.outcome in FAULTS]
        if brief and right and not (declined or wrong):
            all_right.append(name)
        elif brief and declined and not (right or wrong or _reasons(declined)):
            all_declined.append(name)
        elif right or declined or wrong or not brief:
            lines = [f"right: {_types(right)}"] if right else []
            if declined:
                lines += [f"declined: {_types(declined)}", *(f"  {text}" for text in _reasons(declined))]
            if wrong:
                lines.append(f"wrong: {_types(wrong)}; {', '.join(conditions(wrong, right))}")
            counts = (len(tests), len(right), len(declined), len(wrong))
            rows.append([name, *(f"{n:,}" if n else phrases.NONE for n in counts), "\n".join(lines)])
    notes = [f"Right in every test that was judged: {', '.join(all_right)}."] if all_right else []
    if all_declined:
        notes.append(f"Declined in every test, with no reason given: {', '.join(all_declined)}.")
    return Table(["operator", "tests", "right", "declined", "wrong", "by type"], rows), notes


def _types(cases: Iterable[CaseResult]) -> str:
    return ", ".join(sorted({_type(case) or "?" for case in cases}))


def _reasons(declined: Iterable[CaseResult]) -> list[str]:
    said = []
    for case in declined:
        left = [node for session in case.sessions.values() for node in session.left_on_cpu]
        own = [node.reason for node in left if node.reason and node.operator == operator(case)]
        # With no node left on the CPU, it was the plugin or the runtime that refused the model.
        said += own if left else [each.message for each in case.findings if each.severity == "error"][:1]
    said = [shortened(text, _LONGEST_REASON) for text in said]
    examples = {without_names(text): text for text in said}
    return [examples[key] for key, _ in Counter(map(without_names, said)).most_common(_MOST_REASONS)]


def shortened(text: str, longest: int) -> str:
    """Cut the middle, since a provider's preamble comes first and its cause last."""
    text = " ".join(text.split())
    if len(text) <= longest:
        return text
    return f"{text[: longest // 4]} … {text[longest // 4 - longest :]}"


def _cpu_work(case: CaseResult) -> dict[str, float]:
    return (case.test.cpu_work if case.test else None) or {}


def models_table(cases: Sequence[CaseResult]) -> Table:
    rows = []
    for case in cases:
        session = next(iter(case.sessions.values()), None)
        share = session.work_share if session else None
        work = Counter(_cpu_work(case))
        left = ", ".join(name for name, _ in work.most_common(3))
        outcome = (case.outcome or case.verdict).replace("_", " ")
        rows.append([case.id, outcome, phrases.NONE if share is None else format_share(share), left])
    return Table(["model", "outcome", "work on the provider", "left on the CPU"], rows)


def cpu_work_table(cases: Sequence[CaseResult]) -> Table:
    shares: dict[str, list[float]] = {}
    for case in cases:
        for name, share in _cpu_work(case).items():
            shares.setdefault(name, []).append(share)
    names = sorted(shares, key=lambda name: -sum(shares[name]))[:_MOST_OPERATORS]
    rows = [[name, f"{len(shares[name]):,}", format_share(sum(shares[name]) / len(cases))] for name in names]
    header = ["operator", "models", "work left on the CPU, mean of all models"]
    return Table(header, rows, "What to implement next")


def causes(failing: Sequence[CaseResult], right: Sequence[CaseResult]) -> dict[str, list[CaseResult]]:
    """Group wrong answers by operator and condition. Operators that share a condition are named together."""
    matches, shared = by_operator(right), dict[str, list[CaseResult]]()
    for name, own in by_operator(failing).items():
        for when, cases in conditions(own, matches.get(name, [])).items():
            shared.setdefault(when if when.startswith("with ") else f"{name} {when}", []).extend(cases)
    return {
        f"{operators_of(own)} {when}" if when.startswith("with ") else when: own
        for when, own in shared.items()
    }


def operators_of(cases: Iterable[CaseResult]) -> str:
    names = list(by_operator(cases))
    more = len(names) - _MOST_OPERATORS
    return ", ".join(names[:_MOST_OPERATORS]) + (f" and {more} more" if more > 0 else "")
