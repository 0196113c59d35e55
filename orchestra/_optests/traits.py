"""What sets a test apart from the others of its operator, so that a report can say when a fault shows."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import onnx
from onnx import AttributeProto, helper

from orchestra._graph.model import Model
from orchestra._optests.specimen import quantised_outputs
from orchestra._protocol.tensors import Value
from orchestra._result.tests import SuiteFacts

_SCALING = ("QuantizeLinear", "DequantizeLinear")
_EXACT_IN_FLOAT = 2**24


def describe(model: Model, suite: str) -> SuiteFacts:
    facts = SuiteFacts(suite=suite)
    if not (suite and model.proto and model.info.outputs):
        return facts
    # The type that varies is the first input's, unless that holds a condition or indices.
    by_output = not model.info.inputs or not {"Where", "OneHot"}.isdisjoint(model.info.operators)
    facts.element_type = (model.info.outputs if by_output else model.info.inputs)[0].dtype
    nodes = list(model.proto.graph.node)
    tested = [node for node in nodes if node.op_type not in _SCALING]
    if len(tested) == 1 and (quantised_outputs(model.proto) or nodes[0].op_type == "DequantizeLinear"):
        facts.element_type = "QDQ"
    if len(tested) == 1:
        facts.traits = list(filter(None, map(_attribute, tested[0].attribute)))
        if tested[0].op_type.startswith("Reduce") and _has_no_axes(tested[0], model.proto):
            facts.traits.append("no axes")
    if model.info.inputs and (shape := model.info.inputs[0].shape) is not None:
        facts.traits.append(f"rank {len(shape)}")
    if len(model.info.inputs) > 1:
        facts.traits.append("several inputs")
    if any(tensor.shape and 0 in tensor.shape for tensor in (*model.info.inputs, *model.info.outputs)):
        facts.traits.append("empty")
    return facts


def _has_no_axes(node: onnx.NodeProto, proto: onnx.ModelProto) -> bool:
    empty = {tensor.name for tensor in proto.graph.initializer if 0 in tensor.dims}
    return empty.issuperset(node.input[1:]) and all(each.name != "axes" for each in node.attribute)


def _attribute(attribute: onnx.AttributeProto) -> str:
    name, value = attribute.name, helper.get_attribute_value(attribute)
    if attribute.type == AttributeProto.STRING:
        return f"{name}={value.decode(errors='replace')}"
    if attribute.type == AttributeProto.INT and name == "group":
        return "grouped" if value > 1 else ""
    if attribute.type in (AttributeProto.INT, AttributeProto.FLOAT):
        return f"{name}={value:g}"
    is_default = attribute.type == AttributeProto.INTS and set(value) == {0 if "pad" in name else 1}
    return "" if is_default or name == "kernel_shape" else name


def value_traits(values: Iterable[Value]) -> list[str]:
    found = set()
    for array in values:
        if not isinstance(array, np.ndarray):
            continue
        if array.dtype.kind == "f" and np.isnan(array).any():
            found.add("NaN")
        if array.dtype.kind == "f" and np.isinf(array).any():
            found.add("infinity")
        if array.dtype.kind == "i" and (array < 0).any():
            found.add("negative integers")
        if array.dtype.kind in "iu" and (np.abs(array.astype(np.float64)) > _EXACT_IN_FLOAT).any():
            found.add("integers past 2^24")
    return sorted(found)
