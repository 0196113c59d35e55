"""The two copies of a model that the layer check runs: one on the provider, and one on the reference."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import onnx
from onnx import helper

from orchestra._data.convert import type_name
from orchestra._graph.index import GraphIndex
from orchestra._graph.pieces import Cutter
from orchestra._protocol.tensors import ELEMENT_TYPES, Packed, Value
from orchestra._verify.layers import quantisers
from orchestra._verify.layers.cuts import CannotCutError, Cut, Cuts

_PREFIX = "orchestra_layers/"
_COPY = f"{_PREFIX}copy/"
_RUNTIME_DOMAIN = "com.microsoft"


def redone(tensor: str, part: str = "value") -> str:
    """Name what the replay gives for a cut: its `value` before any quantiser, and that `scale` and `zero`."""
    return f"{_PREFIX}{part}/{tensor}"


def exposing(cuts: Cuts) -> onnx.ModelProto:
    proto = onnx.ModelProto()
    proto.CopyFrom(cuts.index.proto)
    floats = {cut.tensor for cut in cuts.judged if cut.quantiser is None}
    wanted = (cuts.as_integers[name].integers if name in cuts.as_integers else name for name in cuts.exposed)
    for name in dict.fromkeys(wanted):
        if name in cuts.index.outputs:
            continue
        if name in floats:  # The runtime fuses no pattern, such as a Gelu, that ends in a graph's output.
            proto.graph.node.append(helper.make_node("Identity", [name], [_COPY + name]))
            proto.graph.output.add(name=_COPY + name)
        else:
            proto.graph.output.add(name=name)
    return proto


def cut_values(cuts: Cuts, exposed: Mapping[str, Value]) -> dict[str, Value]:
    """Turn what `exposing` gives into the tensors at the cuts."""
    values = {name.removeprefix(_COPY): value for name, value in exposed.items()}
    for name, (integers, scale, zero) in cuts.as_integers.items():
        values[name] = np.asarray(
            (np.asarray(values[integers], np.float32) - np.float32(zero)) * np.float32(scale)
        )
    return values


def replay(cuts: Cuts, judged: Sequence[Cut], values: Mapping[str, Value]) -> onnx.ModelProto:
    """Build the layers side by side, each reading the provider's tensors, which `values` gives types to."""
    index, exposed = cuts.index, set(cuts.exposed)
    nodes, outputs = [], []
    for place in cuts.places(cut.tensor for cut in judged):
        node = onnx.NodeProto()
        node.CopyFrom(index.nodes[place])
        node.output[:] = [redone(name, "rounded") if name in exposed else name for name in node.output]
        nodes.append(node)
    for cut in judged:
        parts = {"value": redone(cut.tensor, "rounded")}
        if cut.quantiser and (
            found := quantisers.unrounded(cut.quantiser, redone(cut.tensor, "float") + "/")
        ):
            nodes += found.nodes
            parts = {"value": found.value, "scale": found.scale, "zero": found.zero}
        for part, name in parts.items():
            if name:
                outputs.append(redone(cut.tensor, part))
                nodes.append(helper.make_node("Identity", [name], outputs[-1:]))
    return _model(index, nodes, outputs, values)


def test_case(cuts: Cuts, cut: Cut, values: Mapping[str, Value]) -> onnx.ModelProto:
    """Build one layer as the model has it, for inputs of the shapes of `values`."""
    nodes = [cuts.index.nodes[place] for place in cuts.places([cut.tensor])]
    proto = _model(cuts.index, nodes, [cut.tensor], values)
    proto.graph.output[0].CopyFrom(_declare(cut.tensor, values))
    for declared in (*proto.graph.input, *proto.graph.output):
        if isinstance(value := values[declared.name], np.ndarray | Packed):
            kind = declared.type.tensor_type.elem_type
            declared.CopyFrom(helper.make_tensor_value_info(declared.name, kind, value.shape))
    return proto


def _model(
    whole: GraphIndex, nodes: list[onnx.NodeProto], outputs: list[str], values: Mapping[str, Value]
) -> onnx.ModelProto:
    """Make a model of those of the nodes that the outputs need."""
    bare = onnx.ModelProto(
        ir_version=whole.proto.ir_version,
        opset_import=whole.proto.opset_import,
        functions=whole.proto.functions,
        graph=onnx.GraphProto(node=nodes),
    )
    cutter = Cutter(GraphIndex(bare))
    piece = cutter.piece(outputs)
    needs = set(cutter.needs(piece))
    proto = cutter.build(piece, lambda name: onnx.ValueInfoProto(name=name), lambda name: None)
    graph, source = proto.graph, whole.proto.graph
    graph.initializer.extend(each for each in source.initializer if each.name in needs)
    graph.sparse_initializer.extend(each for each in source.sparse_initializer if each.values.name in needs)
    del graph.input[:]
    stored = {each.name for each in graph.initializer} | {
        each.values.name for each in graph.sparse_initializer
    }
    declared = {value.name: value for value in source.input}
    graph.input.extend(declared.get(name) or _declare(name, values) for name in sorted(needs - stored))
    domains = {node.domain for node in graph.node} - {entry.domain for entry in proto.opset_import}
    if _RUNTIME_DOMAIN in domains:
        proto.opset_import.append(helper.make_opsetid(_RUNTIME_DOMAIN, 1))
    return proto


def _declare(name: str, values: Mapping[str, Value]) -> onnx.ValueInfoProto:
    value = values[name]
    if not isinstance(value, np.ndarray | Packed):
        raise CannotCutError(f'"{name}" is not a tensor')
    dtype = value.dtype if isinstance(value, Packed) else type_name(value.dtype)
    return helper.make_tensor_value_info(name, ELEMENT_TYPES[dtype].number, [None] * len(value.shape))
