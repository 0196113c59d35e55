"""The model in an exporter's folder."""

from __future__ import annotations

import contextlib
import json
from pathlib import Path

from orchestra._graph import files
from orchestra._models.genai import FILE_NAME

_OPTIMUM_NAMES = ("model.onnx", "decoder_model_merged.onnx", "decoder_with_past_model.onnx")


def model_in(path: Path) -> Path:
    """Give any other path as it is. Reading the model then says what is wrong with it."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
        if (path / FILE_NAME).is_file():
            name = json.loads((path / FILE_NAME).read_bytes())["model"]["decoder"]["filename"]
            files.check_inside(path / FILE_NAME, path / name)
            return Path(path, name)
    with contextlib.suppress(OSError):
        if (path / "config.json").is_file() or (path / FILE_NAME).is_file():
            return next((path / name for name in _OPTIMUM_NAMES if (path / name).is_file()), path)
    return path
