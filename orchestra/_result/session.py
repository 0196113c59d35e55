"""One session's part of a result."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from orchestra._result.accuracy import AccuracyResult, OriginalModel
from orchestra._result.outputs import VerifyResult
from orchestra._result.placement import LeftNode, Stretch
from orchestra._result.steps import GenerationResult, StepErrors, StreamResult
from orchestra._result.verdicts import Judgement


def place(provider: str, device: str) -> str:
    return provider if device.lower() in ("", provider) else f"{provider} {device}"


@dataclass(kw_only=True)
class TensorResult:
    shape: list[int | str | None] | None
    dtype: str = ""
    role: str = ""
    memory: str = "host"
    preallocated: bool = False


@dataclass(kw_only=True)
class ThresholdResult:
    require: str
    verdict: Judgement
    value: float | None
    message: str
    missed_by_shapes: list[str] = field(default_factory=list)
    """Where shapes rotate, the label of each that would miss the limit by itself."""


@dataclass(kw_only=True)
class ShapeResult:
    label: str
    tensors: dict[str, TensorResult]
    first_request_s: float | None = None
    kept_bytes: int | None = None
    """How much more memory the process held after this shape's first requests. None for the first shape."""
    requests: int = 0
    latency_s: dict[str, float] | None = None
    histogram: dict[str, Any] | None = None


@dataclass(kw_only=True)
class RateTrial:
    rate_per_s: float
    passed: bool
    requests: int
    dropped: int
    latency_s: dict[str, float] | None


@dataclass(kw_only=True)
class PacingResult:
    """Open-loop load. A session's latency is then the time in the queue plus the time in service."""

    rate_per_s: float | None
    arrivals: str
    max_wait_s: float = 0.0
    offered_per_s: float | None = None
    service_s: dict[str, float] | None = None
    queue_s: dict[str, float] | None = None
    lag_s: dict[str, float] | None = None
    """How late requests started when a lane was free."""
    histograms: dict[str, Any] = field(default_factory=dict)
    highest_rate_per_s: float | None = None
    trials: list[RateTrial] = field(default_factory=list)


@dataclass(kw_only=True)
class CompileResult:
    path: str
    cached: bool
    cold_load_s: float
    """Loading and compiling the original model, whenever that was done."""
    warm_load_s: float | None = None
    size_bytes: int | None = None
    """Of the compiled model with its binaries."""


@dataclass(kw_only=True)
class PartResult:
    """Another model of a generation, such as its encoder. The fields are as a session's."""

    model: str
    nodes: dict[str, int] | None = None
    cpu_operators: dict[str, int] = field(default_factory=dict)
    partitions: int | None = None
    work_share: float | None = None
    left_on_cpu: list[LeftNode] = field(default_factory=list)
    load_s: float | None = None
    compile: CompileResult | None = None


@dataclass(kw_only=True)
class Interference:
    """A session in company, against itself alone. A ratio is together over alone."""

    alone_case: str
    alone_p50_s: float
    together_p50_s: float
    slowdown: float
    slowdown_interval: list[float] | None = None
    """None when a run was too short to give one."""
    throughput_ratio: float | None = None


@dataclass(kw_only=True)
class OperatorCost:
    operator: str
    provider: str
    seconds: float
    """Over all the profiled requests, as is `calls`."""
    share: float
    calls: int


@dataclass(kw_only=True)
class NodeCost:
    name: str
    operator: str
    seconds: float
    share: float


@dataclass(kw_only=True)
class Profile:
    """A separate pass with the runtime's profiler. Lists are costliest first."""

    trace: str
    """Relative to the run folder."""
    requests: int
    operators: list[OperatorCost] = field(default_factory=list)
    cpu_nodes: list[NodeCost] = field(default_factory=list)
    """What the provider left on the CPU. Empty when the CPU provider is the one asked for."""


@dataclass(kw_only=True)
class SessionResult:
    model: str = ""
    model_revision: str | None = None
    """The commit that an `hf:` model came from."""
    model_sha256: str | None = None
    """Of the model's file or, if it has several, of their hashes joined."""
    model_bytes: int | None = None
    original: OriginalModel | None = None
    """The model that this one was compared with."""
    provider: str = ""
    device: str = ""
    stand_in: bool = False
    simulated: bool = False
    """Whether it ran on a simulator or a virtual device, so that its timings are no device's."""
    requested: dict[str, str | None] = field(default_factory=dict)
    runtime_version: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    chain: list[dict[str, Any]] = field(default_factory=list)
    session_config: dict[str, str] = field(default_factory=dict)
    run_config: dict[str, str] = field(default_factory=dict)
    session_options: dict[str, Any] = field(default_factory=dict)
    fixed_dims: dict[str, int] = field(default_factory=dict)
    concurrency: int = 1
    nodes: dict[str, int] | None = None
    cpu_operators: dict[str, int] = field(default_factory=dict)
    partitions: int | None = None
    work_share: float | None = None
    """The provider's share of the work, estimated from operators and shapes."""
    left_on_cpu: list[LeftNode] = field(default_factory=list)
    running_order: list[Stretch] = field(default_factory=list)
    """Of a model that providers share."""
    tensors: dict[str, TensorResult] = field(default_factory=dict)
    copies_in_request: bool | None = None
    requests: int = 0
    """Those that succeeded."""
    errors: int = 0
    failures: dict[str, dict[str, int]] = field(default_factory=dict)
    """How often each error came, by when it came."""
    dropped: int = 0
    duration_s: float = 0.0
    throughput_per_s: float | None = None
    load_s: float | None = None
    first_request_s: float | None = None
    latency_s: dict[str, float] | None = None
    confidence: dict[str, list[float]] = field(default_factory=dict)
    """95% intervals for the percentiles and `throughput`, where the run was long enough for one."""
    pacing: PacingResult | None = None
    loop_cost_s: float | None = None
    """What Python adds to each request, over a C loop. Most of it is inside the latency."""
    worker: int | None = None
    """Sessions of a case with the same number ran in one process, and so shared its GIL."""
    isolation: str | None = None
    drift: float | None = None
    energy_per_request_j: float | None = None
    """Its device's mean power, over the requests a second of all the sessions on that device."""
    too_few_samples: list[str] = field(default_factory=list)
    histogram: dict[str, Any] | None = None
    by_shape: list[ShapeResult] = field(default_factory=list)
    generation: GenerationResult | None = None
    parts: dict[str, PartResult] = field(default_factory=dict)
    stream: StreamResult | None = None
    step_histograms: dict[str, Any] = field(default_factory=dict)
    """For a generation or a stream, the times of each few neighbouring steps."""
    step_errors: dict[str, StepErrors] = field(default_factory=dict)
    verify: VerifyResult = field(default_factory=VerifyResult)
    accuracy: AccuracyResult | None = None
    require: list[str] = field(default_factory=list)
    thresholds: list[ThresholdResult] = field(default_factory=list)
    compile: CompileResult | None = None
    interference: Interference | None = None
    profile: Profile | None = None
