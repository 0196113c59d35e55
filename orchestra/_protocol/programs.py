"""A request of several steps, as data."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Literal

from orchestra.plugin import Memory

# Entries of a feed or a trace that belong to no model. The brackets keep them apart from tensors' names.
PROMPT = "<prompt>"
TOKENS = "<tokens>"
SCORES = "<scores>"

Role = Literal[
    "fed",
    "chunk",
    "carried",
    "joined",
    "tokens",
    "mask",
    "positions",
    "has_past",
    "length_before",
    "length_after",
    "buffer_length",
    "number",
]


def part_session(session: str, part: str) -> str:
    """Name the live session of one of a program's models. No name that a user can give has a colon."""
    return f"{session}:{part}" if part else session


@dataclass(frozen=True, kw_only=True)
class Source:
    """Where one input comes from at each step.

    A `fed` input is the feed's entry, and a `chunk` is the step's row of it. A `carried` one is the latest
    value of an output, and a `joined` one is what an earlier stage of the same step gave. The others
    are derived from the tokens so far.
    """

    role: Role
    dtype: str
    name: str = ""
    """The feed's entry, or the output."""
    shape: tuple[int, ...] = ()
    """Of a carried input, its shape at the start, when it is zeros unless the feed has it.

    Of a length, its shape. Of any other derived input, its declared shape, with 0 for each free size.
    """
    update: Literal["replaced", "shared", "appended"] = "replaced"
    """The output is the next input; or one buffer is both; or its newest positions push the oldest out."""
    axis: int = 0
    """The axis of a cache's positions."""
    sizing: Literal["fixed", "free", "buffer"] = "fixed"
    """A `free` cache grows unless it is shared. A `buffer` must have room for the whole request."""
    number: int = 0
    """What is added to a length. It is all of a `number` or a `buffer_length`."""
    most: int = 0
    """The most that a length may be, in a ring."""

    def with_length(self, length: int) -> Source:
        return replace(self, shape=(*self.shape[: self.axis], length, *self.shape[self.axis + 1 :]))


@dataclass(frozen=True, kw_only=True)
class Call:
    """One call of one model."""

    part: str = ""
    """The model: the session's own, or one of `Planned.parts`."""
    inputs: dict[str, Source]
    outputs: tuple[str, ...]
    """Those that are read or carried."""
    is_head: bool = False
    """Whether it only makes logits, which no chunk of a prompt needs but the last."""


@dataclass(frozen=True, kw_only=True)
class Chain:
    """The calls that take some tokens to their logits, in order."""

    calls: tuple[Call, ...]
    width: int | None = None
    """The tokens that it takes at once, when the model fixes that."""
    capacity: int = 0
    """The positions of a fixed cache."""
    padding: Literal["left", "right"] | None = None
    """The end of a fixed cache that is empty, and that the mask hides."""

    def padded(self, tokens: int) -> int:
        """Give the positions that so many tokens take, in whole chunks."""
        return -(-tokens // self.width) * self.width if self.width else tokens


@dataclass(frozen=True, kw_only=True)
class Edge:
    """A length past which a decoder does something new."""

    kind: Literal["window", "chunk", "wrap"]
    length: int


@dataclass(frozen=True, kw_only=True)
class Program:
    """A generation or a stream. A plain session has none: its one step is the bare call."""

    kind: Literal["generate", "stream"]
    steps: int
    encoder: Call | None = None
    first: Chain
    later: Chain
    first_takes_prompt: bool = False
    """Whether every chunk of the prompt goes through `first`, and not only the one that has no past."""
    answers: tuple[str, ...]
    """The outputs that are read at each step. A generation has one, its logits."""
    state_memory: Memory = "host"
    context: int | None = None
    """The most tokens that a sequence may have."""
    longest_prompt: int | None = None
    edges: tuple[Edge, ...] = ()

    @property
    def calls(self) -> tuple[Call, ...]:
        calls = self.first.calls + self.later.calls
        return (self.encoder, *calls) if self.encoder else calls

    @property
    def states(self) -> dict[str, Source]:
        """The inputs that each step renews."""
        made = {name for call in self.later.calls for name in call.outputs}
        inputs = (each for call in self.later.calls for each in call.inputs.items())
        return {name: source for name, source in inputs if source.role == "carried" and source.name in made}

    def with_calls(self, change: Callable[[Call], Call]) -> Program:
        first = replace(self.first, calls=tuple(map(change, self.first.calls)))
        later = replace(self.later, calls=tuple(map(change, self.later.calls)))
        return replace(self, first=first, later=later)

    def _with_sources(self, change: Callable[[Source], Source]) -> Program:
        return self.with_calls(
            lambda call: replace(call, inputs={name: change(each) for name, each in call.inputs.items()})
        )

    def reading(self, outputs: Iterable[str]) -> Program:
        """Give the same program of one model with these outputs read at each step too."""
        added = tuple(outputs)
        program = self.with_calls(
            lambda call: replace(call, outputs=tuple(dict.fromkeys(call.outputs + added)))
        )
        return replace(program, answers=tuple(dict.fromkeys(self.answers + added)))

    def sized(self, prompt_tokens: int) -> Program:
        """Give the same program with buffers that hold a generation from a prompt of this length."""
        length = max(self.first.padded(prompt_tokens), prompt_tokens + self.steps)

        def change(source: Source) -> Source:
            if source.role == "buffer_length":
                return replace(source, number=self.later.capacity or length)
            if source.sizing == "buffer" or (source.sizing == "free" and source.update == "shared"):
                return source.with_length(length)
            return source

        return self._with_sources(change)

    def unshared(self) -> Program:
        """Give the same program with each present apart from its past."""

        def change(source: Source) -> Source:
            if source.update != "shared":
                return source
            source = replace(source, update="replaced")
            return source.with_length(0) if source.sizing == "free" else source

        return self._with_sources(change)
