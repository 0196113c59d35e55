"""The commands that prepare, run and compare ONNX test cases, and their answers."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from orchestra._protocol.answers import Answer, Feed, Feeds, Reference, Tolerance
from orchestra._protocol.command import Command, Streaming
from orchestra._protocol.conformance import CaseFiles
from orchestra._protocol.probes import SearchStep
from orchestra._protocol.sessions import Loaded, Opened, OpenRequest, SessionJob
from orchestra._result.outputs import OutputCheck
from orchestra._result.session import TensorResult
from orchestra._result.tests import SuiteFacts
from orchestra.plugin import Finding, ModelInfo, Precision, Translation


@dataclass(frozen=True, kw_only=True)
class CaseJob:
    """What differs from one case's job to the next."""

    model: ModelInfo
    translation: Translation
    feeds: Feeds


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What a test's answers are judged by."""

    tolerance: Tolerance = field(default_factory=Tolerance)
    precision: Precision = "fp32"
    """The coarser of the model's and the provider's."""
    arithmetic: Precision = "fp32"
    function_bits: int | None = None
    quantised: tuple[str, ...] = ()
    """The outputs of a generated QDQ test, whose limit is a number of steps."""


@dataclass(frozen=True, kw_only=True)
class Trial:
    """A model, its inputs, and the answers that it should give."""

    model: str
    feeds: tuple[Feed, ...]
    """If there are none, the inputs are in the data set beside the model."""
    references: tuple[Reference, ...] = ()
    """If there are none, the CPU provider gives them."""
    limits: Limits


@dataclass(frozen=True, kw_only=True)
class Prepared:
    job: str = ""
    """A `CaseJob` as JSON, which the core passes on unread."""
    translation: Translation | None = None
    """None when the case cannot run, and `findings` says why."""
    findings: tuple[Finding, ...] = ()
    operators: tuple[str, ...] = ()
    facts: SuiteFacts = field(default_factory=SuiteFacts)
    trial: Trial | None = None


@dataclass(frozen=True, kw_only=True)
class Ran:
    loaded: Loaded | None = None
    tensors: dict[str, TensorResult] = field(default_factory=dict)
    answers: tuple[Answer, ...] = ()
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Comparison:
    trial: Trial
    answers: tuple[Answer, ...]
    """None, if the model did not load or run."""
    ask_cpu: bool
    """Whether to try a failure on the CPU provider."""


@dataclass(frozen=True, kw_only=True)
class Compared:
    outputs: dict[str, OutputCheck] = field(default_factory=dict)
    on_cpu: str = ""
    """How the CPU provider fails too, if it does."""
    unspecified: str = ""
    """Why a wrong answer is no fault at the device's precision, if it is none."""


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
    suite: str


@dataclass(frozen=True, eq=False, repr=False)
class FreezeHeap(Command[None]):
    """Closing a session collects garbage, and walking every imported module takes longer than a test."""


@dataclass(frozen=True, eq=False, repr=False)
class RunTests(Streaming[Ran]):
    template: SessionJob
    jobs: tuple[str, ...]


@dataclass(frozen=True, eq=False, repr=False)
class CompareTests(Streaming[Compared]):
    comparisons: tuple[Comparison, ...]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class WriteSuite(Streaming[CaseFiles | None]):
    """Write a built-in suite as a tree of tests. There is an item for each, which is None if left out."""

    suite: str
    folder: str
    only: tuple[str, ...]
    count: int | None
    seed: int
    start: int = 0
    """How many items to skip, so as to get past one that killed the preparer."""


@dataclass(frozen=True, eq=False, repr=False)
class ListOperators(Command[list[list[str]]]):
    models: tuple[str, ...]


@dataclass(frozen=True, eq=False, repr=False)
class WeighOperators(Command[dict[str, float]]):
    """Give each operator's share of a model's work."""

    model: str
    shapes: dict[str, tuple[int, ...]]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Shrink(Command[SearchStep]):
    """Start to shrink a failure, which `ShrinkNext` continues."""

    trial: Trial
    job: SessionJob
    scratch: str
    folder: str
    most_probes: int
    seen: Finding | None = None
    """How it crashed or failed to load, which spares a worker from showing that again."""
    confirm: bool
    """Whether to try the result in a new process."""
    session_code: str
    """Python that makes `sessions[NAME]` of `model.onnx`."""
    versions: dict[str, str]


@dataclass(frozen=True, eq=False, repr=False)
class ShrinkNext(Command[SearchStep]):
    error: Finding | None
    """Why the last probe gave no answer."""
