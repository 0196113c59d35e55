"""What the core asks of its children, and what they answer."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from orchestra._records.result import TensorResult
from orchestra.plugin import Finding, Host, Plan, Precision, ProviderInfo, Settings, Tensor

CPU_PROVIDER = "CPUExecutionProvider"

SUSPEND_S = 2.0
"""A request never holds the GIL, so only a frozen process wakes this late."""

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


@dataclass(frozen=True, kw_only=True)
class OpenRequest:
    plugin: PluginRef
    settings: Settings


@dataclass(frozen=True, kw_only=True)
class Opened:
    host: Host
    absence: Finding | None = None
    counts_nodes: bool = True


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
    precision: Precision
    synthetic: bool


@dataclass(frozen=True, kw_only=True)
class Feed:
    """One set of inputs, as a tensor file."""

    label: str
    path: str
    recorded: str | None = None
    """The outputs that came with the inputs."""


@dataclass(frozen=True, kw_only=True)
class Feeds:
    timed: tuple[Feed, ...]
    check_only: tuple[Feed, ...] = ()
    """Inputs from `verify.inputs`, which are checked in place of the timed ones."""

    @property
    def checked(self) -> tuple[Feed, ...]:
        return self.check_only or self.timed


@dataclass(frozen=True, kw_only=True)
class SessionJob:
    plugin: PluginRef
    plan: Plan
    session_options: Mapping[str, Any] = field(default_factory=dict)
    custom_ops: str | None = None
    feeds: Feeds = Feeds(timed=())

    @property
    def name(self) -> str:
        return self.plan.settings.name


@dataclass(frozen=True, kw_only=True)
class Loaded:
    load_s: float
    nodes: dict[str, int] | None
    cpu_operators: dict[str, int]
    late_options: Mapping[str, Mapping[str, str]]
    findings: tuple[Finding, ...]


@dataclass(frozen=True, kw_only=True)
class Bound:
    first_request_s: float
    tensors: tuple[dict[str, TensorResult], ...]
    """For each timed feed."""
    copies_in_request: bool
    findings: tuple[Finding, ...]


@dataclass(frozen=True, kw_only=True)
class Answer:
    """What one lane got for one checked feed: a tensor file named for its content, or an error."""

    lane: int
    feed: int
    path: str = ""
    error: str = ""


@dataclass(frozen=True, kw_only=True)
class Pace:
    """Open-loop load for one session."""

    rate_per_s: float
    arrivals: str = "poisson"
    max_wait_s: float = 2.0
    seed: str = ""
    offset_s: float = 0.0
    """How long the session has been under load before this window."""
    behind_s: float = 0.0
    """How much of that time's arrivals are still to be sent, since every lane was busy."""


@dataclass(frozen=True, kw_only=True)
class Window:
    """A stretch of load. It ends at whichever limit comes first, or when the core says so."""

    name: str
    duration_s: float | None = None
    requests: int | None = None
    """For each session."""
    paces: dict[str, Pace] = field(default_factory=dict)
    """A session with none sends its requests back to back."""
    spool: str | None = None
    """A file to add every latency to."""


@dataclass(frozen=True, kw_only=True)
class SessionTick:
    """What a session did since the last tick."""

    latencies: dict[str, Any]
    """A histogram, as JSON, for each shape label."""
    errors: dict[str, int]
    elapsed_s: float
    parts: dict[str, Any] = field(default_factory=dict)
    """In open loop, histograms of `service`, `queue` and `lag`."""
    dropped: int = 0
    stalled_s: float = 0.0
    """How long the slowest lane has gone without finishing a request."""
    behind_s: float = 0.0
    """In the last tick of an open-loop window: how long after its end the first lane came free."""


@dataclass(frozen=True, kw_only=True)
class Tick:
    sessions: dict[str, SessionTick]
    elapsed_s: float
    cpu_s: float
    suspended_s: float = 0.0


@dataclass(frozen=True, kw_only=True)
class WorkerUsage:
    heap_bytes: int | None
    device_bytes: dict[str, int]
    """By device, since sessions may share one."""


@dataclass(frozen=True, kw_only=True)
class Reference:
    """The outputs that one feed should give."""

    path: str | None = None
    """None when there are none, and `reason` says why."""
    reason: str = ""
    recorded: tuple[str, ...] = ()
    """Outputs that came with the inputs, rather than being computed."""
    unstable: tuple[str, ...] = ()
    """Outputs that differed between two runs of the reference, for which `reason` is the likely cause."""


@dataclass(frozen=True, kw_only=True)
class Tolerance:
    """What the user set. None leaves it to the precision."""

    rtol: float | None = None
    atol: float | None = None
    cosine: float | None = None
