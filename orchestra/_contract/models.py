"""Writing the small models that a plugin's hardware is tried on."""

from __future__ import annotations

from collections.abc import Mapping

import onnx

_HEADER = '<ir_version: 8, opset_import: ["" : 17]>'


def write_models(graphs: Mapping[str, str]) -> None:
    """`graphs` holds ONNX's text format, from the signature on, by path."""
    for path, graph in graphs.items():
        onnx.save(onnx.parser.parse_model(f"{_HEADER} check {graph}"), path)
