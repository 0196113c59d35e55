"""What the preparer and the core say to each other while looking for the node at fault."""

from __future__ import annotations

from dataclasses import dataclass

from orchestra._protocol.answers import Feed, VerifySettings
from orchestra._protocol.command import Command
from orchestra._protocol.preparer import SessionDescription
from orchestra._protocol.sessions import SessionJob
from orchestra._result.outputs import Layer, Location
from orchestra.plugin import Finding, Plan


@dataclass(frozen=True, kw_only=True)
class Probe:
    """A model to load on the provider and run once."""

    plan: Plan
    feed: Feed
    answer_path: str
    fresh: bool = False
    """Whether it needs a process that has run nothing else."""


@dataclass(frozen=True, kw_only=True)
class SearchStep:
    """The next probe, or the search's result."""

    probe: Probe | None = None
    location: Location | None = None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Locate(Command[SearchStep]):
    """Start a search, which `LocateNext` continues."""

    session: SessionDescription
    job: SessionJob
    settings: VerifySettings
    scratch: str
    folder: str


@dataclass(frozen=True, eq=False, repr=False)
class LocateNext(Command[SearchStep]):
    error: Finding | None
    """Why the last probe gave no answer."""


@dataclass(frozen=True, eq=False, repr=False)
class ChartLayers(Command[list[Layer]]):
    settings: VerifySettings
    feeds: tuple[Feed, ...]
