"""Why QNN left a node on the CPU. It says so only in a verbose log."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from orchestra.plugin import CPU_PROVIDER, Explanation, LogLine, Node, Plan, Reason
from orchestra_qnn.options import OFFLOAD

_MEMBER = re.compile(r"Operator type: (\S+) Node name: (.*?) ?Node index: \d+")
_REASON = re.compile(r"REASON ?: ?(.*)")
_UNSUPPORTED = re.compile(r"Operators of type `\S+` are not supported by QNN EP")
_SOURCE = re.compile(r"\S+\.(?:cc|h):\d+ \w+ ")
_ABOUT_SHAPES = re.compile(r"cannot get shape|dynamic shape|static shape", re.IGNORECASE)
_CONVERSIONS = ("QuantizeLinear", "DequantizeLinear")
_OFFLOADED = "QNN leaves quantising the inputs and dequantising the outputs to the CPU"


def explain(plan: Plan, nodes: Sequence[Node], log: Sequence[LogLine]) -> Explanation:
    left = [node for node in nodes if node.provider == CPU_PROVIDER]
    # QNN is asked several times, and also names nodes that it takes later. Its last word counts.
    refusals = dict(_refusals(log))
    offloads = plan.settings.options.get(OFFLOAD, True) and len(left) < len(nodes)
    edges = len(plan.model.inputs) + len(plan.model.outputs)
    only_edges = len(left) <= edges and all(node.operator in _CONVERSIONS for node in left)
    unshaped = any(_ABOUT_SHAPES.search(refusals.get((node.name, node.operator), "")) for node in left)
    reasons = []
    for node in left:
        text = refusals.get((node.name, node.operator), "")
        if offloads and node.operator in _CONVERSIONS and (only_edges or "offload" in text.lower()):
            reasons.append(Reason(node=node, text=_OFFLOADED, remedy=f"Set options.{OFFLOAD} = false."))
        elif text:
            reasons.append(Reason(node=node, text=_cause(text, node), remedy=_remedy(text, plan, unshaped)))
    failed = any("SetupBackend failed" in line.text for line in log)
    return Explanation(reasons=tuple(reasons), wants_verbose_log=len(reasons) < len(left) and not failed)


def _refusals(log: Sequence[LogLine]) -> Iterator[tuple[tuple[str, str], str]]:
    """A refusal is a heading, a line for each node of the group, and then the reason."""
    members: list[tuple[str, str]] = []
    for line in log:
        if line.text.startswith("Validation "):
            members = []
        elif member := _MEMBER.fullmatch(line.text):
            members.append((member[2], member[1]))
        elif reason := _REASON.match(line.text):
            yield from ((key, reason[1]) for key in members)
            members = []


def _cause(text: str, node: Node) -> str:
    if unsupported := _UNSUPPORTED.search(text):
        return unsupported[0]
    text = _SOURCE.sub("", text)
    if node.name:
        text = re.sub(rf"(?<=[`'\" ]){re.escape(node.name)}(?=[`'\" .,]|$)", "…", text)
    return text.rstrip(". ")


def _remedy(text: str, plan: Plan, unshaped: bool) -> str:
    if _UNSUPPORTED.search(text):
        # Erf, for one, is taken only as a part of GELU.
        return (
            "With fixed shapes, QNN may take it in a pattern." if unshaped else "Export the model without it."
        )
    if not _ABOUT_SHAPES.search(text):
        return ""
    sizes: dict[str, int] = {}
    nameless = []
    for tensor in plan.model.inputs:
        fed = plan.model.feeds[0].get(tensor.name, ()) if plan.model.feeds else ()
        for size, value in zip(tensor.shape or (), fed, strict=False):
            if size is None:
                nameless.append(f'"{tensor.name}"')
            elif isinstance(size, str) and size not in plan.settings.fixed_dims:
                sizes.setdefault(size, value)
    remedies = []
    if sizes:
        keys = (name if re.fullmatch(r"[\w-]+", name, re.ASCII) else f'"{name}"' for name in sizes)
        table = ", ".join(f"{key} = {size}" for key, size in zip(keys, sizes.values(), strict=True))
        remedies.append(f"Fix {' and '.join(sizes)} to one size, as in dims = {{ {table} }}.")
    if nameless:
        remedies.append(f"Export the model with a fixed shape for {', '.join(dict.fromkeys(nameless))}.")
    return " ".join(remedies) or "A shape inside the model depends on its data. Export it with fixed shapes."
