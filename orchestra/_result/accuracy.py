"""How good a session's answers were on the user's samples."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Literal

from orchestra._result.outputs import OutputCheck

Source = Literal["original", "on_cpu", "value"]
"""Whose answers: the original's on the reference, the model's on the reference, or the model's as run."""
SOURCES: tuple[Source, ...] = ("original", "on_cpu", "value")


@dataclass(frozen=True)
class Share:
    """One of `count` like parts of a session's samples."""

    place: int = 0
    count: int = 1

    def of(self, samples: int, unit: int) -> slice:
        """Say which part. It begins at a multiple of `unit`, and the first is never empty."""
        units = math.ceil(samples / unit)
        start, stop = (math.ceil(units * each / self.count) * unit for each in (self.place, self.place + 1))
        return slice(start, stop)


@dataclass(frozen=True)
class AccuracyMetric:
    title: str
    kind: Literal["hits", "share", "mean", "errors", "log"]
    """Each sample gives 0 or 1, a share, any number, a count of errors, or a sum of losses in nats."""

    def format(self, value: float) -> str:
        if self.kind == "mean":
            return f"{value:.4f}"
        if self.kind == "log":
            return f"{value:.4g}"
        return f"{value:.1%}"


ACCURACY_METRICS = {
    "top1": AccuracyMetric("top-1", "hits"),
    "top5": AccuracyMetric("top-5", "hits"),
    "same_class": AccuracyMetric("same class", "hits"),
    "cosine": AccuracyMetric("cosine", "mean"),
    "neighbours": AccuracyMetric("same neighbours", "share"),
    "wer": AccuracyMetric("word errors", "errors"),
    "perplexity": AccuracyMetric("perplexity", "log"),
    "boxes": AccuracyMetric("same boxes", "share"),
    "score": AccuracyMetric("score", "mean"),
}


@dataclass(kw_only=True)
class MetricResult:
    """Each interval is of 95%, and is None where the samples are too few for one."""

    value: float | None = None
    on_cpu: float | None = None
    original: float | None = None
    value_interval: list[float] | None = None
    on_cpu_interval: list[float] | None = None
    original_interval: list[float] | None = None
    drop: float | None = None
    """How much worse `value` is than `original`, or than `on_cpu` if there is no original."""
    drop_interval: list[float] | None = None
    conversion_drop: float | None = None
    """From `original` to `on_cpu`."""
    conversion_drop_interval: list[float] | None = None
    provider_drop: float | None = None
    """From `on_cpu` to `value`."""
    provider_drop_interval: list[float] | None = None
    sums: dict[str, float] = field(default_factory=dict)
    """What all of these are worked out from. Those of two sets of samples add up."""


@dataclass(kw_only=True)
class ChangedSample:
    """A sample whose answer is not the original's."""

    name: str
    index: int
    harm: float
    """What it is ranked by. It is negative where the answer got better."""
    label: str = ""
    answers: dict[str, str] = field(default_factory=dict)
    """In words, by source."""
    thumbnail: str = ""
    """A JPEG file, in base 64."""


@dataclass(kw_only=True)
class OriginalModel:
    model: str
    sha256: str
    size_bytes: int
    outputs: dict[str, OutputCheck] = field(default_factory=dict)
    """The session's outputs against this model's, where limits or a lack of samples called for that."""


@dataclass(kw_only=True)
class AccuracyResult:
    task: str = ""
    data: list[str] = field(default_factory=list)
    description: str = ""
    """What the samples are, and what was done to them."""
    labelled: bool = False
    available: int = 0
    samples: int = 0
    """How many were judged. They are taken in a random order."""
    partial: bool = False
    """Whether these are the figures of one share, to which a lab has yet to add the others'."""
    machines: dict[str, int] = field(default_factory=dict)
    """How many each machine judged, if a lab shared them out."""
    time_limit_s: float | None = None
    """Set if this limit kept the rest from being judged."""
    metrics: dict[str, MetricResult] = field(default_factory=dict)
    """The first is the one that `accuracy.drop` is of."""
    uninformative: str = ""
    """Why agreement on these samples proves nothing, if it does not."""
    changed: int = 0
    worst: list[ChangedSample] = field(default_factory=list)
    changed_file: str | None = None
    """The CSV file of every changed sample, relative to the run folder."""
