"""What the preparer and the core say to each other while looking for the node at fault."""

from __future__ import annotations

from dataclasses import dataclass

from orchestra._protocol.answers import Feed
from orchestra._result.outputs import Location
from orchestra.plugin import Plan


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
