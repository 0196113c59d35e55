"""Turning the `model` key into a file on this machine."""

from __future__ import annotations

import os
from pathlib import Path

from orchestra._base.cache import cache_dir
from orchestra._base.findings import refusal, suggest
from orchestra._models import builtin, hub
from orchestra._models.folders import model_in
from orchestra._system import system


def fetch(source: str) -> Path:
    if source.startswith("builtin:"):
        return _builtin(source.removeprefix("builtin:"))
    if source.startswith("hf:"):
        return hub.fetch(source)
    # Links stay unresolved: external weights lie beside the link, not beside its target.
    return model_in(Path(source).absolute())


def _builtin(name: str) -> Path:
    build = builtin.MODELS.get(name.lower())
    if build is None:
        hint = suggest(name, builtin.MODELS, "There are")
        raise refusal("model_missing", f'there is no built-in model named "{name}"', key="model", hint=hint)
    content = build().SerializeToString()
    try:
        path = (cache_dir() / "models" / f"{name.lower()}.onnx").absolute()
        if not path.is_file() or path.read_bytes() != content:
            path.parent.mkdir(parents=True, exist_ok=True)
            partial = path.with_suffix(f".{os.getpid()}.partial")
            partial.write_bytes(content)
            system.replace(partial, path)
    except OSError as error:
        message = f"cannot write builtin:{name} to the cache: {error}"
        hint = "Set ORCHESTRA_CACHE_DIR to a folder that you can write to."
        raise refusal("cache_unwritable", message, key="model", hint=hint) from error
    return path
