"""Kinds of operator, and what a node reads."""

from __future__ import annotations

import heapq

import onnx

SHAPE_READERS = frozenset({"Shape", "Size", "OptionalHasElement"})
MOVES = frozenset(
    {
        "Identity",
        "Reshape",
        "Squeeze",
        "Unsqueeze",
        "Flatten",
        "Transpose",
        "Expand",
        "Tile",
        "Slice",
        "Split",
    }
    | {"Concat", "Gather", "GatherElements", "GatherND", "Where", "Pad"}
)
"""These operators only copy elements."""
_HEAVY_WORDS = (
    "Conv",
    "MatMul",
    "Gemm",
    "Einsum",
    "Attention",
    "LSTM",
    "GRU",
    "RNN",
    "Tree",
    "SVM",
    "Linear",
)


def is_heavy(node: onnx.NodeProto) -> bool:
    """Tell whether a node is of the kinds that do a model's work."""
    name = node.op_type.removeprefix("QLinear").removesuffix("Linear")
    return any(word in name for word in _HEAVY_WORDS) or node.op_type in ("If", "Loop", "Scan")


def reads(node: onnx.NodeProto) -> list[str]:
    """A node's inputs, with what its subgraphs take from the scopes around them."""
    names = list(node.input)
    for entry in node.attribute:
        for graph in [entry.g] if entry.HasField("g") else entry.graphs:
            own = {value.name for value in graph.input} | {tensor.name for tensor in graph.initializer}
            own |= {sparse.values.name for sparse in graph.sparse_initializer}
            own |= {name for inner in graph.node for name in inner.output}
            used = [name for inner in graph.node for name in reads(inner)]
            names += [name for name in (*used, *(value.name for value in graph.output)) if name not in own]
    return list(dict.fromkeys(filter(None, names)))


def sorted_nodes(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """Give each node after those that it reads from, since the runtime accepts them in any order.

    A file that is sorted keeps its own order.
    """
    nodes = list(graph.node)
    places = {name: place for place, node in enumerate(nodes) for name in node.output if name}
    waiting = [{places[name] for name in reads(node) if name in places} for node in nodes]
    users: list[list[int]] = [[] for _ in nodes]
    for place, parents in enumerate(waiting):
        for parent in parents:
            users[parent].append(place)
    ready, order = [place for place, parents in enumerate(waiting) if not parents], []
    while ready:
        place = heapq.heappop(ready)
        order.append(nodes[place])
        for user in users[place]:
            waiting[user].remove(place)
            if not waiting[user]:
                heapq.heappush(ready, user)
    return order
