"""The result of a run. These classes mirror `result.json`, field for field."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from orchestra._records.codec import encode
from orchestra._records.comparison import Comparison
from orchestra._records.soak import SoakResult
from orchestra.plugin import Finding

FORMAT = 1

EXIT_CODES = {"crashed": 3, "refused": 2, "fail": 1, "interrupted": 130, "inconclusive": 4, "pass": 0}
"""In order of precedence."""

_PLANNED = {
    *("model", "provider", "device", "stand_in", "requested", "runtime_version", "versions", "chain"),
    *("session_config", "run_config", "session_options", "fixed_dims", "concurrency", "tensors"),
}


def place(provider: str, device: str) -> str:
    return provider if device.lower() in ("", provider) else f"{provider} {device}"


def worst(verdicts: Iterable[str]) -> str:
    return min(verdicts, key=list(EXIT_CODES).index, default="pass")


@dataclass(kw_only=True)
class TensorResult:
    shape: list[int | str | None] | None
    dtype: str = ""
    role: str = ""
    memory: str = "host"
    preallocated: bool = False


@dataclass(kw_only=True)
class OutputCheck:
    """The worst that one output did, over every lane, set of inputs and moment checked."""

    verdict: str
    reason: str = ""
    max_abs_error: float | None = None
    max_rel_error: float | None = None
    cosine: float | None = None
    worst_index: list[int] | None = None
    rtol: float | None = None
    atol: float | None = None
    min_cosine: float | None = None


@dataclass(kw_only=True)
class Location:
    """What `verify --locate` found. When `node` is None, or `fails_alone` is false, `reason` says why."""

    node: str | None = None
    """Its name, or its first output's when it has none."""
    index: int | None = None
    operator: str = ""
    tensor: str = ""
    difference: str = ""
    cause: str = ""
    """`node`, `combination` or `amplified`."""
    also_wrong: list[str] = field(default_factory=list)
    vanishes_when_exposed: bool = False
    folder: str | None = None
    """The saved test case, relative to the run folder."""
    operators: list[str] = field(default_factory=list)
    """Of each node in the saved case."""
    fails_alone: bool = False
    reason: str = ""
    probes: int = 0
    crashes: list[str] = field(default_factory=list)


@dataclass(kw_only=True)
class VerifyResult:
    verdict: str = "skipped"
    reason: str = ""
    reference: str = ""
    precision: str = ""
    required: bool = False
    """Whether the user asked for the check, so that an undecided one makes the run inconclusive."""
    synthetic_inputs: bool = True
    checks: int = 0
    outputs: dict[str, OutputCheck] = field(default_factory=dict)
    evidence: str | None = None
    """Where the failing inputs were saved, relative to the run folder."""
    location: Location | None = None


@dataclass(kw_only=True)
class ThresholdResult:
    require: str
    verdict: str
    value: float | None
    message: str


@dataclass(kw_only=True)
class ShapeResult:
    label: str
    tensors: dict[str, TensorResult]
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
class Ranking:
    metric: str
    """`highest_rate_per_s`, `p50_s` or `throughput_per_s`."""
    winners: list[str] = field(default_factory=list)
    """The cases of rank 1. The first has the best figure, and the files are written for it."""
    config: str | None = None
    """Relative to the run folder, as is `python`."""
    python: str | None = None
    scores: dict[str, float] = field(default_factory=dict)
    """The metric, for each ranked case."""
    unranked: dict[str, str] = field(default_factory=dict)
    """Why, for each other case."""


@dataclass(kw_only=True)
class SessionResult:
    model: str = ""
    provider: str = ""
    device: str = ""
    stand_in: bool = False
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
    """What the measuring loop itself spends on each request. About a third of it is inside the latency."""
    drift: float | None = None
    too_few_samples: list[str] = field(default_factory=list)
    histogram: dict[str, Any] | None = None
    by_shape: list[ShapeResult] = field(default_factory=list)
    verify: VerifyResult = field(default_factory=VerifyResult)
    require: list[str] = field(default_factory=list)
    thresholds: list[ThresholdResult] = field(default_factory=list)
    compile: CompileResult | None = None
    interference: Interference | None = None
    profile: Profile | None = None


@dataclass(kw_only=True)
class MemoryResult:
    verdict: str = "skipped"
    peak_rss_bytes: int = 0


@dataclass(kw_only=True)
class _Judged:
    verdict: str = "pass"
    findings: list[Finding] = field(default_factory=list)

    def _note(self, findings: Iterable[Finding], verdict: str = "pass") -> None:
        self.findings += [finding for finding in dict.fromkeys(findings) if finding not in self.findings]
        self.verdict = worst([self.verdict, verdict])


@dataclass(kw_only=True)
class CaseResult(_Judged):
    id: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    """Its value for each key of the matrix."""
    rank: int | None = None
    """Tied cases share a rank."""
    alone: bool = False
    """It ran one session by itself, as the baseline for `interference`."""
    outcome: str | None = None
    """Only for a case in a tree of ONNX test cases, as are `known` and `operators`."""
    known: bool = False
    """It did not match, as `--known` expects, so its verdict is a pass."""
    operators: list[str] = field(default_factory=list)
    restarts: int = 0
    window_s: float = 0.0
    suspended_s: float = 0.0
    cpu_s: float = 0.0
    cpu_cores: float | None = None
    """The workers' CPU time over the timed window's length."""
    memory: MemoryResult = field(default_factory=MemoryResult)
    soak: SoakResult | None = None
    sessions: dict[str, SessionResult] = field(default_factory=dict)


@dataclass(kw_only=True)
class Result(_Judged):
    """The outcome of a run. Its attributes are the fields of `result.json`."""

    format: int = FORMAT
    command: str = "run"
    source: str = ""
    folder: str | None = None
    started: str = ""
    finished: str | None = None
    host: dict[str, Any] = field(default_factory=dict)
    cases: list[CaseResult] = field(default_factory=list)
    comparison: Comparison | None = None
    ranking: Ranking | None = None

    @property
    def exit_code(self) -> int:
        """What the command would exit with."""
        terminated = any(finding.code == "terminated" for finding in self.findings)
        return 143 if self.verdict == "interrupted" and terminated else EXIT_CODES[self.verdict]

    def to_dict(self) -> dict[str, Any]:
        """The document that `--json` prints."""
        document: dict[str, Any] = {"format": self.format, **encode(self)}
        if self.command == "plan":
            for case in document["cases"]:
                for name in case.keys() - {"id", "settings", "verdict", "findings", "sessions"}:
                    del case[name]
                for session in case["sessions"].values():
                    for name in session.keys() - _PLANNED:
                        del session[name]
        return document
