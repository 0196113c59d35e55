"""The commands that measure accuracy. Samples go through them a batch at a time."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from orchestra._protocol.command import Command
from orchestra._protocol.preparer import SessionDescription
from orchestra._result.accuracy import AccuracyResult, OriginalModel, Share
from orchestra.plugin import Finding


@dataclass(frozen=True, kw_only=True)
class SampleFile:
    """A sample's inputs, as a tensor file. The worker's answer goes beside it."""

    name: str
    path: str

    @property
    def answer(self) -> str:
        return f"{self.path}.answer"


@dataclass(frozen=True, kw_only=True)
class Transcription:
    """A generation that goes on until one of `ends`, or for at most `steps`."""

    steps: int
    ends: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class AccuracyPlan:
    result: AccuracyResult | None
    """None if there is nothing to measure."""
    outputs: tuple[str, ...] = ()
    """Those that are scored."""
    transcription: Transcription | None = None
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class IdentifyOriginal(Command[OriginalModel]):
    source: str


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PlanAccuracy(Command[AccuracyPlan]):
    """Find the task, and refuse a metric that does not fit it."""

    session: SessionDescription
    original: str | None
    metrics: tuple[str, ...]
    always: bool = False
    """Whether the reference's own answers are enough to hold the provider's to."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CountShares(Command[int]):
    """Give the most machines that could each judge some samples of a session which has no provider yet."""

    config: dict[str, Any]
    original: str | None
    metrics: tuple[str, ...]
    always: bool


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BeginScoring(Command[int]):
    """Give the number of samples in the share. The commands that follow are of this pass."""

    plan: PlanAccuracy
    seed: int
    folder: str
    changed_file: str
    share: Share
    kept_in: str | None
    """A folder for the reference's answers, if later passes may need the same."""


@dataclass(frozen=True, eq=False, repr=False)
class WriteSamples(Command[list[SampleFile]]):
    """Write the next samples: this many, or fewer if they are large or none is left."""

    count: int


@dataclass(frozen=True, eq=False, repr=False)
class RunReferences(Command[None]):
    """Answer the samples that were written last, with the original and with the model on the reference."""


@dataclass(frozen=True, eq=False, repr=False)
class RunSamples(Command[None]):
    """The worker's."""

    session: str
    samples: tuple[SampleFile, ...]
    outputs: tuple[str, ...]
    transcription: Transcription | None


@dataclass(frozen=True, eq=False, repr=False)
class ScoreSamples(Command[AccuracyResult]):
    """Score the samples that were written last, and give the figures so far."""


@dataclass(frozen=True, eq=False, repr=False)
class EndScoring(Command[AccuracyResult]):
    """Give the final figures, and put the changed samples in order."""
