"""The model in an exporter's folder."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from orchestra._base.findings import refusal
from orchestra._models.genai import FILE_NAME, read_genai_folder

_OPTIMUM_NAMES = ("model.onnx", "decoder_model_merged.onnx", "decoder_with_past_model.onnx")


def model_in(path: Path) -> Path:
    """Give any other path as it is. Reading the model then says what is wrong with it."""
    with contextlib.suppress(OSError):
        if (config := read_genai_folder(path)) and config.decoder:
            return path / config.decoder
        if any((path / name).is_file() for name in ("config.json", FILE_NAME, "decoder_model_merged.onnx")):
            return next((path / name for name in _OPTIMUM_NAMES if (path / name).is_file()), path)
    return path


def refuse_one_stage(source: str) -> None:
    """A pipeline's folder is no model of one step, and its figures must not be one stage's."""
    config = read_genai_folder(Path(source)) if os.path.isdir(source) else None  # noqa: PTH112 - never raises
    if config and config.stages:
        message = "this folder is a pipeline of several models, which run together only in a generation"
        hint = "Set generate = true. To time one stage alone, name its file."
        raise refusal("conflict", message, key="generate", hint=hint)
