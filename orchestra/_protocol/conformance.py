"""What the processes tell each other about a suite: a tree of ONNX test cases."""

from __future__ import annotations

from dataclasses import dataclass, field

from orchestra._base.findings import Verdict
from orchestra._protocol.answers import Answer, Feeds, Reference
from orchestra._protocol.sessions import Loaded
from orchestra._result.session import TensorResult
from orchestra.plugin import Finding, ModelInfo, Precision, Translation

OUTCOMES: dict[str, Verdict] = {
    "match": "pass",
    "differs": "fail",
    "inconclusive": "inconclusive",
    "unsupported": "fail",
    "not_offloaded": "fail",
    "error": "fail",
    "crashed": "crashed",
}
"""Each outcome's verdict, unless the case is a known failure."""


@dataclass(frozen=True, kw_only=True)
class CaseFiles:
    id: str
    """The folder's path from the root of the tree."""
    model: str
    data: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class CaseJob:
    """What differs from one case's job to the next."""

    model: ModelInfo
    translation: Translation
    feeds: Feeds


@dataclass(frozen=True, kw_only=True)
class Prepared:
    job: str = ""
    """A `CaseJob` as JSON, which the core passes on unread."""
    translation: Translation | None = None
    """None when the case cannot run, and `findings` says why."""
    findings: tuple[Finding, ...] = ()
    operators: tuple[str, ...] = ()
    references: tuple[Reference, ...] = ()
    precision: Precision = "fp32"


@dataclass(frozen=True, kw_only=True)
class Ran:
    loaded: Loaded | None = None
    tensors: dict[str, TensorResult] = field(default_factory=dict)
    answers: tuple[Answer, ...] = ()
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Comparison:
    answers: tuple[Answer, ...]
    references: tuple[Reference, ...]
    precision: Precision
