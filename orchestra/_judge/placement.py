"""Verdicts on where a session's nodes ran."""

from __future__ import annotations

from orchestra._protocol.sessions import CPU_PROVIDER
from orchestra._result.session import SessionResult
from orchestra.plugin import Finding


def placement_findings(session: SessionResult, *, forbid_cpu: bool) -> list[Finding]:
    provider = session.chain[0]["name"]
    if provider == CPU_PROVIDER:
        return []
    if session.nodes is None:
        message = (
            f"ONNX Runtime {session.runtime_version} cannot say which provider took each node, "
            f"so nothing proves that {provider} ran the model"
        )
        hint = 'Use a later runtime, or cpu_nodes = "forbid", which makes it refuse any node on the CPU.'
        return (
            []
            if forbid_cpu
            else [Finding(code="nodes_unknown", severity="warning", message=message, hint=hint)]
        )
    left = ", ".join(
        f"{name} x{count}" if count > 1 else name for name, count in session.cpu_operators.items()
    )
    if not session.nodes.get(provider):
        return [
            Finding(
                code="no_nodes",
                message=f"{provider} took no node, so any figure would be another provider's",
                hint=f"Left on the CPU: {left}." if left else "",
            )
        ]
    if not left:
        return []
    return [
        Finding(
            code="cpu_nodes",
            severity="error" if forbid_cpu else "info",
            key="cpu_nodes" if forbid_cpu else "",
            message=f"{session.nodes[CPU_PROVIDER]} of {sum(session.nodes.values())} nodes run on the CPU "
            f"provider: {left}",
        )
    ]
