"""What the runtime's profiler trace says that operators cost."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from orchestra._protocol.sessions import CPU_PROVIDER
from orchestra._result.session import NodeCost, OperatorCost, Profile
from orchestra.plugin import Node

TraceEvent = Mapping[str, Any]

_KERNEL = "_kernel_time"
_TICK_S = 1e-6
_COPIES = ("MemcpyToHost", "MemcpyFromHost")  # The runtime adds them; they are no nodes of the model.


def summarise(events: Sequence[TraceEvent], trace: str, requests: int, provider: str) -> Profile:
    """Of the last `requests` only: those before them warmed the session up."""
    starts = sorted(event["ts"] for event in events if event.get("name") == "model_run")[-requests:]
    kernels = [
        event
        for event in events
        if starts
        and event.get("cat") == "Node"
        and event["name"].endswith(_KERNEL)
        and event["ts"] >= starts[0]
    ]
    operators: dict[tuple[str, str], list[int]] = defaultdict(list)
    on_cpu: Counter[tuple[str, str]] = Counter()
    for event, ticks in _own_ticks(kernels):
        operator, ran_on = event["args"].get("op_name", ""), event["args"].get("provider", "")
        operators[operator, ran_on].append(ticks)
        if ran_on == CPU_PROVIDER != provider and operator not in _COPIES:
            on_cpu[event["name"].removesuffix(_KERNEL), operator] += ticks
    total = sum(map(sum, operators.values())) or 1
    costs = [
        OperatorCost(
            operator=operator,
            provider=ran_on,
            seconds=sum(calls) * _TICK_S,
            share=sum(calls) / total,
            calls=len(calls),
        )
        for (operator, ran_on), calls in operators.items()
    ]
    return Profile(
        trace=trace,
        requests=len(starts) or requests,
        operators=sorted(costs, key=lambda cost: -cost.seconds),
        cpu_nodes=[
            NodeCost(name=name, operator=operator, seconds=ticks * _TICK_S, share=ticks / total)
            for (name, operator), ticks in on_cpu.most_common()
        ],
    )


def kernels_run(events: Sequence[TraceEvent]) -> list[Node]:
    """Give each node that ran, once. A partition that was compiled is one node."""
    kernels = (event for event in events if event.get("cat") == "Node" and event["name"].endswith(_KERNEL))
    nodes = (
        Node(
            name=event["name"].removesuffix(_KERNEL),
            operator=event["args"].get("op_name", ""),
            provider=event["args"].get("provider", ""),
        )
        for event in kernels
    )
    return [node for node in dict.fromkeys(nodes) if node.operator not in _COPIES]


def _own_ticks(kernels: list[TraceEvent]) -> Iterator[tuple[TraceEvent, int]]:
    """A Loop or an If spans the nodes of its body, whose time must not count twice."""
    ordered = sorted(kernels, key=lambda event: (event["tid"], event["ts"], -event["dur"]))
    own = [event["dur"] for event in ordered]
    enclosing: list[int] = []
    for index, event in enumerate(ordered):
        while enclosing and not _spans(ordered[enclosing[-1]], event):
            enclosing.pop()
        if enclosing:
            own[enclosing[-1]] -= event["dur"]
        enclosing.append(index)
    return zip(ordered, (max(0, ticks) for ticks in own), strict=True)


def _spans(outer: TraceEvent, inner: TraceEvent) -> bool:
    return bool(outer["tid"] == inner["tid"] and inner["ts"] + inner["dur"] <= outer["ts"] + outer["dur"])
