"""Where each session's work ran, and why some of it is on the CPU."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from orchestra._judge.placement import causes, format_share
from orchestra._report.content import phrases
from orchestra._report.content.labels import sessions
from orchestra._report.content.sections import tensors
from orchestra._report.document import Section, Strip, StripPart, Table, TableRow, section
from orchestra._result.placement import Stretch
from orchestra._result.run import Result
from orchestra._result.session import SessionResult

_MOST_PARTS = 400


def placement(result: Result) -> Section:
    rows = [
        [
            *(label, session.model, _nodes(session), _work(session)),
            *(phrases.NONE if session.partitions is None else str(session.partitions), _left(session)),
        ]
        for label, _, session in sessions(result)
    ]
    table = Table(["session", "model", "nodes by provider", "work", "partitions", "left on the CPU"], rows)
    drawn: dict[str, Strip] = {}
    for label, _, session in sessions(result):
        if session.running_order:  # The cases of a matrix mostly repeat each other.
            drawn.setdefault(repr(session.running_order), _strip(label, session))
    reasons = Table(
        ["session", "operators", "nodes", "reason", "remedy"], list(_reasons(result)), "On the CPU"
    )
    return section("Placement", table, *drawn.values(), reasons, *tensors(result).blocks)


def _reasons(result: Result) -> Iterator[TableRow]:
    for label, _, session in sessions(result):
        for cause in causes(session.left_on_cpu):
            names = phrases.listed([node.node for node in cause.nodes if node.node]) or phrases.NONE
            yield [label, cause.operators, names, cause.reason or "none given", cause.remedy or phrases.NONE]


def _strip(label: str, session: SessionResult) -> Strip:
    own, order = session.chain[0]["name"], session.running_order
    shown = f"the first {_MOST_PARTS} of {len(order):,} turns" if len(order) > _MOST_PARTS else "partitions"
    parts = [
        StripPart(
            group=each.provider, weight=each.work_share, text=_described(each), leads=each.provider == own
        )
        for each in order[:_MOST_PARTS]
    ]
    return Strip(f"{label}: {shown} in running order, as wide as their work", parts)


def _described(stretch: Stretch) -> str:
    count = phrases.counted(sum(stretch.operators.values()), "node")
    return f"{count}, {format_share(stretch.work_share)}: {phrases.listed(list(stretch.operators))}"


def _work(session: SessionResult) -> str:
    return phrases.NONE if session.work_share is None else format_share(session.work_share)


def _nodes(session: SessionResult) -> str:
    return phrases.nodes(session) if session.nodes is None else _counted(session.nodes, "\n")


def _left(session: SessionResult) -> str:
    return _counted(session.cpu_operators, ", ")


def _counted(counts: Mapping[str, int], separator: str) -> str:
    return separator.join(f"{name}: {count:,}" for name, count in counts.items()) or phrases.NONE
