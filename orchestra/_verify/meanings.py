"""What each output means, read from the graph."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from orchestra._graph.index import SAME_SHAPE, GraphIndex, words
from orchestra._graph.model import Model
from orchestra._graph.walk import attribute
from orchestra._graph.wiring import is_heavy
from orchestra._inputs.roles import choose_fill
from orchestra._protocol.tensors import Value
from orchestra.plugin import Tensor

_SAME_ORDER = frozenset({"Identity", "Reshape", "Squeeze", "Unsqueeze", "Flatten"})
_KEEP_PLACES = _SAME_ORDER | {
    *("Cast", "Add", "Sub", "Mul", "Div", "Mod", "Pow", "Neg", "Abs", "Exp", "Log", "Sqrt", "Reciprocal"),
    *("Clip", "Relu", "Sigmoid", "Tanh", "Softmax", "LogSoftmax", "LpNormalization"),
}
_CLASSIFIERS = ("TreeEnsembleClassifier", "LinearClassifier")
_STEPS: dict[str, Callable[[Any], Any]] = {
    "Round": np.rint,
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Sign": np.sign,
}
_COMPARISONS = {
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
}
CLASS_WORDS = {"logits", "logit", "probs", "prob", "probabilities", "scores", "classes", "softmax"}
OTHER_WORDS = {
    "hidden",
    "embedding",
    "embeddings",
    "embeds",
    "features",
    "present",
    "pooler",
    "boxes",
    "state",
}


@dataclass(frozen=True, kw_only=True)
class Choice:
    """The places of the best scores along an axis, or the labels that a table gives them."""

    scores: str
    axis: int
    ordered: bool = True
    labels: tuple[Any, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Unsorted:
    """The best scores along an axis, in any order, or what the graph then makes of each."""

    scores: str
    axis: int
    places: str | None
    """The output that says where each came from."""
    count: int | None = None
    """How many there are, if the output holds what is made of them."""


@dataclass(frozen=True, kw_only=True)
class Stepped:
    """Scores that went through a threshold, or were rounded to whole numbers."""

    scores: str
    step: Callable[[NDArray[Any]], NDArray[Any]]


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Outputs that have a row for each thing selected, such as detections."""

    outputs: tuple[str, ...]
    selected: str
    axis: int
    """The axis of `selected` that has the count."""


Meaning = Choice | Unsorted | Stepped


class Meanings:
    """With no model, every output is plain numbers."""

    def __init__(self, model: Model | None) -> None:
        self._inputs = model.info.inputs if model else ()
        self._graph = model.index if model else None
        self.of: dict[str, Meaning] = {}
        self.selections: list[Selection] = []
        if model and (graph := self._graph):
            self.of = {t.name: found for t in model.info.outputs if (found := _meaning(graph, t))}
            self.selections = [s for s in _selections(graph) if not self.of.keys() >= set(s.outputs)]

    @property
    def inner_tensors(self) -> list[str]:
        """Those that it takes to judge the outputs."""
        return [*(each.scores for each in self.of.values()), *(each.selected for each in self.selections)]

    @functools.cached_property
    def unordered(self) -> set[str]:
        """The values whose order may come from an unsorted TopK."""
        found: set[str] = set()
        for node in self._graph.nodes if self._graph else ():
            if node.op_type == "TopK":
                unordered = not attribute(node, "sorted", 1)
            else:
                mixes = is_heavy(node) or node.op_type.startswith(("Reduce", "Scatter"))
                unordered = not (mixes or found.isdisjoint(node.input))
            if unordered:
                found.update(node.output)
        return found

    @functools.cached_property
    def masks(self) -> list[tuple[Tensor, Any]]:
        """The inputs that say which positions count, each with its value at those that do."""
        inputs = self._inputs
        fills = [(t, choose_fill(self._graph, t, inputs, None)) for t in inputs if len(t.shape or ()) == 2]
        return [(tensor, fill.value) for tensor, fill in fills if fill.masks]

    def shown(
        self, output: Tensor, shape: tuple[int, ...], masks: Mapping[str, Value]
    ) -> NDArray[Any] | None:
        """Give where an output's elements count, or None if they all do."""
        found = []
        for tensor, showing in self.masks:
            mask = masks.get(tensor.name)
            if not (isinstance(mask, np.ndarray) and mask.ndim == 2 and np.isin(mask, (0, 1)).all()):
                continue
            if (axis := _positions_axis(tensor, mask.shape, output, shape)) is not None:
                sides = [size if place in (0, axis) else 1 for place, size in enumerate(shape)]
                found.append((mask[:, -shape[axis] :] == showing).reshape(sides))
        # With two masks that fit, as a decoder's and its encoder's may, only what both hide is left out.
        if not found or (shown := functools.reduce(np.logical_or, found)).all() or not shown.any():
            return None
        return np.broadcast_to(shown, shape)

    def class_axis(self, output: str, shape: tuple[int, ...], *, asked: bool) -> int | None:
        """Give the axis of an output's class scores. Unless they were `asked` for, it must look like some."""
        axis = None
        if graph := self._graph:
            near = [
                graph.producers.get(graph.origin(output, SAME_SHAPE)),
                *(u.node for u in graph.consumers[output]),
            ]
            for node in filter(None, near):
                if node.op_type in ("Softmax", "LogSoftmax"):
                    axis = attribute(node, "axis", -1)
                elif node.op_type == "ArgMax" and output in node.input:
                    axis = attribute(node, "axis", 0)
        if axis is None and output not in self.of:
            named = words(output)
            if asked or named & CLASS_WORDS or (len(shape) == 2 and not named & OTHER_WORDS):
                axis = 1 if len(shape) > 3 else -1
        return axis if axis is not None and shape and shape[axis] > 1 else None


class StepMeanings(Meanings):
    """The meanings of a stream's outputs, once its steps are stacked along a new first axis."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.selections = []  # The count of their rows changes from step to step, and cannot be stacked.
        for name, meaning in self.of.items():
            if isinstance(meaning, Choice | Unsorted):
                self.of[name] = replace(meaning, axis=_stacked(meaning.axis))

    def class_axis(self, output: str, shape: tuple[int, ...], *, asked: bool) -> int | None:
        axis = super().class_axis(output, shape[1:], asked=asked)
        return None if axis is None else _stacked(axis)


def _stacked(axis: int) -> int:
    return axis + 1 if axis >= 0 else axis


def _positions_axis(
    mask: Tensor, sizes: tuple[int, ...], output: Tensor, shape: tuple[int, ...]
) -> int | None:
    """Give the output's axis that runs along the mask. It may cover only the end, after a cache."""
    if len(shape) < 2 or shape[0] != sizes[0] or not mask.shape:
        return None
    declared = output.shape if output.shape and len(output.shape) == len(shape) else (None,) * len(shape)
    own = mask.shape[1]
    for axis in (2, 1) if len(shape) == 4 else (1,):
        dim = declared[axis]
        per_token = len(shape) > 2 or "logits" in output.name or output.dtype.startswith("int")
        if isinstance(dim, int) and not (isinstance(own, int) and per_token):
            continue  # A fixed size that equals the mask's by chance, such as a pooled embedding's.
        after_cache = len(shape) == 3 and isinstance(dim, str) and isinstance(own, str) and dim in own
        if shape[axis] == sizes[1] or (after_cache and 0 < shape[axis] < sizes[1]):
            return axis
    return None


def _meaning(graph: GraphIndex, output: Tensor) -> Meaning | None:
    name, labels = graph.origin(output.name, _SAME_ORDER | {"Cast"}), ()
    node = graph.producers.get(name)
    if (
        node
        and node.op_type in ("Gather", "ArrayFeatureExtractor")
        and (labels := _labels(graph, node.input[0]))
    ):
        name = graph.origin(node.input[1], _SAME_ORDER | {"Cast"})
        node = graph.producers.get(name)
    operator = node.op_type if node else ""
    if node and operator in ("ArgMax", "ArgMin"):
        return Choice(scores=node.input[0], axis=attribute(node, "axis", 0), labels=labels)
    if node and operator == "TopK":
        scores, axis, ordered = node.input[0], attribute(node, "axis", -1), bool(attribute(node, "sorted", 1))
        if name == node.output[1]:
            return Choice(scores=scores, axis=axis, ordered=ordered, labels=labels)
        return None if ordered else _unsorted(graph, node)
    if labels:
        return None
    if (top := _unsorted_source(graph, name)) and (count := graph.number(top.input[1])):
        return _unsorted(graph, top, int(count))
    if node and operator in _CLASSIFIERS and name == node.output[0]:
        texts = [each.decode(errors="replace") for each in attribute(node, "classlabels_strings", ())]
        numbers = attribute(node, "classlabels_int64s") or attribute(node, "classlabels_ints", ())
        return Choice(scores=node.output[1], axis=1, labels=tuple(texts or numbers))
    if node and operator in _COMPARISONS and (bound := graph.number(node.input[1])) is not None:
        return Stepped(scores=node.input[0], step=lambda scores: _COMPARISONS[operator](scores, bound))
    if node and operator in _STEPS:
        return Stepped(scores=node.input[0], step=_STEPS[operator])
    if output.dtype.startswith(("int", "uint")) and name != graph.origin(output.name, _SAME_ORDER):
        return Stepped(scores=name, step=np.trunc)
    return None


def _unsorted(graph: GraphIndex, top: onnx.NodeProto, count: int | None = None) -> Unsorted | None:
    outputs = [name for name in graph.outputs if _unsorted_source(graph, name) == top]
    places = next((o for o in outputs if graph.origin(o, _SAME_ORDER | {"Cast"}) == top.output[1]), None)
    if places is None and len(outputs) > 1:  # Each might be the right set, and yet not pair with the others.
        return None
    return Unsorted(scores=top.input[0], axis=attribute(top, "axis", -1), places=places, count=count)


def _unsorted_source(graph: GraphIndex, name: str) -> onnx.NodeProto | None:
    """Give the unsorted TopK whose order a value keeps, as a router's weights do after their Softmax."""
    seen = set()
    while name not in seen and (node := graph.producers.get(name)) and node.op_type in _KEEP_PLACES:
        seen.add(name)
        name = next((each for each in node.input if graph.number(each) is None), "")
    node = graph.producers.get(name)
    return node if node and node.op_type == "TopK" and not attribute(node, "sorted", 1) else None


def _labels(graph: GraphIndex, name: str) -> tuple[Any, ...]:
    table = graph.weights.get(name)
    if table is None or len(table.dims) != 1 or table.external_data:
        return ()
    labels = tuple(onnx.numpy_helper.to_array(table).tolist())
    return labels if len(set(labels)) == len(labels) else ()


def _selections(graph: GraphIndex) -> Iterator[Selection]:
    """Group the outputs by the last node that selected their rows, with no heavy work after it."""
    nodes = graph.nodes
    latest: dict[str, int] = {}
    gathered = set()
    for index, node in enumerate(nodes):
        before = max((latest[name] for name in node.input if name in latest), default=None)
        filters = node.op_type in ("NonZero", "Compress") and before is not None
        if filters or node.op_type in ("TopK", "NonMaxSuppression"):
            latest |= dict.fromkeys(node.output, index)
            if node.op_type != "TopK":
                gathered.add(index)
        elif before is not None and not is_heavy(node) and not node.op_type.startswith("Scatter"):
            latest |= dict.fromkeys(node.output, before)
            if node.op_type.startswith("Gather") and latest.get(node.input[1]) == before:
                gathered.add(before)
    for index in sorted(gathered):
        node = nodes[index]
        if outputs := tuple(name for name in graph.outputs if latest.get(name) == index):
            axis = attribute(node, "axis", {"TopK": -1, "NonZero": 1}.get(node.op_type, 0))
            yield Selection(outputs=outputs, selected=node.output[-1], axis=axis)
