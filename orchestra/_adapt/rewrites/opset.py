"""Raising an old opset, which has neither a scale for each channel nor LayerNormalization."""

from __future__ import annotations

import onnx

_OPSET = 17
_IR_VERSION = 8


def standard_opset(model: onnx.ModelProto) -> int:
    return next((int(each.version) for each in model.opset_import if each.domain in ("", "ai.onnx")), _OPSET)


def raise_opset(model: onnx.ModelProto) -> str:
    if (before := standard_opset(model)) >= _OPSET:
        return ""
    model.ir_version = max(model.ir_version, _IR_VERSION)
    model.CopyFrom(onnx.version_converter.convert_version(model, _OPSET))
    return f"raised opset {before} to {_OPSET}"
