"""Detectors: how many of their boxes are the original's."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestra._accuracy.task import Label, Score, Task, Tensors, first
from orchestra._graph.index import words
from orchestra._result.accuracy import Source
from orchestra.plugin import Tensor

Floats = NDArray[Any]

_SURE = 0.5
_POSSIBLE = 0.25  # A sure box may match one that is only possible, or scores near the line would count.
_SAME_OVERLAP = 0.5
_MOST_BOXES = 300
_LEAST_ANCHORS = 1000


@dataclass(frozen=True)
class Detections:
    corners: Floats
    scores: Floats
    classes: Floats

    def __getitem__(self, rows: Any) -> Detections:
        return Detections(self.corners[rows], self.scores[rows], self.classes[rows])


class Boxes(Task[Detections]):
    NAME = "boxes"
    METRICS = ("boxes",)

    def __init__(self, outputs: Sequence[str], decode: Callable[..., Detections]) -> None:
        self.outputs = tuple(outputs)
        self._decode = decode

    @np.errstate(all="ignore")
    def read(self, inputs: Tensors, outputs: Tensors) -> Detections:
        found = self._decode(*(np.asarray(outputs[name], np.float64) for name in self.outputs))
        found = found[found.scores >= _POSSIBLE]
        return _without_duplicates(found[np.argsort(-found.scores, kind="stable")[:_MOST_BOXES]])

    def score(self, answers: Mapping[Source, Detections], label: Label) -> Iterator[Score]:
        if any((each.scores >= _SURE).any() for each in answers.values()):
            yield Score(
                "boxes", {source: _agreement(each, first(answers)) for source, each in answers.items()}
            )

    def harm(self, before: Detections, after: Detections, label: Label) -> float | None:
        return (1 - _agreement(after, before)) or None

    def in_words(self, answer: Detections, before: Detections) -> str:
        text, unmatched = f"boxes: {(answer.scores >= _SURE).sum()}", (~_matched(answer, before)).sum()
        return f"{text}, {unmatched} new" if unmatched else text


def find_boxes(outputs: Sequence[Tensor], metadata: Mapping[str, str], classes: int) -> Boxes | None:
    """Know a detector by its outputs: DETR's, YOLO's, or boxes, scores and labels."""
    shapes = {tensor.name: tensor.shape or () for tensor in outputs}
    if shapes.keys() >= {"logits", "pred_boxes"}:
        has_background = shapes["logits"][-1:] == (classes + 1,) or not classes
        return Boxes(("logits", "pred_boxes"), _softmax_queries if has_background else _sigmoid_queries)
    kinds = ({"boxes", "bboxes"}, {"scores"}, {"labels", "classes"})
    named = [next((name for name in shapes if words(name) & kind), "") for kind in kinds]
    if all(named):
        return Boxes(named, _listed)
    [(name, shape), *others] = shapes.items()
    if (
        others
        or len(shape) != 3
        or name not in ("output", "output0")
        or metadata.get("task", "detect") != "detect"
    ):
        return None
    rows, columns = (size if isinstance(size, int) else _LEAST_ANCHORS for size in shape[1:])
    if columns == 6 and rows < _LEAST_ANCHORS:
        return Boxes([name], _finished_rows)
    if 4 < rows < _LEAST_ANCHORS <= columns:
        return Boxes([name], _anchor_columns)
    return Boxes([name], _anchor_rows) if 5 < columns < 256 and rows >= _LEAST_ANCHORS else None


def _listed(corners: Floats, scores: Floats, classes: Floats) -> Detections:
    return Detections(corners.reshape(-1, 4), scores.ravel(), classes.ravel())


def _finished_rows(rows: Floats) -> Detections:
    return Detections(rows[0, :, :4], rows[0, :, 4], rows[0, :, 5])


def _anchor_columns(columns: Floats) -> Detections:
    return _centred(columns[0, :4].T, columns[0, 4:].T)


def _anchor_rows(rows: Floats) -> Detections:
    return _centred(rows[0, :, :4], rows[0, :, 4:5] * rows[0, :, 5:])


def _softmax_queries(logits: Floats, boxes: Floats) -> Detections:
    weights = np.exp(logits[0] - logits[0].max(axis=1, keepdims=True))
    return _centred(boxes[0], (weights / weights.sum(axis=1, keepdims=True))[:, :-1])


def _sigmoid_queries(logits: Floats, boxes: Floats) -> Detections:
    return _centred(boxes[0], 1 / (1 + np.exp(-logits[0])))


def _centred(boxes: Floats, scores: Floats) -> Detections:
    corners = np.concatenate([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2], axis=1)
    return Detections(corners, scores.max(axis=1), scores.argmax(axis=1))


def _same(one: Detections, other: Detections) -> NDArray[np.bool_]:
    """Tell for each pair whether it has one class, and covers enough of its union."""
    a, b = one.corners[:, None], other.corners[None]
    shared = np.clip(np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2]), 0, None).prod(
        -1
    )
    union = (a[..., 2:] - a[..., :2]).prod(-1) + (b[..., 2:] - b[..., :2]).prod(-1) - shared
    return np.asarray((shared >= _SAME_OVERLAP * union) & (one.classes[:, None] == other.classes[None]))


def _without_duplicates(found: Detections) -> Detections:
    same, kept = _same(found, found), list[int]()
    for row in range(len(same)):
        if not same[row, kept].any():
            kept.append(row)
    return found[kept]


def _matched(one: Detections, other: Detections) -> NDArray[np.bool_]:
    return np.asarray(_same(one[one.scores >= _SURE], other).any(axis=1))


def _agreement(one: Detections, other: Detections) -> float:
    """Give the share of both sides' sure boxes that the other side has too."""
    matched = np.concatenate([_matched(one, other), _matched(other, one)])
    return float(matched.mean()) if matched.size else 1.0
