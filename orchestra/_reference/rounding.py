"""How many bits a twin keeps, to stand for a precision or a quantisation."""

from __future__ import annotations

from typing import NamedTuple

import onnx

from orchestra._graph.model import Model
from orchestra._graph.walk import all_nodes, attribute
from orchestra._protocol.tensors import ELEMENT_TYPES, TYPE_NAMES
from orchestra.plugin import Precision

FLOAT_BITS = 24
# fp32 has 24, but its long sums lose a few, and a twin rounds only their results.
_BITS: dict[Precision, int] = {"fp32": 20, "tf32": 11, "fp16": 11, "bf16": 8, "quantised": 8}
_WIDE_STEPS_BITS = 9
# Even steps across a tensor's range are coarser than a float of as many bits, and values have more outliers.
_LOST_BY_WEIGHTS, _LOST_BY_VALUES = 2, 3
_EIGHT_BIT_WORDS = ("DynamicQuantize", "QLinear", "Integer", "QGemm", "QAttention", "QOrdered")


class Rounding(NamedTuple):
    """Significant bits."""

    weights: int
    values: int
    functions: int = FLOAT_BITS
    """Those of the results of functions that a provider may approximate."""

    def coarser(self, bits: int) -> Rounding:
        return self._replace(weights=max(1, self.weights - bits), values=max(1, self.values - bits))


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
    weights, values = [32], [32]
    for node in all_nodes(graph.proto):
        if node.op_type == "QuantizeLinear":
            zero = graph.weights.get(node.input[2]) if len(node.input) > 2 else None
            kind = zero.data_type if zero else attribute(node, "output_dtype") or onnx.TensorProto.UINT8
            (weights if graph.origin(node.input[0]) in graph.weights else values).append(_bits(kind))
        elif node.op_type in ("DequantizeLinear", "GatherBlockQuantized"):
            if stored := graph.weights.get(graph.origin(node.input[0])):
                weights.append(attribute(node, "bits") or _bits(stored.data_type))
        elif node.op_type in ("MatMulNBits", "MatMulBnb4", "QMoE"):
            weights.append(attribute(node, "bits", 4))
        elif any(word in node.op_type for word in _EIGHT_BIT_WORDS):
            weights.append(8)
            values.append(8)
    found = Quantisation(min(weights), min(values))
    return Quantisation(8, 8) if found == Quantisation() else found


def _bits(number: int) -> int:
    return ELEMENT_TYPES[TYPE_NAMES[number]].bits if number in TYPE_NAMES else 8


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
    functions = function_bits if function_bits and function_bits < bits else FLOAT_BITS
    if len(kinds) == 1:
        return Rounding(bits, bits, functions)
    weights, values = steps.weights - _LOST_BY_WEIGHTS, steps.values - _LOST_BY_VALUES
    return Rounding(max(1, min(bits, weights)), max(1, min(bits, values)), functions)
