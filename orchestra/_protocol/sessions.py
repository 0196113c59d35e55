"""What the core asks of its children, and what they answer."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from orchestra._base.digests import FileVersion
from orchestra._protocol.answers import Feeds
from orchestra._protocol.placement import Assignment
from orchestra._protocol.programs import Program
from orchestra._result.session import TensorResult
from orchestra._result.steps import GenerationResult, StreamResult
from orchestra.plugin import CPU_PROVIDER as CPU_PROVIDER
from orchestra.plugin import Chip, Finding, Host, Plan, Precision, ProviderInfo, Settings, Tensor

COMPILER_ENTRIES = {"session.compile_only": "1", "session.disable_model_compile": "0"}
"""What the runtime's `ModelCompiler` adds to the context entries."""


def context_entries(path: str, *, embed: bool) -> dict[str, str]:
    return {"ep.context_enable": "1", "ep.context_file_path": path, "ep.context_embed_mode": str(int(embed))}


@dataclass(frozen=True, kw_only=True)
class PluginRef:
    """Enough to import a plugin in an interpreter where it is not installed."""

    name: str
    target: str
    distribution: str = ""
    version: str = ""
    packages: Mapping[str, str] = field(default_factory=dict, compare=False)
    """The folder that holds each top-level package of the plugin's distribution."""


@dataclass(frozen=True, kw_only=True)
class Described:
    plugin: PluginRef
    info: ProviderInfo
    chips: tuple[Chip, ...] = ()


@dataclass(frozen=True, kw_only=True)
class OpenRequest:
    plugin: PluginRef
    settings: Settings
    custom_ops: str | None = None


@dataclass(frozen=True, kw_only=True)
class Opened:
    host: Host
    absence: Finding | None = None
    counts_nodes: bool = True
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Signature:
    inputs: tuple[Tensor, ...]
    denotations: dict[str, list[str]]
    """For each input, that of each dimension."""
    restricted: tuple[str, ...]
    """The inputs whose shapes were limited when the model was compiled."""
    data_shapes: dict[str, dict[str, list[int]]]
    """For each data set that was asked about, the shapes of its inputs."""


@dataclass(frozen=True, kw_only=True)
class Planned:
    plan: Plan
    findings: tuple[Finding, ...]
    tensors: dict[str, TensorResult]
    model_files: tuple[str, ...]
    model_version: FileVersion
    """That of the model's own file, which this was planned for."""
    precision: Precision
    synthetic: bool
    guessed_sizes: bool = False
    revision: str | None = None
    program: Program | None = None
    parts: dict[str, Planned] = field(default_factory=dict)
    """The program's other models, such as an encoder."""
    generation: GenerationResult | None = None
    stream: StreamResult | None = None


@dataclass(frozen=True, kw_only=True)
class SessionJob:
    plugin: PluginRef
    plan: Plan
    session_options: Mapping[str, Any] = field(default_factory=dict)
    custom_ops: str | None = None
    feeds: Feeds = field(default_factory=Feeds)
    trace_prefix: str | None = None
    """Profile the session into a file with this prefix, until `ReadTrace`."""
    program: Program | None = None

    @property
    def name(self) -> str:
        return self.plan.settings.name


@dataclass(frozen=True, kw_only=True)
class Loaded:
    load_s: float
    nodes: dict[str, int] | None
    cpu_operators: dict[str, int]
    assignment: Assignment | None
    """None when the runtime records none, and on the CPU provider, where there is no question."""
    late_options: Mapping[str, Mapping[str, str]]
    findings: tuple[Finding, ...]


@dataclass(frozen=True, kw_only=True)
class FirstSent:
    input_bytes: int
    output_bytes: int
    heap_bytes: int | None


@dataclass(frozen=True, kw_only=True)
class Bound:
    first_request_s: float
    first_by_shape_s: dict[str, float] = field(default_factory=dict)
    """The first request of each shape, by its label."""
    tensors: tuple[dict[str, TensorResult], ...]
    """For each timed feed."""
    copies_in_request: bool
    findings: tuple[Finding, ...]
