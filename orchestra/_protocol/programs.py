"""A request of several steps, as data."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from orchestra.plugin import Memory

# Entries of a feed or a trace that belong to no model. The brackets keep them apart from tensors' names.
PROMPT = "<prompt>"
TOKENS = "<tokens>"
SCORES = "<scores>"

Role = Literal["fed", "chunk", "carried", "tokens", "mask", "positions", "has_past"]


def part_session(session: str, part: str) -> str:
    """Name the live session of one of a program's models. No name that a user can give has a colon."""
    return f"{session}:{part}" if part else session


@dataclass(frozen=True, kw_only=True)
class Source:
    """Where one input comes from at each step.

    A `fed` input is the feed's entry, and a `chunk` is the step's row of it. A `carried` one is the latest
    value of an output. The others are derived from the tokens so far.
    """

    role: Role
    dtype: str
    name: str = ""
    """The feed's entry, or the output."""
    shape: tuple[int, ...] = ()
    """Of a carried input, its shape at the start, when it is zeros unless the feed has it."""
    update: Literal["replaced", "shared", "appended"] = "replaced"
    """The output is the next input; or one buffer is both; or its newest positions push the oldest out."""
    axis: int = 0
    """The axis of a cache's positions."""


@dataclass(frozen=True, kw_only=True)
class Call:
    """One call of one model."""

    part: str = ""
    """The model: the session's own, or one of `Planned.parts`."""
    inputs: dict[str, Source]
    outputs: tuple[str, ...]
    """Those that are read or carried."""


@dataclass(frozen=True, kw_only=True)
class Program:
    """A generation or a stream. A plain session has none: its one step is the bare call."""

    kind: Literal["generate", "stream"]
    steps: int
    encoder: Call | None = None
    first: Call
    later: Call
    answers: tuple[str, ...]
    """The outputs that are read at each step. A generation has one, its logits."""
    width: int | None = None
    """The tokens that every call takes, when the model fixes that."""
    padding: Literal["left", "right"] | None = None
    """The end of a fixed cache that is empty, and that the mask hides."""
    capacity: int = 0
    """The positions of a fixed cache."""
    state_memory: Memory = "host"

    @property
    def calls(self) -> tuple[Call, ...]:
        return (self.encoder, self.first, self.later) if self.encoder else (self.first, self.later)

    @property
    def states(self) -> dict[str, Source]:
        """The inputs that each step renews."""
        later = self.later
        return {
            name: s for name, s in later.inputs.items() if s.role == "carried" and s.name in later.outputs
        }

    def reading(self, outputs: Iterable[str]) -> Program:
        """Give the same program with these outputs read at each step too."""
        added = tuple(outputs)

        def extended(call: Call) -> Call:
            return replace(call, outputs=tuple(dict.fromkeys(call.outputs + added)))

        answers = tuple(dict.fromkeys(self.answers + added))
        return replace(self, first=extended(self.first), later=extended(self.later), answers=answers)

    def unshared(self) -> Program:
        """Give the same program with a growing cache in place of a shared buffer, so for any length."""

        def growing(source: Source) -> Source:
            if source.update != "shared":
                return source
            shape = (*source.shape[: source.axis], self.capacity, *source.shape[source.axis + 1 :])
            return replace(source, update="replaced", shape=shape)

        def changed(call: Call) -> Call:
            return replace(call, inputs={name: growing(source) for name, source in call.inputs.items()})

        return replace(self, first=changed(self.first), later=changed(self.later))
