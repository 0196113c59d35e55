"""How far the coarsest numbers of a model, or of its conversion, reach into the model that has the twin."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from orchestra._graph.index import SAME_VALUES, GraphIndex, is_integer
from orchestra._graph.model import Model
from orchestra._graph.precision import coarse_tensors, is_dequantiser, is_quantiser, stored_type
from orchestra._graph.wiring import SHAPE_READERS
from orchestra._judge.checks import coarsest
from orchestra._reference.rounding import weight_bits

_MOVES = SAME_VALUES - {"QuantizeLinear", "DequantizeLinear"}
_BYTE = 8


@dataclass(frozen=True)
class Reach:
    plain: frozenset[str] = frozenset()
    """The tensors that those numbers do not feed."""
    weight_kinds: Mapping[str, str] = field(default_factory=dict)
    """The kind of `Rounding` of each weight whose fate in the conversion is known."""


def find_reach(model: Model, other: Model) -> Reach:
    """`other` is the conversion of `model`, or `model` again. Their tensors are paired by name."""
    precision, graph = coarsest(model.precision, other.precision), model.index
    if graph is None or other.index is None or precision == "fp32":
        return Reach()
    plain = set(graph.places)
    if model.precision == precision:
        plain -= coarse_tensors(graph, precision)
    if other is model or other.precision != precision:
        return Reach(frozenset(plain))
    plain &= _behind(graph, other.index.places.keys() - coarse_tensors(other.index, precision))
    kinds = _weight_kinds(graph, other.index) if precision == "quantised" != model.precision else {}
    return Reach(frozenset(plain), kinds)


def _behind(graph: GraphIndex, names: set[str]) -> set[str]:
    """Give these tensors, and all whose values they are computed from."""
    found = set(names)
    for node, read, written in reversed(list(zip(graph.nodes, graph.reads, graph.writes, strict=True))):
        if node.op_type not in SHAPE_READERS and not found.isdisjoint(written):
            found.update(read, written)
    return found


def _weight_kinds(graph: GraphIndex, conversion: GraphIndex) -> dict[str, str]:
    bits = weight_bits(conversion)
    # Quantisers add a suffix to a weight's name, such as `_quantized` or `_Q4`.
    bits = {name.rpartition("_")[0]: count for name, count in bits.items()} | bits
    kinds = {}
    for name, weight in graph.weights.items():
        if name in bits:
            kinds[name] = "wide_weights" if bits[name] >= _BYTE else "weights"
        elif (kept := conversion.weights.get(name)) and kept.data_type == weight.data_type:
            kinds[name] = "plain_weights"
    return kinds


def output_step(model: Model, output: str) -> float:
    """Give the step to which a model quantises an output, or 0."""
    if model.precision != "quantised" or (graph := model.index) is None:
        return 0.0
    node = graph.producers.get(graph.origin(output, _MOVES))
    if node is None or not (is_quantiser(node) or is_dequantiser(node)):
        return 0.0
    scales = graph.constant(node.input[1])
    if scales is None or not is_integer(stored_type(node, graph.weights) or "uint8"):
        return 0.0
    return float(abs(scales).max(initial=0))
