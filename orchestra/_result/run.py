"""The result of a run. These classes mirror `result.json`, field for field."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from orchestra._base.catalogue import verdict_of, with_effects
from orchestra._base.codec import encode
from orchestra._base.findings import Verdict
from orchestra._result.adaptation import Adaptation
from orchestra._result.comparison import Comparison
from orchestra._result.gauges import GaugeResult
from orchestra._result.session import (
    SessionResult,
)
from orchestra._result.soak import SoakResult
from orchestra._result.tests import SuiteFacts
from orchestra._result.verdicts import EXIT_CODES, worst
from orchestra.plugin import Finding

FORMAT = 1


_PLANNED = {
    "model_revision",
    *("model", "provider", "device", "stand_in", "requested", "runtime_version", "versions", "chain"),
    *("session_config", "run_config", "session_options", "fixed_dims", "concurrency", "tensors"),
}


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
class MemoryResult:
    peak_rss_bytes: int = 0


@dataclass(kw_only=True)
class _Judged:
    verdict: Verdict = "pass"
    findings: list[Finding] = field(default_factory=list)

    def _note(self, findings: Iterable[Finding], verdict: Verdict = "pass") -> None:
        """Add findings, with their effects. `verdict` is for a check that has no finding, such as a limit."""
        found = with_effects(findings, verdict)
        self._add(found, worst([verdict, verdict_of(found)]))

    def _add(self, findings: Iterable[Finding], verdict: Verdict) -> None:
        """Add what was judged when it was recorded. A later catalogue must not change a stored run."""
        self.findings += [finding for finding in dict.fromkeys(findings) if finding not in self.findings]
        self.verdict = worst([self.verdict, verdict])


@dataclass(kw_only=True)
class CaseResult(_Judged):
    id: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    """Its value for each key of the matrix."""
    rank: int | None = None
    """Tied cases share a rank."""
    script: str | None = None
    """Only for a measured case of a matrix: Python that makes its sessions. The winner's is `best.py`."""
    alone: bool = False
    """It ran one session by itself, as the baseline for `interference`."""
    share: bool = False
    """It only judged some of the first case's samples, on another machine of a lab."""
    outcome: str | None = None
    """Only for a case in a tree of ONNX test cases, as are `known`, `operators` and `test`."""
    known: bool = False
    """It did not match, as `--known` or the baseline expects, so its verdict is a pass."""
    operators: list[str] = field(default_factory=list)
    test: SuiteFacts | None = None
    machine: str | None = None
    """Only in a lab, as are `host` and `peers`: where it ran."""
    host: dict[str, Any] | None = None
    peers: list[str] | None = None
    """The machines whose figures can be set beside its own, since they are alike."""
    restarts: int = 0
    window_s: float = 0.0
    suspended_s: float = 0.0
    cpu_s: float = 0.0
    cpu_cores: float | None = None
    """The workers' CPU time over the timed window's length."""
    memory: MemoryResult = field(default_factory=MemoryResult)
    gauges: dict[str, GaugeResult] = field(default_factory=dict)
    """By name. Where several devices have a gauge, its source follows: `power (GPU.0)`."""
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
    adaptation: Adaptation | None = None
    ranking: Ranking | None = None
    rankings: dict[str, Ranking] = field(default_factory=dict)
    """In place of `ranking`, when a matrix ran on unlike machines: one for each set of `peers`."""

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
