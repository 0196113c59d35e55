"""The preparer's commands. Those of a feature that most runs do not use are in a module of their own."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from orchestra._protocol.answers import Feed, Feeds, Reference, VerifySettings
from orchestra._protocol.command import Command
from orchestra._protocol.placement import Assignment, Division
from orchestra._protocol.sessions import (
    Described,
    Opened,
    OpenRequest,
    Planned,
    PluginRef,
    Signature,
)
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


@dataclass(frozen=True, eq=False, repr=False)
class Describe(Command[Described]):
    plugin: PluginRef


@dataclass(frozen=True, eq=False, repr=False)
class CheckPresence(Command[list[Finding]]):
    request: OpenRequest
    opened: Opened


@dataclass(frozen=True, eq=False, repr=False)
class ReadModel(Command[None]):
    """Read a model ahead of its use."""

    source: str


@dataclass(frozen=True, eq=False, repr=False)
class ListFiles(Command[list[str]]):
    """Give the model's own file, and then those that it refers to."""

    source: str
    generate: dict[str, Any] | None
    """The session's table of that name, if the model is its decoder."""
    for_samples: bool = False
    """Whether to add the exporter's files on preprocessing and classes."""


@dataclass(frozen=True, eq=False, repr=False)
class DataFiles:
    by_path: dict[str, list[str]]
    """The files that are read through each entry of `data`, and through a folder in `preprocess`."""
    are_samples: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class ListData(Command[DataFiles]):
    """Give the files that are read for a session's `data`, or refuse it as a run would."""

    config: dict[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class ReadSignature(Command[Signature]):
    source: str
    data: tuple[str, ...]


@dataclass(frozen=True, eq=False, repr=False)
class PlanSession(Command[Planned]):
    session: SessionDescription


@dataclass(frozen=True, eq=False, repr=False)
class TryInputs(Command[dict[str, int]]):
    """Run the guessed inputs on the reference, and give any sizes that must replace the guesses."""

    session: SessionDescription


@dataclass(frozen=True, eq=False, repr=False)
class DivideWork(Command[Division]):
    source: str
    shapes: dict[str, tuple[int, ...]]
    assignment: Assignment
    provider: str


@dataclass(frozen=True, eq=False, repr=False)
class TrySent(Command[None]):
    """Refuse if the reference rejects these feeds for values that were guessed."""

    session: SessionDescription
    feeds: tuple[Feed, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Seal(Command[None]):
    """Note in a compiled model what it was compiled for."""

    path: str
    original: ModelInfo
    translation: Translation
    precision: Precision


@dataclass(frozen=True, eq=False, repr=False)
class ListCompiledNodes(Command[Assignment]):
    path: str
    provider: str


@dataclass(frozen=True, eq=False, repr=False)
class PlanCompiled(Command[Plan]):
    plugin: PluginRef
    plan: Plan
    path: str


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class WriteFeeds(Command[Feeds]):
    session: SessionDescription
    seed: int
    folder: str
    one_sample: bool = False


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MakeReferences(Command[list[Reference]]):
    source: str
    feeds: tuple[Feed, ...]
    session: str
    custom_ops: str | None


@dataclass(frozen=True, eq=False, repr=False)
class ConvertInputs(Command[str | None]):
    """Write a feed in the types that the reference's model takes. Gives its path, if they differ."""

    settings: VerifySettings
    path: str
    always: bool = False
    """Whether to write a copy even if they do not."""
    own_feed: str | None = None
    """A feed of the reference's model, for the inputs that only it has."""
    given: tuple[str, ...] = ()
    """Those of its inputs whose values the user chose."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SaveEvidence(Command[None]):
    source: str
    inputs: str
    expected: str
    actual: str
    folder: str


@dataclass(frozen=True, eq=False, repr=False)
class InferInputs(Command[dict[str, Any]]):
    """Give the inferred inputs as tables of a config."""

    session: SessionDescription
