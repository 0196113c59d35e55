"""A worker's commands. Those of a feature that most runs do not use are in a module of their own."""

from __future__ import annotations

from dataclasses import dataclass

from orchestra._protocol.answers import Answer, Feed, Watched
from orchestra._protocol.command import Command, Streaming
from orchestra._protocol.placement import Assignment
from orchestra._protocol.recipe import Recipe
from orchestra._protocol.sessions import Bound, FirstSent, Loaded, Opened, OpenRequest, SessionJob
from orchestra._protocol.windows import Tick, Window, WorkerUsage
from orchestra.plugin import Explanation, LogLine


@dataclass(frozen=True, eq=False, repr=False)
class Open(Command[list[Opened]]):
    requests: tuple[OpenRequest, ...]


@dataclass(frozen=True, eq=False, repr=False)
class ListVendors(Command[list[str]]):
    """Say who makes the provider of each listed device."""


@dataclass(frozen=True, eq=False, repr=False)
class Load(Command[Loaded]):
    job: SessionJob


@dataclass(frozen=True, eq=False, repr=False)
class MarkLog(Command[None]):
    """Print `LOG_MARK`, after whatever has been printed so far."""


@dataclass(frozen=True, eq=False, repr=False)
class ReadTrace(Command[Assignment]):
    session: str


@dataclass(frozen=True, eq=False, repr=False)
class Explain(Command[Explanation]):
    session: str
    log: tuple[LogLine, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Compile(Command[float]):
    """Write a compiled model, and give the seconds that it took."""

    job: SessionJob
    path: str
    embed: bool


@dataclass(frozen=True, eq=False, repr=False)
class SendFirst(Command[FirstSent]):
    """Send an unbound request for each feed, and keep nothing of it but its shapes."""

    session: str
    feeds: tuple[Feed, ...]
    reads_heap: bool


@dataclass(frozen=True, eq=False, repr=False)
class Bind(Command[Bound]):
    session: str


@dataclass(frozen=True, eq=False, repr=False)
class Collect(Command[list[Answer]]):
    """Write each lane's answers to `folder`: new ones if `fresh`, or else those of its last requests."""

    session: str
    folder: str
    fresh: bool


@dataclass(frozen=True, eq=False, repr=False)
class CollectWatched(Command[list[Watched]]):
    """Write to `folder` the answers that stand for all those checked in windows since the last time."""

    session: str
    folder: str


@dataclass(frozen=True, eq=False, repr=False)
class Record(Command[None]):
    """Run one request, and write its outputs to `path`."""

    session: str
    feed: Feed
    path: str


@dataclass(frozen=True, eq=False, repr=False)
class PrepareToDrive(Command[None]):
    """Take the memory that checks in a window need, so that it is not mistaken for the model's."""

    window: Window
    sessions: tuple[str, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Drive(Streaming[Tick]):
    window: Window
    sessions: tuple[str, ...]


@dataclass(frozen=True, eq=False, repr=False)
class MeasureLoopCost(Command[float]):
    """Give the seconds that the measuring loop spends on each request."""


@dataclass(frozen=True, eq=False, repr=False)
class Profile(Command[tuple[str, int]]):
    """Give the path of the runtime's trace, and how many requests it covers."""

    session: str


@dataclass(frozen=True, eq=False, repr=False)
class ReadRecipe(Command[Recipe]):
    job: SessionJob


@dataclass(frozen=True, eq=False, repr=False)
class ReadCodeSize(Command[int]):
    """Give the resident bytes that the worker's own code took."""


@dataclass(frozen=True, eq=False, repr=False)
class ReadUsage(Command[WorkerUsage]):
    """Say what the worker holds."""


@dataclass(frozen=True, eq=False, repr=False)
class Unload(Command[None]):
    """Destroy the sessions, and keep the providers open."""


@dataclass(frozen=True, eq=False, repr=False)
class Close(Command[None]):
    """Destroy the sessions, and close the providers."""
