"""Embeddings: the cosine of each pooled vector with the original's, and whether it keeps its neighbours."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestra._accuracy.task import Label, Score, Task, Tensors, first
from orchestra._result.accuracy import Source

Vector = NDArray[np.float64]

_NEIGHBOURS = 5
_CHANGED_COSINE = 0.99


class Embeddings(Task[Vector]):
    NAME = "embeddings"
    METRICS = ("cosine", "neighbours")
    GROUP = 256  # Neighbours are sought within a group, so that memory and time per sample stay level.

    def __init__(self, output: str, mask: str | None = None) -> None:
        self.outputs = (output,)
        self._mask = mask
        self._group: list[Mapping[Source, Vector]] = []
        self._first: Vector | None = None
        self._least_alike = 1.0

    def read(self, inputs: Tensors, outputs: Tensors) -> Vector:
        """Give the mean over the tokens that are not padding, at length 1. One that is not finite is 0."""
        values: NDArray[Any] = np.asarray(outputs[self.outputs[0]], np.float64)[0]
        if values.ndim == 2:
            mask = np.asarray(inputs[self._mask])[0] if self._mask else None
            if mask is not None and mask.shape == values.shape[:1]:
                values = values[mask != 0]
            values = values.mean(axis=0)
        elif values.ndim == 3:  # A map of features, with its channels first.
            values = values.mean(axis=(1, 2))
        length = float(np.linalg.norm(values))
        return values / length if 0 < length < np.inf else np.zeros_like(values)

    def score(self, answers: Mapping[Source, Vector], label: Label) -> Iterator[Score]:
        before = first(answers)
        if self._first is None:
            self._first = before
        self._least_alike = min(self._least_alike, _cosine(self._first, before))
        yield Score("cosine", {source: _cosine(each, before) for source, each in answers.items()})
        self._group.append(answers)
        if len(self._group) == self.GROUP:
            yield from self.remaining()

    def remaining(self) -> Iterator[Score]:
        group, self._group = self._group, []
        if len(group) <= 2 * _NEIGHBOURS:  # Among so few, most are neighbours by chance.
            return
        nearest = {source: _nearest(np.stack([each[source] for each in group])) for source in group[0]}
        for row, before in enumerate(first(nearest)):
            yield Score(
                "neighbours", {s: len(before & each[row]) / _NEIGHBOURS for s, each in nearest.items()}
            )

    def harm(self, before: Vector, after: Vector, label: Label) -> float | None:
        cosine = _cosine(after, before)
        return 1 - cosine if cosine < _CHANGED_COSINE else None

    def in_words(self, answer: Vector, before: Vector) -> str:
        return f"cosine {_cosine(answer, before):.3f}"

    def uninformative(self) -> str:
        return "the reference gives every sample the same vector" if self._least_alike > 1 - 1e-9 else ""


def _cosine(one: Vector, other: Vector) -> float:
    return min(float(one @ other), 1.0) if one.shape == other.shape else 0.0


def _nearest(vectors: Vector) -> list[set[int]]:
    alike = vectors @ vectors.T
    np.fill_diagonal(alike, -np.inf)
    return [set(row) for row in np.argsort(-alike, axis=1, kind="stable")[:, :_NEIGHBOURS].tolist()]
