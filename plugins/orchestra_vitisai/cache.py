"""Keeping what was compiled for one model from serving another.

The provider's own key covers the names and shapes of nodes' outputs, but neither weights nor scales.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from orchestra.plugin import Finding, ModelInfo, Plan
from orchestra_vitisai.options import Given

KEY_BY_FILE = {"XLNX_ENABLE_FILE_BASED_CACHE_KEY": "1"}
"""For scripts that make the session without us. It misses external weights, which our key covers."""

_BLOCK_BYTES = 2**20


def own_key(plan: Plan, given: Mapping[str, str]) -> str:
    """Give a key that changes with the weights, the shapes, the options and the provider."""
    named = [given[name] for name in ("config_file", "xclbin") if name in given]
    settings = (given, plan.settings.fixed_dims, plan.host.facts)
    text = repr([plan.host.runtime_version, *(sorted(table.items()) for table in settings)])
    return _digest([*_files(plan.model), *named], text)


def claim(folder: Path, model: ModelInfo) -> None:
    """Note which model the work under the user's own key is for."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    _note(folder).write_text(_digest(_files(model)), encoding="ascii")


def check_owner(options: Mapping[str, Given], model: ModelInfo) -> Iterator[Finding]:
    if not ({"cache_dir", "cache_key"} <= options.keys() and model.path) or model.contexts:
        return
    folder = Path(options["cache_dir"].text, options["cache_key"].text)
    filled = any(files for _, _, files in os.walk(folder))
    if filled and _note(folder).is_file() and _note(folder).read_bytes() != _digest(_files(model)).encode():
        yield Finding(
            code="stale_cache",
            key=options["cache_key"].key,
            message=f"{folder} holds what was compiled for other weights, and would be used for these",
            hint="Remove cache_key, so that each model has its own; or delete that folder.",
        )


def _note(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.orchestra")


def _files(model: ModelInfo) -> list[str]:
    return [model.path, *model.weight_files]


def _digest(paths: Iterable[str], text: str = "") -> str:
    digest = hashlib.sha256(text.encode(errors="replace"))
    for path in paths:
        with Path(path).open("rb") as file:
            while block := file.read(_BLOCK_BYTES):
                digest.update(block)
    return digest.hexdigest()[:32]
