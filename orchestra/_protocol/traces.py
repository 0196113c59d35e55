"""The commands that check a program. A trace is a tensor file of every step's answers, stacked."""

from __future__ import annotations

from dataclasses import dataclass

from orchestra._protocol.answers import Answer, Feed, Reference, VerifySettings
from orchestra._protocol.command import Command
from orchestra._protocol.preparer import SessionDescription
from orchestra._protocol.programs import Program
from orchestra._result.outputs import OutputCheck
from orchestra._result.steps import Continuation, EdgeResult, StepErrors
from orchestra.plugin import Finding


@dataclass(frozen=True, kw_only=True)
class Runnable:
    """All that the preparer needs to run a session's program itself."""

    program: Program
    models: dict[str, str]
    """By part."""
    custom_ops: str | None


@dataclass(frozen=True, kw_only=True)
class Judged:
    checks: dict[str, OutputCheck]
    errors: dict[str, StepErrors]
    same_tokens: bool = False
    """Whether it chose the reference's token at every step, so that forcing them changed nothing."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TraceLanes(Command[list[Answer]]):
    """Have a worker's lanes all run one feed at once, fed the tokens of the trace `forced`, if any."""

    session: str
    feed: int
    forced: str | None
    folder: str
    lanes: int | None = None
    """How many of them take part, if not all."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RecordTrace(Command[None]):
    """Have a worker run a feed that its lanes lack: as another session's reference, or to be checked."""

    session: str
    feed: Feed
    steps: int
    path: str
    forced: str | None = None
    """The reference's trace, if this one is to be checked against it."""


@dataclass(frozen=True, kw_only=True)
class Crossing:
    """A generation that is only checked, and that passes the edges that the timed ones stop short of."""

    feed: Feed | None = None
    prompt_tokens: int = 0
    steps: int = 0
    edges: tuple[EdgeResult, ...] = ()
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PlanCrossing(Command[Crossing]):
    session: SessionDescription
    other: Program | None
    """That of the session that `against` names. A conversion may have lost one of its edges."""
    like: Feed


@dataclass(frozen=True, eq=False, repr=False)
class WriteDecoy(Command[str | None]):
    """Make a second feed of the only one, and give its path."""

    path: str


@dataclass(frozen=True, eq=False, repr=False)
class StartAlike(Command[bool]):
    """Tell whether two traces have just the same logits at their first step."""

    first: str
    second: str
    logits: str


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MakeTraces(Command[list[Reference]]):
    session: str
    runnable: Runnable
    feeds: tuple[Feed, ...]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class JudgeTrace(Command[Judged]):
    settings: VerifySettings
    own: Runnable
    other: Runnable | None
    """That of the session that `against` names."""
    path: str
    feed: Feed
    reference: Reference


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class JudgeTokens(Command[OutputCheck]):
    """Hold the tokens of a timed generation to the `trace` of the same session's checked one."""

    path: str
    trace: str
    logits: str
    error: float
    """The largest that the session's logits were found, and allowed, to have."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ReadContinuation(Command[Continuation]):
    trace: str
    reference: str
    prompt: str | None = None
    """The feed, if its prompt was words."""
    words_from: str | None
    """The model whose tokenizer is to spell the tokens out."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SaveTraces(Command[None]):
    """Write tensor files as `.npz` files, by name, into `folder`."""

    files: dict[str, str]
    folder: str
