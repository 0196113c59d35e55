"""The part of a session's result that a generation or a stream adds."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field

STEP_TIMINGS = {"first_token": "generate", "next_token": "generate", "step": "stream"}
"""The times that `require` takes percentiles of, and the key that gives a session each."""
_MOST_SPANS = 16


def spans(start: int, stop: int) -> list[range]:
    """Split these steps into the few runs whose times are counted together."""
    count = min(_MOST_SPANS, stop - start)
    edges = [start + (stop - start) * index // max(1, count) for index in range(count + 1)]
    return [range(*pair) for pair in itertools.pairwise(edges)]


def part_name(label: str, step: int) -> str:
    """Name the histogram of the span that starts at `step`, for the inputs with this label."""
    return f"step {step} {label}".rstrip()


def stage_name(part: str, *, later: bool) -> str:
    """Name the histogram of a stage's time in a generation, up to its first token or after it."""
    return f"stage {'later' if later else 'first'} {part}".rstrip()


@dataclass(kw_only=True)
class SpanResult:
    """The times of some neighbouring steps."""

    position: float
    """Their mean number. In a generation, the mean length of the cache that they read."""
    p50_s: float
    p90_s: float


@dataclass(kw_only=True)
class PromptResult:
    label: str
    prompt_tokens: int
    cached_tokens: int
    """What the cache holds after the first step. An encoder's prompt is no part of it."""
    generations: int = 0
    first_token_s: dict[str, float] | None = None
    next_token_s: dict[str, float] | None = None
    tokens_per_s: float | None = None
    """Within one generation, from its start to its last token."""
    by_cache_length: list[SpanResult] = field(default_factory=list)


@dataclass(kw_only=True)
class Continuation:
    """What the provider and the reference each generate when left to themselves."""

    label: str = ""
    tokens: list[int] = field(default_factory=list)
    reference_tokens: list[int] = field(default_factory=list)
    parts_at: int | None = None
    """The first step, counted from 1, at which they differ."""
    prompt: str | None = None
    common_text: str | None = None
    """What both say before they part."""
    text: str | None = None
    reference_text: str | None = None


@dataclass(kw_only=True)
class StageResult:
    """One of a generation's several models, and the mean time that it adds to each token."""

    name: str
    part: str = ""
    """Its key in the session's `parts`. The session's own model has none."""
    provider: str = ""
    first_token_s: float | None = None
    next_token_s: float | None = None


@dataclass(kw_only=True)
class EdgeResult:
    """A length past which the decoder does something new."""

    kind: str
    """`window`, `chunk` or `wrap`."""
    length: int
    crossed: bool
    """Whether a checked generation went past it."""


@dataclass(kw_only=True)
class GenerationResult:
    """A request is a whole generation."""

    steps: int
    """New tokens in each sequence of a generation."""
    batch: int = 1
    cache: str = ""
    """`growing`, `shared` (one buffer is past and present), `fixed` or `windowed`."""
    prompt_tokens: int = 0
    """Over all the timed generations, as is `new_tokens`."""
    new_tokens: int = 0
    first_token_s: dict[str, float] | None = None
    next_token_s: dict[str, float] | None = None
    tokens_per_s: float | None = None
    by_prompt: list[PromptResult] = field(default_factory=list)
    continuations: list[Continuation] = field(default_factory=list)
    stages: list[StageResult] = field(default_factory=list)
    edges: list[EdgeResult] = field(default_factory=list)


@dataclass(kw_only=True)
class StreamResult:
    """A request is a whole stream."""

    steps: int
    labels: list[str] = field(default_factory=list)
    state: dict[str, str] = field(default_factory=dict)
    """By input, the output that feeds it."""
    step_s: dict[str, float] | None = None
    steps_per_s: float | None = None
    by_step: list[SpanResult] = field(default_factory=list)


@dataclass(kw_only=True)
class StepErrors:
    """How far one output was from its reference, step by step."""

    judged: bool = True
    """False for a state, which is only shown."""
    steps: list[int] = field(default_factory=list)
    """Counted from 1. In a long request, each stands for the steps up to it since the one before."""
    errors: list[float | None] = field(default_factory=list)
    """The largest absolute error, or None where it is not finite."""
    first_wrong_step: int | None = None
