"""What every task has: a way to read an answer from a model's outputs, and to score it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from orchestra._result.accuracy import Source

A = TypeVar("A")
Tensors = Mapping[str, Any]
Label = int | str | None
"""A class's index, a transcript, or nothing."""


@dataclass(frozen=True)
class Score:
    """What one sample adds to a metric: a value for each source, over a weight such as its count of words."""

    metric: str
    values: Mapping[Source, float]
    weight: float = 1.0


class Task(ABC, Generic[A]):
    """An `A` is a small summary of one request's outputs. One task scores one pass over the samples."""

    NAME: ClassVar[str]
    METRICS: ClassVar[tuple[str, ...]]
    """Those that it can give. The first is the one that a drop is of."""
    USES_LABELS: ClassVar[bool] = False
    GROUP: ClassVar[int] = 1
    """How many samples in a row are scored together, and so cannot be parted among machines."""
    outputs: tuple[str, ...]
    """Those that it reads."""

    @abstractmethod
    def read(self, inputs: Tensors, outputs: Tensors) -> A: ...

    @abstractmethod
    def score(self, answers: Mapping[Source, A], label: Label) -> Iterator[Score]:
        """`answers` are in the order of `SOURCES`. The first stands in for a label that is None."""

    @abstractmethod
    def harm(self, before: A, after: A, label: Label) -> float | None:
        """Give how much worse an answer has become, or None if it has not changed."""

    @abstractmethod
    def in_words(self, answer: A, before: A) -> str: ...

    def label_in_words(self, label: Label) -> str:
        return "" if label is None else str(label)

    def remaining(self) -> Iterator[Score]:
        """Give the scores that have waited for later samples."""
        return iter(())

    def uninformative(self) -> str:
        """Say why agreement on the samples so far proves nothing, if it does not."""
        return ""


def first(answers: Mapping[Source, A]) -> A:
    return next(iter(answers.values()))
