"""What checking a session's outputs found."""

from __future__ import annotations

from dataclasses import dataclass, field

from orchestra._result.verdicts import Judgement, OptionalJudgement

OWN_REFERENCE = "the CPU provider, unoptimised"
FIRST_ANSWERS = "its own first answers"
"""The reference of a compiled model that is held to its original, which alone shows that they are right."""


@dataclass(kw_only=True)
class OutputCheck:
    """The worst that one output did, over every lane, set of inputs and moment checked."""

    verdict: Judgement
    reason: str = ""
    remedy: str = ""
    """What would settle an inconclusive check."""
    caveat: str = ""
    """What a pass did not look at, worded to follow the output's name."""
    step: int | None = None
    """The first wrong step of a generation or a stream, counted from 1."""
    max_abs_error: float | None = None
    max_rel_error: float | None = None
    cosine: float | None = None
    worst_index: list[int] | None = None
    rtol: float | None = None
    atol: float | None = None
    min_cosine: float | None = None
    rms_error: float | None = None
    noise: float | None = None
    """How far rounding alone moves the output, as a root mean square. None under limits that were given."""
    signal: float | None = None
    """How far it moves from one input to another."""
    rms_limit: float | None = None
    """A pass rules out an error of more than this."""
    judged_as: str = ""
    """What the output was taken to mean, where that mattered."""
    explained_by: str = ""
    """A lower precision than the declared one, at which this failure would pass."""
    snr_db: float | None = None
    """The reference's variance over the error's mean square. Like the next three, it is over all the data."""
    top1: float | None = None
    kl: float | None = None
    rows: int | None = None
    """How many rows of class scores `top1` and `kl` rest on."""
    variance: float | None = None
    """Of the reference's elements."""
    min_top1: float | None = None
    max_kl: float | None = None


@dataclass(kw_only=True)
class Location:
    """What `verify --locate` found. When `node` is None, or `fails_alone` is false, `reason` says why."""

    node: str | None = None
    """Its name, or its first output's when it has none."""
    index: int | None = None
    operator: str = ""
    tensor: str = ""
    difference: str = ""
    cause: str = ""
    """`node`, `combination` or `amplified`; or `rounding`, which names no node."""
    also_wrong: list[str] = field(default_factory=list)
    vanishes_when_exposed: bool = False
    folder: str | None = None
    """The saved test case, relative to the run folder."""
    operators: list[str] = field(default_factory=list)
    """Of each node in the saved case."""
    fails_alone: bool = False
    reason: str = ""
    agrees: bool = False
    """Whether the provider, run afresh, agreed with the CPU provider on this model."""
    probes: int = 0
    crashes: list[str] = field(default_factory=list)


@dataclass(kw_only=True)
class Layer:
    """How a conversion's tensor compares with the original's, whose node made it."""

    node: str
    operator: str
    tensor: str
    snr_db: float
    snr_before_db: float
    """The worst of the charted tensors that lead to it."""
    added_db: float | None = None
    """The ratio to the error that it adds itself: against the original's layer, given the same inputs."""


@dataclass(kw_only=True)
class LayerCheck:
    """What redoing each layer on the reference, from the provider's own inputs to it, showed."""

    verdict: Judgement
    reason: str = ""
    """What is wrong with the layer of `node` or, if there is none, why no layer was checked."""
    layers: int = 0
    inputs: int = 0
    """How many sets of inputs it was done for."""
    steps: float | None = None
    """The farthest that a quantised element lay from its unrounded value. Rounding alone gives 0.5."""
    share: float | None = None
    """The largest error of a float layer, as a share of its root mean square."""
    same_outputs: bool = False
    """Whether the model gave the session's own outputs with its layers exposed."""
    fewer_cuts: int | None = None
    """How many tensors were exposed to get those, if exposing all changed them."""
    node: str | None = None
    """The main node of the first layer that did not pass."""
    operator: str = ""
    tensor: str = ""
    wrong_layers: int = 0
    folder: str | None = None
    """The wrong layer's test case, relative to the run folder."""


@dataclass(kw_only=True)
class VerifyResult:
    verdict: OptionalJudgement = "skipped"
    reason: str = ""
    reference: str = ""
    against: str = ""
    """The session that is the reference, if one is."""
    precision: str = ""
    required: bool = False
    """Whether an undecided check makes the run inconclusive."""
    synthetic_inputs: bool = True
    checked: int = 0
    """How many answers were compared, in all."""
    checked_in_window: int = 0
    """How many of those were timed."""
    different_inputs: int = 0
    """How many different sets of inputs those answered. 0 if that was not counted."""
    rejected: bool = False
    """Whether the reference refused a request, so that no figure for it can pass."""
    changed_inputs: list[str] = field(default_factory=list)
    """The inputs that the provider wrote into."""
    left_out: list[str] = field(default_factory=list)
    outputs: dict[str, OutputCheck] = field(default_factory=dict)
    evidence: str | None = None
    """Where the failing inputs were saved, relative to the run folder."""
    layer_check: LayerCheck | None = None
    location: Location | None = None
    layers: list[Layer] = field(default_factory=list)
