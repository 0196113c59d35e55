"""The commands on gauges. The preparer answers them, so that no reading takes the GIL from a lane."""

from __future__ import annotations

from dataclasses import dataclass

from orchestra._protocol.command import Command
from orchestra._protocol.sessions import SessionJob
from orchestra._result.gauges import GaugeResult
from orchestra.plugin import Finding


@dataclass(frozen=True, kw_only=True)
class Readings:
    gauges: dict[str, GaugeResult]
    """What each read, over the time since it was last read."""
    findings: tuple[Finding, ...]
    working: int
    """How many gauges are still open."""


@dataclass(frozen=True, eq=False, repr=False)
class OpenGauges(Command[Readings]):
    case: str
    sessions: tuple[SessionJob, ...]


@dataclass(frozen=True, eq=False, repr=False)
class ReadGauges(Command[Readings]):
    case: str


@dataclass(frozen=True, eq=False, repr=False)
class CloseGauges(Command[None]):
    case: str
