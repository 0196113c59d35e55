"""The commands that prepare, run and compare ONNX test cases, and their answers."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from orchestra._protocol.answers import Answer, Feeds, Reference, Tolerance
from orchestra._protocol.command import Command, Streaming
from orchestra._protocol.conformance import CaseFiles
from orchestra._protocol.sessions import Loaded, Opened, OpenRequest, SessionJob
from orchestra._result.outputs import OutputCheck
from orchestra._result.session import TensorResult
from orchestra.plugin import Finding, ModelInfo, Precision, Translation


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


@dataclass(frozen=True, eq=False, repr=False)
class WriteBlankModel(Command[None]):
    path: str


@dataclass(frozen=True, eq=False, repr=False)
class PrepareTests(Streaming[Prepared]):
    tests: dict[str, CaseFiles]
    """By the start of the paths of their tensor files."""
    config: dict[str, Any]
    request: OpenRequest
    opened: Opened


@dataclass(frozen=True, eq=False, repr=False)
class RunTests(Streaming[Ran]):
    template: SessionJob
    jobs: tuple[str, ...]


@dataclass(frozen=True, eq=False, repr=False)
class CompareTests(Streaming[dict[str, OutputCheck]]):
    comparisons: tuple[Comparison, ...]
    tolerance: Tolerance
