"""Verdicts on where a session's work ran."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from orchestra._protocol.placement import Division
from orchestra._result.placement import LeftNode
from orchestra._result.session import SessionResult
from orchestra._result.verdicts import Judgement
from orchestra.plugin import CPU_PROVIDER, Finding

_LEAST_AUTO_SHARE = 0.5
_MOST_CAUSES = 6
_MOST_OPERATORS = 8
_ROUNDING = 1e-9
_ALLOW = 'cpu_nodes = "allow" accepts it as it is.'


@dataclass(frozen=True)
class Cause:
    """The nodes that are on the CPU for one reason."""

    reason: str | None
    remedy: str | None
    nodes: list[LeftNode]

    @property
    def operators(self) -> str:
        return _counted(Counter(node.operator for node in self.nodes))


def causes(left: Iterable[LeftNode]) -> list[Cause]:
    """Group nodes by their reason, the commonest first, and those without one last."""
    groups: dict[tuple[str | None, str | None], list[LeftNode]] = {}
    for node in left:
        groups.setdefault((node.reason, node.remedy), []).append(node)
    found = [Cause(reason, remedy, nodes) for (reason, remedy), nodes in groups.items()]
    return sorted(found, key=lambda cause: (cause.reason is None, -len(cause.nodes)))


def format_share(share: float) -> str:
    """Never round to all or nothing."""
    if 0 < share < 0.01:
        return "<1%"
    if 0.99 < share < 1:
        return ">99%"
    return f"{math.floor(share * 100 + 0.5)}%"


def judge_placement(
    session: SessionResult, cpu_nodes: str, division: Division | None, unproved: str = ""
) -> list[Finding]:
    """Judge by `cpu_nodes`, as the config spells it. With no `division`, only "forbid" limits the CPU."""
    provider = session.chain[0]["name"]
    if provider == CPU_PROVIDER:
        return []
    if session.nodes is not None and not session.nodes.get(provider):
        message = f"{provider} took no node, so any figure would be another provider's"
        left = [f"Left on the CPU: {_counted(session.cpu_operators)}."] if session.cpu_operators else []
        return [Finding(code="no_nodes", message=message, hint="\n".join(left + reasons_in_words(session)))]
    if session.nodes is None and not unproved and cpu_nodes != "forbid":  # Or the runtime enforces it.
        unproved = f"ONNX Runtime {session.runtime_version} did not say which provider took each node"
    findings = _judge_split(session, cpu_nodes, division)
    if unproved:
        message = f"nothing proves that the device ran the model: {unproved}"
        if cpu_nodes == "allow":
            findings.append(Finding(code="nodes_unproved", severity="warning", message=message))
        else:
            findings.append(Finding(code="nodes_unknown", severity="warning", message=message, hint=_ALLOW))
    return findings


def _judge_split(session: SessionResult, cpu_nodes: str, division: Division | None) -> list[Finding]:
    nodes, provider = session.nodes or {}, session.chain[0]["name"]
    on_cpu = bool(session.cpu_operators or (division and division.cpu.least))
    verdict, broken = _against_limit(cpu_nodes, division, on_cpu=on_cpu)
    if not session.cpu_operators and verdict == "pass":
        return []
    parts = []
    if session.cpu_operators:
        count = f"{nodes[CPU_PROVIDER]} of {sum(nodes.values())} nodes"
        parts.append(f"{count} run on the CPU provider: {_counted(session.cpu_operators)}")
    if division:
        parts.append(f"{provider} does {_amount(division, verdict)}")
    finding = Finding(code="cpu_nodes", severity="info", message="; ".join(parts))
    hints = reasons_in_words(session)
    if verdict == "fail":
        finding = replace(finding, key="cpu_nodes", severity="error")
        hints.append(broken)
    elif verdict == "inconclusive":
        finding = replace(finding, code="cpu_share_unknown", key="cpu_nodes", severity="warning")
        hints.append(f"It cannot be told whether this holds. {broken}")
    elif cpu_nodes == "allow":
        finding = replace(finding, severity="warning")
    return [replace(finding, hint="\n".join(filter(None, hints)))]


def _against_limit(cpu_nodes: str, division: Division | None, *, on_cpu: bool) -> tuple[Judgement, str]:
    """Give the verdict, and the rule to quote if it is no pass."""
    limit = float(cpu_nodes[:-1]) / 100 if cpu_nodes.endswith("%") else None
    if cpu_nodes == "forbid" or limit == 0:
        return "fail" if on_cpu else "pass", ""
    if cpu_nodes == "allow" or division is None:
        return "pass", ""
    if limit is None:
        best_case_meets_limit = division.provider.most >= _LEAST_AUTO_SHARE - _ROUNDING
        worst_case_meets_limit = division.provider.least >= _LEAST_AUTO_SHARE - _ROUNDING
        rule = f"By default the provider must do half of the work. {_ALLOW}"
    else:
        best_case_meets_limit = division.cpu.least <= limit + _ROUNDING
        worst_case_meets_limit = division.cpu.most <= limit + _ROUNDING
        rule = f"At most {cpu_nodes} of the work may be left on the CPU."
    if worst_case_meets_limit:
        return "pass", rule
    if best_case_meets_limit:
        return "inconclusive", rule
    return "fail", rule


def _amount(division: Division, verdict: Judgement) -> str:
    share = division.provider
    pieces = "1 partition" if division.partitions == 1 else f"{division.partitions} partitions"
    if share.estimate is None:
        return f"a share of the work that a compiled model does not show, in {pieces}"
    if verdict == "inconclusive":
        between = f"between {format_share(share.least)} and {format_share(share.most)}"
        return f"{between} of the work (nodes without a name of their own cannot be told apart), in {pieces}"
    return f"{format_share(share.estimate)} of the work, in {pieces}"


def reasons_in_words(session: SessionResult) -> list[str]:
    explained = [cause for cause in causes(session.left_on_cpu) if cause.reason]
    lines = [f"{c.operators}: {c.reason}. {c.remedy or ''}".strip() for c in explained[:_MOST_CAUSES]]
    if more := len(explained) - len(lines):
        lines.append(f"The full report has {more} more.")
    return lines


def _counted(counts: Mapping[str, int]) -> str:
    commonest = Counter(counts).most_common(_MOST_OPERATORS)
    text = ", ".join(f"{name} x{count}" if count > 1 else name for name, count in commonest)
    return f"{text} and {more} more" if (more := len(counts) - len(commonest)) else text
