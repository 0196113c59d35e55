"""Why TensorRT-RTX left a node on the CPU."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from orchestra.plugin import CPU_PROVIDER, Explanation, LogLine, Node, Plan, Reason
from orchestra_tensorrt_rtx.options import EXCLUDED

# The parser's error is four records: the operator, the node's name, an end mark, and the check that failed.
_REJECTION = re.compile(
    r"While parsing node number \d+ \[(?P<operator>\S+) -> .*\n(?:.*\n)?Node name: ?(?P<name>.*)\n"
    r"(?:.*\n){0,2}?.*In function (?P<function>\w+):?\n(?:\[\d+\] ?)?(?P<reason>.*)"
)


def explain(plan: Plan, nodes: Sequence[Node], log: Sequence[LogLine]) -> Explanation:
    left = [node for node in nodes if node.provider == CPU_PROVIDER]
    rejected = dict(_rejections(log))
    excluded = plan.settings.options.get(EXCLUDED, ())
    operators = dict.fromkeys([*excluded, *(operator for _, operator in rejected)])
    listed = ", ".join(f'"{operator}"' for operator in operators)
    remedy = "Export the model without it."
    if len(left) == len(nodes):
        remedy = f"That keeps the whole model off the GPU. To split it, set options.{EXCLUDED} = [{listed}]."
    reasons = []
    for node in left:
        if node.operator in excluded:
            reasons.append(Reason(node=node, text=f"{EXCLUDED} names it"))
        elif text := rejected.get((node.name, node.operator)):
            reasons.append(Reason(node=node, text=text, remedy=remedy))
    return Explanation(reasons=tuple(reasons))


def _rejections(log: Sequence[LogLine]) -> Iterator[tuple[tuple[str, str], str]]:
    for match in _REJECTION.finditer("\n".join(line.text for line in log)):
        reason = match["reason"].rstrip(". ")
        if reason == "false":  # The check of an operator that it never takes.
            reason = "the operator is not supported"
        yield (match["name"], match["operator"]), f"TensorRT's parser says, in {match['function']}: {reason}"
