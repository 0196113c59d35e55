"""Where a session's nodes run, and why."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from orchestra.plugin._provider import Finding

CPU_PROVIDER = "CPUExecutionProvider"
"""This is ONNX Runtime's name for the provider that takes whatever the others leave."""


@dataclass(frozen=True, kw_only=True)
class Node:
    """A node of the graph, as the runtime rewrote it, and the provider that runs it."""

    name: str
    """It is empty when the model gives none."""
    operator: str
    provider: str


@dataclass(frozen=True, kw_only=True)
class LogLine:
    """A line that the runtime or a library printed, without the runtime's prefix."""

    level: Literal["debug", "info", "warning", "error", "critical"]
    """A line with no prefix, such as the second of a message, has `info`."""
    text: str


@dataclass(frozen=True, kw_only=True)
class Reason:
    """A reason says why a node is on the CPU."""

    node: Node
    text: str
    """Leave the node's name out of it: nodes with the same text are reported together."""
    remedy: str = ""


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """This is what a plugin knows of where a session runs, beyond what the runtime says."""

    reasons: tuple[Reason, ...] = ()
    wants_verbose_log: bool = False
    """Set it to be asked again, with the log of another load, at the most verbose level and never timed."""
    nodes: tuple[Node, ...] | None = None
    """They replace the runtime's, for a provider that runs some of its own nodes on the CPU.

    Give those `CPU_PROVIDER`. The name of a node's first output may stand for its name. They are
    not believed if they take a node away from the runtime's CPU provider.
    """
    cpu_share: float = 0.0
    """Give the share of its work that the provider does on the CPU, if it cannot say which nodes."""
    unproved: str = ""
    """It says why the nodes that the provider took may not run on the device. The run is inconclusive."""
    findings: tuple[Finding, ...] = ()
    """An error fails the session."""
