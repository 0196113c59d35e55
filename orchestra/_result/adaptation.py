"""What `adapt` did to a model, and the conversions that it tried."""

from __future__ import annotations

from dataclasses import dataclass, field

from orchestra._result.accuracy import MetricResult


@dataclass(kw_only=True)
class RecipeResult:
    name: str
    size_bytes: int | None = None
    metric: str = ""
    accuracy: MetricResult | None = None
    """On the reference, over the samples that are kept for choosing."""
    work_share: float | None = None
    """The share of its work that the target took."""
    problem: str = ""
    """Why it could not be made, or why the target does not take it."""


@dataclass(kw_only=True)
class Adaptation:
    original_bytes: int
    rewrites: list[str] = field(default_factory=list)
    """What each one changed, in their order."""
    calibrating: int = 0
    """This, `choosing` and `judging` count the samples in three separate parts of the data."""
    choosing: int = 0
    judging: int = 0
    recipes: list[RecipeResult] = field(default_factory=list)
    chosen: str | None = None
    model: str | None = None
    """The file that was written."""
