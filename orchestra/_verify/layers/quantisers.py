"""The nodes that round activations to steps, and how to get the values that they round."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import onnx
from onnx import TensorProto, helper

from orchestra._graph import precision
from orchestra._graph.index import GraphIndex
from orchestra._graph.precision import is_dequantiser
from orchestra._graph.walk import attribute
from orchestra._graph.wiring import MOVES
from orchestra.plugin import Approximation

DYNAMIC = "DynamicQuantizeLinear"
_EVEN_STEPS = {TensorProto.UINT8, TensorProto.INT8, TensorProto.UINT16, TensorProto.INT16}


class _Form(NamedTuple):
    """Where an operator on integers has its inputs. A scale and a zero point follow each tensor."""

    operator: str
    tensors: tuple[int, ...]
    result_scale: int
    bias: int | None = None


_FORMS = {
    "QLinearConv": _Form("Conv", (0, 3), 6, bias=8),
    "QLinearMatMul": _Form("MatMul", (0, 3), 6),
    "QGemm": _Form("Gemm", (0, 3), 7, bias=6),
    "QLinearAdd": _Form("Add", (0, 3), 6),
    "QLinearMul": _Form("Mul", (0, 3), 6),
    "QLinearSigmoid": _Form("Sigmoid", (0,), 3),
    "QLinearLeakyRelu": _Form("LeakyRelu", (0,), 3),
    "QLinearAveragePool": _Form("AveragePool", (0,), 3),
    "QLinearGlobalAveragePool": _Form("GlobalAveragePool", (0,), 3),
}


class Unrounded(NamedTuple):
    """Nodes, and the names of the float that a quantiser rounds, its scale and its zero point."""

    nodes: list[onnx.NodeProto]
    value: str
    scale: str
    zero: str


class Dequantiser(NamedTuple):
    integers: str
    scale: float
    zero: float


def plain_dequantiser(index: GraphIndex, node: onnx.NodeProto) -> Dequantiser | None:
    """Give None unless the node dequantises to fp32, by one stored scale."""
    stored = index.weights.get(_input(node, 1)) if is_dequantiser(node) else None
    if stored is None or stored.data_type != TensorProto.FLOAT or attribute(node, "output_dtype"):
        return None
    scale, zero = index.number(node.input[1]), index.number(node.input[2]) if _input(node, 2) else 0
    if scale is None or zero is None:
        return None
    return Dequantiser(node.input[0], scale, zero)


def is_quantiser(node: onnx.NodeProto) -> bool:
    return node.op_type == DYNAMIC or precision.is_quantiser(node)


def rounds(node: onnx.NodeProto) -> bool:
    if node.op_type == "QGemm":  # Without a scale for its result, it gives floats.
        return bool(_input(node, _FORMS["QGemm"].result_scale))
    return is_quantiser(node) or node.op_type.startswith("QLinear")


def integer_type(index: GraphIndex, quantiser: onnx.NodeProto) -> int:
    if zero := index.weights.get(index.origin(_input(quantiser, 2), frozenset({"Identity"}))):
        return int(zero.data_type)
    return int(attribute(quantiser, "output_dtype") or TensorProto.UINT8)


def has_even_steps(index: GraphIndex, quantiser: onnx.NodeProto) -> bool:
    return integer_type(index, quantiser) in _EVEN_STEPS and not attribute(quantiser, "block_size")


def fixed_range(
    index: GraphIndex, quantiser: onnx.NodeProto, approximations: Iterable[Approximation]
) -> tuple[float, float] | None:
    """Give the range that the device is known to use in place of this quantiser's."""
    producer = index.producers.get(quantiser.input[0])
    if producer is None or not precision.is_quantiser(quantiser):
        return None
    wide = integer_type(index, quantiser) in (TensorProto.UINT16, TensorProto.INT16)
    holds = ("always", "16-bit" if wide else "8-bit")
    for each in approximations:
        if each.fixed_range and each.operator == producer.op_type and each.when in holds:
            return each.fixed_range
    return None


def undoes(index: GraphIndex, reader: onnx.NodeProto, quantiser: onnx.NodeProto) -> bool:
    """Tell whether `reader` dequantises with the quantiser's own scale and zero point."""
    if not (is_dequantiser(reader) and is_quantiser(quantiser)) or quantiser.op_type == DYNAMIC:
        return False
    for slot in (1, 2):
        names = _input(reader, slot), _input(quantiser, slot)
        first, second = map(index.number, names)
        if names[0] != names[1] and (first is None or first != second):
            return False
    return True


def dequantiser_of(index: GraphIndex, name: str) -> onnx.NodeProto | None:
    node = index.producers.get(index.origin(name, MOVES - {"Where", "Concat"}))
    return node if node and is_dequantiser(node) else None


def unrounded(node: onnx.NodeProto, prefix: str) -> Unrounded | None:
    """Give None for an operator that has no float form here. New tensors' names start with `prefix`."""
    if node.op_type == DYNAMIC:
        return Unrounded([], node.input[0], "", "")
    if is_quantiser(node):
        return Unrounded([], node.input[0], node.input[1], _input(node, 2))
    form = _FORMS.get(node.op_type)
    if form is None or attribute(node, "channels_last"):
        return None
    nodes: list[onnx.NodeProto] = []

    def add(operator: str, *inputs: str, **attributes: object) -> str:
        nodes.append(helper.make_node(operator, inputs, [f"{prefix}{len(nodes)}"], **attributes))  # type: ignore[arg-type]
        return str(nodes[-1].output[0])

    def dequantise(slot: int, axis: int) -> str:
        # The runtime's own form takes a scale for each channel under any opset.
        return add("DequantizeLinear", *node.input[slot : slot + 3], domain="com.microsoft", axis=axis)

    channels = 0 if form.operator == "Conv" or attribute(node, "transB") else -1
    inputs = [dequantise(slot, channels if slot else 0) for slot in form.tensors]
    if form.bias and (bias := _input(node, form.bias)):
        scale = add("Mul", node.input[1], node.input[4])
        inputs.append(add("Mul", add("Cast", bias, to=TensorProto.FLOAT), scale))
    value = add(form.operator, *inputs)
    nodes[-1].attribute.extend(entry for entry in node.attribute if entry.name != "channels_last")
    if alpha := form.operator == "Gemm" and attribute(node, "alpha"):  # QGemm scales its bias too.
        nodes[-1].attribute.append(helper.make_attribute("beta", alpha))
    return Unrounded(nodes, value, node.input[form.result_scale], _input(node, form.result_scale + 1))


def float_operator(node: onnx.NodeProto) -> str:
    return "Gemm" if node.op_type == "QGemm" else str(node.op_type.removeprefix("QLinear"))


def _input(node: onnx.NodeProto, slot: int) -> str:
    return str(node.input[slot]) if slot < len(node.input) else ""
