"""Converting a float model to fp16, but for the nodes whose values would overflow it."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx_ir.passes import common as passes
from onnxruntime.transformers.float16 import convert_float_to_float16

from orchestra._adapt.rewrites.folding import tidy
from orchestra._graph.index import producers_in
from orchestra._graph.walk import attribute

_LARGEST = 65504 / 4  # Other samples reach further than those that calibrate.


def to_float16(model: onnx.ModelProto, ranges: Any) -> onnx.ModelProto:
    """The inputs and outputs keep their types. Every node must have a name."""
    large = {name for name, each in ranges.items() if np.abs(each.range_value).max() > _LARGEST}
    for weight in model.graph.initializer:
        is_float = weight.data_type == TensorProto.FLOAT
        if is_float and np.abs(numpy_helper.to_array(weight)).max(initial=0) > _LARGEST:
            large.add(weight.name)
    kept = [node.name for node in model.graph.node if not large.isdisjoint([*node.input, *node.output])]
    half: onnx.ModelProto = convert_float_to_float16(
        copy.deepcopy(model), keep_io_types=True, node_block_list=kept
    )
    _skip_round_trips(half, {node.output[0] for node in model.graph.node if node.op_type == "Cast"})
    tidy(half, passes.TopologicalSortPass(), passes.IdentityEliminationPass(), passes.RemoveUnusedNodesPass())
    return half


def _skip_round_trips(model: onnx.ModelProto, own_casts: set[str]) -> None:
    """The converter casts to fp16 and back between two nodes that it keeps, which would overflow."""
    producers = producers_in(model.graph)

    def is_added_cast(node: onnx.NodeProto, to: int) -> bool:
        if node.op_type != "Cast" or attribute(node, "to") != to:
            return False
        return node.output[0] not in own_casts

    for node in model.graph.node:
        before = producers.get(node.input[0]) if is_added_cast(node, TensorProto.FLOAT) else None
        if before and is_added_cast(before, TensorProto.FLOAT16):
            node.op_type, node.input[0] = "Identity", before.input[0]
            del node.attribute[:]
