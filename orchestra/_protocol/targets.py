"""What the preparer is asked about compiles and providers that most runs never meet."""

from __future__ import annotations

from dataclasses import dataclass

from orchestra._protocol.command import Command
from orchestra._protocol.sessions import PluginRef
from orchestra.plugin import Explanation, LogLine, Node, Plan


@dataclass(frozen=True, eq=False, repr=False)
class ExplainCompile(Command[Explanation]):
    """Ask the plugin why a compile left these nodes, or failed."""

    plugin: PluginRef
    plan: Plan
    nodes: tuple[Node, ...]
    log: tuple[LogLine, ...]


@dataclass(frozen=True, eq=False, repr=False)
class ListRuntimeProviders(Command[list[str]]):
    """Name every provider that ONNX Runtime knows of, whether or not this build has it."""
