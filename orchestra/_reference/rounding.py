"""How many bits a twin keeps, to stand for a precision or a quantisation."""

from __future__ import annotations

from typing import NamedTuple

import onnx

from orchestra._graph.index import GraphIndex
from orchestra._graph.model import Model
from orchestra._graph.precision import is_dequantiser, is_quantiser, stored_type
from orchestra._graph.walk import all_nodes, attribute
from orchestra._judge.checks import coarsest
from orchestra._protocol.tensors import ELEMENT_TYPES, TYPE_NAMES
from orchestra.plugin import Precision

FLOAT_BITS = 24
# fp32 has 24, but its long sums lose a few, and a twin rounds only their results.
_BITS: dict[Precision, int] = {"fp32": 20, "tf32": 11, "fp16": 11, "bf16": 8, "quantised": 8}
_WIDE_STEPS_BITS = 9
# Even steps across a tensor's range are coarser than a float of as many bits, and values have more outliers.
_LOST_BY_WEIGHTS, _LOST_BY_VALUES = 2, 3
_BYTES = (onnx.TensorProto.INT8, onnx.TensorProto.UINT8)
_EIGHT_BIT_WORDS = ("DynamicQuantize", "QLinear", "Integer", "QGemm", "QAttention", "QOrdered")


class Rounding(NamedTuple):
    """Significant bits."""

    weights: int
    values: int
    functions: int = FLOAT_BITS
    """Those of the results of functions that a provider may approximate."""
    plain: int | None = None
    """Those of all that a model's coarsest numbers do not feed. None rounds it like the rest."""
    wide_weights: int | None = None
    """Those of the weights that keep 8 bits or more, beside narrower ones."""

    def coarser(self, bits: int) -> Rounding:
        fields = {name: own for name, own in self._asdict().items() if own and name != "functions"}
        return self._replace(**{name: max(1, own - bits) for name, own in fields.items()})

    def by_kind(self) -> dict[str, int]:
        return {
            "weights": self.weights,
            "wide_weights": self.wide_weights or self.weights,
            "plain_weights": self.plain or self.weights,
            "values": self.values,
            "plain_values": self.plain or self.values,
            "functions": self.functions,
        }


EXACT = Rounding(FLOAT_BITS, FLOAT_BITS)


class Quantisation(NamedTuple):
    """The bits of a model's narrowest quantised weights and values. Those that it has none of are 32."""

    weights: int = 32
    values: int = 32


def quantisation(model: Model) -> Quantisation:
    if model.precision != "quantised":
        return Quantisation()
    if (graph := model.index) is None:
        return Quantisation(8, 8)
    weights, values = [32, *weight_bits(graph).values()], [32]
    for node in all_nodes(graph.proto):
        if is_quantiser(node) and graph.origin(node.input[0]) not in graph.weights:
            values.append(_bits(stored_type(node, graph.weights)))
        elif any(word in node.op_type for word in _EIGHT_BIT_WORDS):
            weights.append(8)
            values.append(8)
    found = Quantisation(min(weights), min(values))
    return Quantisation(8, 8) if found == Quantisation() else found


def weight_bits(graph: GraphIndex) -> dict[str, int]:
    """Give the bits of each quantised weight, by the name that it is stored under."""
    found = {}
    for node in all_nodes(graph.proto):
        if node.op_type in ("MatMulNBits", "MatMulBnb4", "QMoE"):
            found[node.input[1]] = attribute(node, "bits", 4)
        elif is_quantiser(node) or is_dequantiser(node) or node.op_type == "GatherBlockQuantized":
            if (stored := graph.weights.get(name := graph.origin(node.input[0]))) is None:
                continue
            dtype = TYPE_NAMES.get(stored.data_type, "")
            if is_quantiser(node) or dtype in ("float", "float16"):
                dtype = stored_type(node, graph.weights)
            found[name] = min(attribute(node, "bits") or _bits(dtype), found.get(name, 32))
        elif any(word in node.op_type for word in _EIGHT_BIT_WORDS):
            stored_here = (graph.weights.get(name) for name in node.input)
            found |= {each.name: 8 for each in stored_here if each and each.data_type in _BYTES}
    return found


def _bits(dtype: str) -> int:
    """A type that is not stated is ONNX's default, uint8."""
    return ELEMENT_TYPES[dtype].bits if dtype in ELEMENT_TYPES else 8


def plain_precision(arithmetic: Precision, *models: Model) -> Precision:
    """Give the precision of the tensors that the models' coarsest numbers do not feed."""
    top = coarsest(*(model.precision for model in models))
    return coarsest(arithmetic, *(each.float_precision for each in models if each.float_precision != top))


def is_finer(model: Model, other: Model) -> bool:
    return other.precision == "quantised" and model.precision != "quantised"


def rounding(arithmetic: Precision, *models: Model, function_bits: int | None = None) -> Rounding:
    """Give the rounding that covers a provider's arithmetic, and the conversion between the models."""
    kinds = {quantisation(model) for model in models}
    if arithmetic == "quantised" and kinds == {Quantisation()}:  # The provider quantises the model itself.
        kinds.add(Quantisation(8, 8))
    steps = Quantisation(min(kind.weights for kind in kinds), min(kind.values for kind in kinds))
    bits = min([_BITS[arithmetic], *(_BITS[m.precision] for m in models if m.precision != "quantised")])
    # Providers flip steps, and quantise the values on their way into a product with quantised weights.
    if steps.values == 16:
        bits = min(bits, _WIDE_STEPS_BITS)
    elif steps != Quantisation():
        bits = min(bits, _BITS["quantised"])
    plain = None if arithmetic == "quantised" else _BITS[plain_precision(arithmetic, *models)]
    functions = function_bits if function_bits and function_bits < (plain or bits) else FLOAT_BITS
    if len(kinds) == 1:
        return Rounding(bits, bits, functions, plain)
    weights, values = steps.weights - _LOST_BY_WEIGHTS, steps.values - _LOST_BY_VALUES
    wide_weights = min(bits, max(steps.weights, 8) - _LOST_BY_WEIGHTS)
    return Rounding(max(1, min(bits, weights)), max(1, min(bits, values)), functions, plain, wide_weights)
