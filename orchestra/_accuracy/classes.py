"""Classifiers: top-1, top-5, and how often the class is the original's."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from orchestra._accuracy.task import Label, Score, Task, Tensors, first
from orchestra._base.findings import refusal
from orchestra._result.accuracy import Source

_TOP = 5


@dataclass(frozen=True)
class Ranking:
    best: tuple[int, ...]
    """The best few classes, in order. Scores that hold NaN have none."""
    confidence: float
    """The probability of the first."""
    classes: int


class Classes(Task[Ranking]):
    NAME = "classes"
    METRICS = ("top1", "top5", "same_class")
    USES_LABELS = True

    def __init__(self, output: str, names: Sequence[str] = ()) -> None:
        self.outputs = (output,)
        self._names = names
        self._stand_ins: set[tuple[int, ...]] = set()

    def read(self, inputs: Tensors, outputs: Tensors) -> Ranking:
        scores = np.asarray(outputs[self.outputs[0]], np.float64)
        scores = (scores[0] if scores.ndim > 1 else scores).ravel()
        if np.isnan(scores).any():
            return Ranking((), 0.0, scores.size)
        best = np.argsort(-scores, kind="stable")[:_TOP]
        confidence = scores[best[0]]
        if scores.min() < 0 or abs(scores.sum() - 1) > 0.02:
            confidence = 1 / np.exp(np.nan_to_num(scores) - np.nan_to_num(confidence)).sum()
        return Ranking(tuple(map(int, best)), float(confidence), scores.size)

    def score(self, answers: Mapping[Source, Ranking], label: Label) -> Iterator[Score]:
        before = first(answers)
        if (count := answers["value"].classes) != before.classes:
            message = f"the model scores {count:,} classes, and the one that it is held to {before.classes:,}"
            raise refusal("original_unfit", message, key="verify.against", hint="Name its own original.")
        if label is None:
            right = before.best[0] if before.best else None
            self._stand_ins.add(before.best[:1])
        elif isinstance(label, int) and 0 <= label < before.classes:
            right = label
        else:
            message = (
                f'the label {label!r} is not one of the {before.classes:,} classes of "{self.outputs[0]}"'
            )
            raise refusal("label_unfit", message, key="data", hint="Name the model's classes, in `classes`.")
        yield Score("top1", {source: right in each.best[:1] for source, each in answers.items()})
        if before.classes > _TOP:
            yield Score("top5", {source: right in each.best for source, each in answers.items()})
        if label is not None and len(answers) > 1:
            yield Score("same_class", {source: _same(each, before) for source, each in answers.items()})

    def harm(self, before: Ranking, after: Ranking, label: Label) -> float | None:
        """Right answers that were lost come first, and among them those that the original was surest of."""
        if before.best[:1] == after.best[:1]:
            return None
        if label in after.best[:1]:
            return -after.confidence
        return before.confidence + (label is None or label in before.best[:1])

    def in_words(self, answer: Ranking, before: Ranking) -> str:
        return self.label_in_words(answer.best[0]) if answer.best else "NaN"

    def label_in_words(self, label: Label) -> str:
        if isinstance(label, int):
            return self._names[label] if label < len(self._names) else f"class {label}"
        return label or ""

    def uninformative(self) -> str:
        return "the reference gives every sample the same class" if len(self._stand_ins) == 1 else ""


def _same(answer: Ranking, before: Ranking) -> bool:
    return bool(answer.best) and answer.best[:1] == before.best[:1]
