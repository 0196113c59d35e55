"""Visiting every part of a model: subgraphs and functions too."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import onnx


def subgraphs(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.GraphProto]:
    for node in nodes:
        for entry in node.attribute:
            for graph in [entry.g] if entry.HasField("g") else entry.graphs:
                yield graph
                yield from subgraphs(graph.node)


def all_graphs(proto: onnx.ModelProto) -> list[onnx.GraphProto]:
    inner = [graph for function in proto.functions for graph in subgraphs(function.node)]
    return [proto.graph, *subgraphs(proto.graph.node), *inner]


def all_nodes(proto: onnx.ModelProto) -> list[onnx.NodeProto]:
    nodes = [node for graph in all_graphs(proto) for node in graph.node]
    return nodes + [node for function in proto.functions for node in function.node]


def all_tensors(proto: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    for graph in all_graphs(proto):
        yield from graph.initializer
        for sparse in graph.sparse_initializer:
            yield from (sparse.values, sparse.indices)
    for node in all_nodes(proto):
        for entry in node.attribute:
            yield from [entry.t] if entry.HasField("t") else entry.tensors


def attribute(node: onnx.NodeProto, name: str, default: Any = None) -> Any:
    for entry in node.attribute:
        if entry.name == name and entry.type and not entry.ref_attr_name:
            return onnx.helper.get_attribute_value(entry)
    return default


def fed_inputs(proto: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    """The graph's inputs, less the weights that older exporters list among them."""
    weights = weight_names(proto)
    return [value for value in proto.graph.input if value.name not in weights]


def weight_names(proto: onnx.ModelProto) -> set[str]:
    graph = proto.graph
    return {tensor.name for tensor in graph.initializer} | {s.values.name for s in graph.sparse_initializer}


def declared_shape(declared: onnx.TypeProto) -> tuple[int | str | None, ...] | None:
    tensor = declared.sparse_tensor_type if declared.HasField("sparse_tensor_type") else declared.tensor_type
    if not tensor.HasField("shape"):
        return None
    return tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else _symbol(dim.dim_param)
        for dim in tensor.shape.dim
    )


def _symbol(name: str) -> str | None:
    # Some exporters write these for every unknown dimension, so they tie nothing together.
    return None if name in ("", "?", "None", "-1") else name
