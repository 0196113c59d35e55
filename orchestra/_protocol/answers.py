"""Inputs, the answers that a session gave for them, and the answers that it should give."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from orchestra._protocol.windows import Purpose
from orchestra.plugin import Approximation, Finding, Precision


@dataclass(frozen=True, kw_only=True)
class Feed:
    """One set of inputs, as a tensor file."""

    label: str
    path: str
    recorded: str | None = None
    """The outputs that came with the inputs."""
    sample: int = 0
    """Which of the sets that were generated for its shape this is."""
    decoy: str | None = None
    """Other inputs to send first, so that a provider that repeats its first answer is wrong on these."""


@dataclass(frozen=True, kw_only=True)
class Feeds:
    """Each tuple has the first sample of every shape, then the second of every shape, and so on."""

    timed: tuple[Feed, ...] = ()
    check_only: tuple[Feed, ...] = ()
    """Inputs from `verify.inputs`, which are checked in place of the timed ones."""
    refills: tuple[Feed, ...] = ()
    """Further samples for a captured graph, which has one set of buffers. Checks write them into those."""

    @property
    def checked(self) -> tuple[Feed, ...]:
        return self.check_only or self.timed + self.refills


def first_samples(feeds: tuple[Feed, ...]) -> tuple[Feed, ...]:
    return tuple(feed for feed in feeds if not feed.sample)


@dataclass(frozen=True, kw_only=True)
class Answer:
    """What one lane got for one checked feed: a tensor file named for its content, or an error."""

    lane: int
    feed: int
    path: str = ""
    error: str = ""
    changed_inputs: tuple[str, ...] = ()
    """The inputs that no longer held what the lane had put in them."""


def input_changed(names: Iterable[str]) -> list[Finding]:
    hint = "An application that uses the input again would get other numbers. Copy it for each request."
    return [
        Finding(code="input_changed", message=f'the provider wrote into the input "{name}"', hint=hint)
        for name in names
    ]


@dataclass(frozen=True, kw_only=True)
class Watched:
    """What the lanes saw in the windows of one purpose. If `answers` are right, so are all `checked`."""

    purpose: Purpose
    checked: int
    answers: tuple[Answer, ...]
    stall_s: float = 0.0
    """How long a lane stood still in a check between two timed requests, if one did."""


@dataclass(frozen=True, kw_only=True)
class Spread:
    """What several runs of the reference gave for a random output."""

    runs: int
    least_shape: tuple[int, ...]
    most_shape: tuple[int, ...]
    low: float
    high: float
    finite: bool
    """Whether every element of every run was."""
    deviation: float
    """The least standard deviation of a run's elements, or 0 if the runs disagree on it."""


@dataclass(frozen=True, kw_only=True)
class Reference:
    """The outputs that one feed should give."""

    path: str | None = None
    """None when there are none, and `reason` says why."""
    reason: str = ""
    recorded: tuple[str, ...] = ()
    """Outputs that came with the inputs, rather than being computed."""
    unstable: tuple[str, ...] = ()
    """Outputs that differed between two runs of the reference, for which `reason` is the likely cause."""
    spreads: dict[str, Spread] = field(default_factory=dict, hash=False)
    """Of the unstable outputs that are numbers."""
    rejected: bool = False
    """Whether the reference loaded the model, and then refused these inputs."""
    inputs: str | None = None
    """The inputs as the reference took them, if they had to be converted."""
    proved: str | None = None
    """The outputs of a run on the provider in which every layer was right."""


@dataclass(frozen=True, kw_only=True)
class Tolerance:
    """What the user set. With nothing set, the limits are measured on the model."""

    rtol: float | None = None
    atol: float | None = None
    cosine: float | None = None
    top1: float | None = None
    kl: float | None = None


@dataclass(frozen=True, kw_only=True)
class VerifySettings:
    """What answers are judged by. Only a session's settings name models."""

    session: str = ""
    model: str = ""
    reference_model: str = ""
    custom_ops: str | None = None
    precision: Precision = "fp32"
    """The coarsest of the models' and the providers'."""
    arithmetic: Precision = "fp32"
    """The coarsest of the providers' alone."""
    function_bits: int | None = None
    approximations: tuple[Approximation, ...] = ()
    tolerances: dict[str, Tolerance]
    """For each output that is not left out."""
    scored: tuple[str, ...] = ()
    """The outputs for which `top1` or `kl` is set in particular."""
    against: bool = False


@dataclass(frozen=True, kw_only=True)
class Uninformative:
    """The outputs that some inputs cannot prove."""

    reasons: dict[str, str] = field(default_factory=dict)
    one_input: tuple[str, ...] = ()
    """Those of them that lack nothing but a second input."""
    different_inputs: int = 0
    """How many of the sets of inputs differ from each other."""
