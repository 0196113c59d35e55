"""The user's own metric: `verify.metric = "file.py:function"`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from orchestra._accuracy.task import Label, Score, Task, Tensors, first
from orchestra._base.findings import refusal
from orchestra._data.function import load_function
from orchestra._result.accuracy import Source

_KEY = "verify.metric"


class Function(Task[Tensors]):
    """It is called as `function(outputs, original_outputs, label)`, and gives a number: higher is better."""

    NAME = "your scores"
    METRICS = ("score",)
    USES_LABELS = True

    def __init__(self, spec: str, outputs: Sequence[str]) -> None:
        self.outputs = tuple(outputs)
        self._function = load_function(spec, _KEY)
        self._name = Path(spec).name
        self._latest: dict[int, float] = {}
        """The scores of the sample in hand, by the identity of each answer."""

    def read(self, inputs: Tensors, outputs: Tensors) -> Tensors:
        return dict(outputs)

    def score(self, answers: Mapping[Source, Tensors], label: Label) -> Iterator[Score]:
        self._latest = {id(each): self._call(each, first(answers), label) for each in answers.values()}
        yield Score("score", {source: self._latest[id(each)] for source, each in answers.items()})

    def harm(self, before: Tensors, after: Tensors, label: Label) -> float | None:
        was, now = self._latest[id(before)], self._latest[id(after)]
        return None if math.isclose(was, now, rel_tol=1e-3, abs_tol=1e-6) else was - now

    def in_words(self, answer: Tensors, before: Tensors) -> str:
        return f"score {self._latest[id(answer)]:.4g}"

    def _call(self, outputs: Tensors, original: Tensors, label: Label) -> float:
        try:
            score = float(self._function(outputs, original, label))
        except (Exception, SystemExit) as error:
            message = f"{self._name} raised {type(error).__name__}: {error}"
            hint = "It takes the outputs, the original's outputs and the label, and gives a number."
            raise refusal("metric_failed", message, key=_KEY, hint=hint) from error
        if not math.isfinite(score):
            raise refusal("metric_failed", f"{self._name} gave {score}, which has no mean", key=_KEY)
        return score
