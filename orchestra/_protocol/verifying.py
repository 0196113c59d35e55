"""The commands with which the preparer verifies single requests."""

from __future__ import annotations

from dataclasses import dataclass

from orchestra._protocol.answers import Feed, Reference, Uninformative, VerifySettings
from orchestra._protocol.command import Command
from orchestra._protocol.preparer import SessionDescription
from orchestra._result.outputs import OutputCheck
from orchestra.plugin import Finding, Precision


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class VerifyAnswer(Command[dict[str, OutputCheck]]):
    settings: VerifySettings
    path: str
    feed: Feed
    reference: Reference
    others: tuple[Reference, ...]
    """Those of other inputs, which show the model's signal."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ReferenceFromRuns(Command[Reference]):
    """Make a reference of two answers that a session gave to the same inputs."""

    session: str
    first: str
    second: str
    precision: Precision


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class FindUninformative(Command[Uninformative]):
    settings: VerifySettings
    feeds: tuple[Feed, ...]
    references: tuple[Reference, ...]
    can_vary: bool
    """Whether there could be other inputs than these, so that one set of them is too few."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class WriteFallbackInputs(Command[list[Feed]]):
    """Draw other inputs of the shapes of `like`, for outputs that the usual ones cannot prove."""

    session: SessionDescription
    like: Feed
    numbers: tuple[int, ...]
    """Which of the `FALLBACK_INPUTS` sets to draw."""


FALLBACK_INPUTS = 10


@dataclass(frozen=True, kw_only=True)
class Probe:
    """Inputs that reach what the timed ones do not."""

    feed: Feed
    ordinary: bool
    """Whether its numbers are of the usual sizes, so that every limit holds for it."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class WriteProbes(Command[list[Probe]]):
    session: SessionDescription
    like: Feed


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class FindOverflow(Command[list[Finding]]):
    """Look for values that overflow fp16, which the reference computes in fp32."""

    settings: VerifySettings
    feeds: tuple[Feed, ...]
