"""The commands that the preparer answers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from orchestra._protocol.answers import Feed, Feeds, Reference, Tolerance, VerifySettings
from orchestra._protocol.command import Command, Streaming
from orchestra._protocol.conformance import CaseFiles, Comparison, Prepared
from orchestra._protocol.contract import Examined, Trial
from orchestra._protocol.placement import Assignment, Division
from orchestra._protocol.probes import SearchStep
from orchestra._protocol.sessions import (
    Described,
    Opened,
    OpenRequest,
    Planned,
    PluginRef,
    SessionJob,
    Signature,
)
from orchestra._result.outputs import Layer, OutputCheck
from orchestra.plugin import Finding, ModelInfo, Plan, Precision, Translation


@dataclass(frozen=True)
class SessionDescription:
    """All that a session is planned from.

    Every command about a session carries it, so that a new preparer can take over from one that a reference
    has killed.
    """

    config: dict[str, Any]
    """As JSON."""
    request: OpenRequest
    opened: Opened

    @property
    def name(self) -> str:
        return self.request.settings.name


@dataclass(frozen=True)
class Describe(Command[Described]):
    plugin: PluginRef


@dataclass(frozen=True)
class CheckPresence(Command[list[Finding]]):
    request: OpenRequest
    opened: Opened


@dataclass(frozen=True)
class Examine(Command[Examined]):
    trial: Trial


@dataclass(frozen=True)
class OpenAndLeave(Command[Examined]):
    trial: Trial


@dataclass(frozen=True)
class WriteModels(Command[None]):
    graphs: dict[str, str]
    """By path, each in ONNX's text format."""


@dataclass(frozen=True)
class ReadModel(Command[None]):
    """Read a model ahead of its use."""

    source: str


@dataclass(frozen=True)
class ListFiles(Command[list[str]]):
    """Give the model's own file, and then those that it refers to."""

    source: str
    generate: dict[str, Any] | None
    """The session's table of that name, if the model is its decoder."""


@dataclass(frozen=True)
class ListData(Command[list[str]]):
    """Give the files that are read for a session's `data`, or refuse it as a run would."""

    config: dict[str, Any]


@dataclass(frozen=True)
class ReadSignature(Command[Signature]):
    source: str
    data: tuple[str, ...]


@dataclass(frozen=True)
class PlanSession(Command[Planned]):
    session: SessionDescription


@dataclass(frozen=True)
class TryInputs(Command[dict[str, int]]):
    """Run the guessed inputs on the reference, and give any sizes that must replace the guesses."""

    session: SessionDescription


@dataclass(frozen=True)
class DivideWork(Command[Division]):
    source: str
    shapes: dict[str, tuple[int, ...]]
    assignment: Assignment
    provider: str


@dataclass(frozen=True)
class TrySent(Command[None]):
    """Refuse if the reference rejects these feeds for values that were guessed."""

    session: SessionDescription
    feeds: tuple[Feed, ...]


@dataclass(frozen=True)
class Seal(Command[None]):
    """Note in a compiled model what it was compiled for."""

    path: str
    original: ModelInfo
    translation: Translation
    precision: Precision


@dataclass(frozen=True)
class ListCompiledNodes(Command[Assignment]):
    path: str
    provider: str


@dataclass(frozen=True)
class PlanCompiled(Command[Plan]):
    plugin: PluginRef
    plan: Plan
    path: str


@dataclass(frozen=True, kw_only=True)
class WriteFeeds(Command[Feeds]):
    session: SessionDescription
    seed: int
    folder: str
    one_sample: bool = False


@dataclass(frozen=True, kw_only=True)
class MakeReferences(Command[list[Reference]]):
    source: str
    feeds: tuple[Feed, ...]
    session: str
    custom_ops: str | None


@dataclass(frozen=True)
class ConvertInputs(Command[str | None]):
    """Write a feed in the types that the reference's model takes. Gives its path, if they differ."""

    settings: VerifySettings
    path: str


@dataclass(frozen=True, kw_only=True)
class SaveEvidence(Command[None]):
    source: str
    inputs: str
    expected: str
    actual: str
    folder: str


@dataclass(frozen=True)
class InferInputs(Command[dict[str, Any]]):
    """Give the inferred inputs as tables of a config."""

    session: SessionDescription


@dataclass(frozen=True, kw_only=True)
class Locate(Command[SearchStep]):
    """Start a search, which `LocateNext` continues."""

    session: SessionDescription
    job: SessionJob
    settings: VerifySettings
    scratch: str
    folder: str


@dataclass(frozen=True)
class ChartLayers(Command[list[Layer]]):
    settings: VerifySettings
    feeds: tuple[Feed, ...]


@dataclass(frozen=True)
class LocateNext(Command[SearchStep]):
    error: str
    """Why the last probe gave no answer, or nothing."""


@dataclass(frozen=True)
class WriteBlankModel(Command[None]):
    path: str


@dataclass(frozen=True)
class PrepareTests(Streaming[Prepared]):
    tests: dict[str, CaseFiles]
    """By the start of the paths of their tensor files."""
    config: dict[str, Any]
    request: OpenRequest
    opened: Opened


@dataclass(frozen=True)
class CompareTests(Streaming[dict[str, OutputCheck]]):
    comparisons: tuple[Comparison, ...]
    tolerance: Tolerance
