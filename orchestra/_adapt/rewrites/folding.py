"""Folding constants, with the runtime's basic optimisations, which write only standard operators."""

from __future__ import annotations

from pathlib import Path

import onnx
import onnx_ir as ir
import onnxruntime as ort
from onnx_ir.passes import common as passes

from orchestra._protocol.sessions import CPU_PROVIDER
from orchestra._runtime.sessions import create_session


def fold_constants(model: onnx.ModelProto, folder: Path, custom_ops: str | None) -> str:
    before = len(model.graph.node)
    # The runtime folds no weight that is also an input, as old exporters made them all.
    tidy(model, passes.InlinePass(), passes.RemoveInitializersFromInputsPass())
    options, path = ort.SessionOptions(), folder / "folded.onnx"
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.log_severity_level = 4
    options.optimized_model_filepath = str(path)
    if custom_ops:
        options.register_custom_ops_library(custom_ops)
    create_session(model.SerializeToString(), options, [(CPU_PROVIDER, {})])
    model.CopyFrom(onnx.load(path))
    path.unlink()
    tidy(model, passes.RemoveUnusedNodesPass(), passes.RemoveUnusedOpsetsPass())
    after = len(model.graph.node)
    if after > before:  # The runtime writes out functions for which it has no kernel, such as HardSwish.
        return f"expanded {before:,} nodes into {after:,}"
    return f"folded {before:,} nodes into {after:,}" if after < before else ""


def tidy(model: onnx.ModelProto, *steps: ir.passes.PassBase) -> None:
    """Run onnx-ir's passes on a model, in place."""
    model.CopyFrom(ir.to_proto(ir.passes.Sequential(*steps)(ir.from_proto(model)).model))
