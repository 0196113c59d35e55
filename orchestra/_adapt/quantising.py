"""Quantising a float model to QDQ form, with the runtime's quantiser and as the device needs it."""

from __future__ import annotations

import copy
from collections.abc import Collection
from typing import Any

import onnx
from onnxruntime.quantization import QDQQuantizer, QuantType

from orchestra._adapt.rewrites.opset import standard_opset
from orchestra._graph.index import GraphIndex
from orchestra.plugin import ModelFormats

Overrides = dict[str, list[dict[str, Any]]]

_TYPES = {
    "uint8": QuantType.QUInt8,
    "int8": QuantType.QInt8,
    "uint16": QuantType.QUInt16,
    "int16": QuantType.QInt16,
}
_FIRST_OPSET_BY_CHANNEL = 13
_FIRST_OPSET_OF_16_BITS = 21
_UNQUANTISED = {"Cast", "Constant", "ConstantOfShape", "Shape", "If", "Loop", "Scan"}


def quantise(
    model: onnx.ModelProto,
    ranges: Any,
    formats: ModelFormats,
    *,
    wide: bool = False,
    wide_tensors: Collection[str] = (),
) -> onnx.ModelProto:
    """Activations have 16 bits if `wide`, or else around `wide_tensors`. Every node must have a name."""
    activations = _TYPES[str(formats.wide_activations if wide else formats.activations)]
    overrides = _per_tensor_weights(model, formats)
    if wide_tensors:
        overrides |= _widened(model, ranges, formats, wide_tensors)
    opset = standard_opset(model)
    quantiser = QDQQuantizer(
        copy.deepcopy(model),
        per_channel=opset >= _FIRST_OPSET_BY_CHANNEL,
        reduce_range=formats.reduce_range,
        weight_qType=QuantType.QInt8,
        activation_qType=activations,
        tensors_range=copy.deepcopy(ranges),
        nodes_to_quantize=[],
        nodes_to_exclude=[],
        op_types_to_quantize=formats.operators or {node.op_type for node in model.graph.node} - _UNQUANTISED,
        extra_options={
            "ActivationSymmetric": formats.symmetric,
            "WeightSymmetric": True,
            "QuantizeBias": not formats.float_bias,
            "OpTypesToExcludeOutputQuantization": list(formats.operators),
            "ForceQuantizeNoInputCheck": True,
            "MinimumRealRange": 1e-4,
            "UseQDQContribOps": bool(wide or wide_tensors) and opset < _FIRST_OPSET_OF_16_BITS,
            "TensorQuantOverrides": overrides,
        },
    )
    quantiser.quantize_model()
    quantiser.model.topological_sort()
    quantised: onnx.ModelProto = quantiser.model.model
    return quantised


def _per_tensor_weights(model: onnx.ModelProto, formats: ModelFormats) -> Overrides:
    """An override that names no axis gives a weight one scale."""
    weights = {each.name for each in model.graph.initializer if each.data_type == onnx.TensorProto.FLOAT}
    overrides: Overrides = {}
    for node in model.graph.node:
        for name in weights.intersection(node.input[:2]):
            if node.op_type in formats.unsigned_operators:
                overrides[name] = [{"quant_type": QuantType.QUInt8, "symmetric": False}]
            elif node.op_type in formats.per_tensor_operators:
                overrides[name] = [{"quant_type": QuantType.QInt8, "symmetric": True}]
    return overrides


def _widened(
    model: onnx.ModelProto, ranges: Any, formats: ModelFormats, tensors: Collection[str]
) -> Overrides:
    """Put the nodes that make or read these tensors in 16 bits, and convert wherever they meet the others."""
    index = GraphIndex(model)
    wide_nodes = {
        node.name for node in model.graph.node if not {*node.input, *node.output}.isdisjoint(tensors)
    }
    types = {False: _TYPES[str(formats.activations)], True: _TYPES[str(formats.wide_activations)]}
    overrides: Overrides = {}
    for name in ranges:
        consumers = {use.node.name for use in index.consumers[name]}
        if producer := index.producers.get(name):
            is_wide = producer.name in wide_nodes
        else:
            is_wide = not consumers.isdisjoint(wide_nodes)
        unlike = {node for node in consumers if (node in wide_nodes) != is_wide}
        if is_wide or unlike:
            overrides[name] = [{"quant_type": types[is_wide]}]
        if unlike:
            overrides[name][0]["convert"] = {"quant_type": types[not is_wide], "recv_nodes": unlike}
    return overrides
