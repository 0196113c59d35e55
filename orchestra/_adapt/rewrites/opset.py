"""Raising an old opset, which lacks a scale for each channel, LayerNormalization or Gelu."""

from __future__ import annotations

import onnx


def standard_opset(model: onnx.ModelProto) -> int:
    return next((int(each.version) for each in model.opset_import if each.domain in ("", "ai.onnx")), 0)


def raise_opset(model: onnx.ModelProto, opset: int) -> str:
    if not 0 < (before := standard_opset(model)) < opset:
        return ""
    needed = onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", opset)])
    model.ir_version = max(model.ir_version, needed)
    model.CopyFrom(onnx.version_converter.convert_version(model, opset))
    return f"raised opset {before} to {opset}"
