"""A second set of inputs, made from the only one, that shows a provider which repeats its first answer."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from orchestra._protocol import tensors
from orchestra._protocol.programs import PROMPT
from orchestra._protocol.tensors import Value


def write_decoy(path: str) -> str | None:
    """Write a feed with the same shapes and values, but in other places. Give its path, if it differs."""
    feed = tensors.load(path)
    if not (changed := _changed(feed)):
        return None
    tensors.save(decoy := f"{path}.decoy", feed | changed)
    return decoy


def _changed(feed: Mapping[str, Value]) -> dict[str, Value]:
    """Change one tensor. An operator's later inputs, and integers beside floats, are often its settings."""
    arrays = {name: value for name, value in feed.items() if isinstance(value, np.ndarray)}
    floats = [name for name, value in arrays.items() if value.dtype.kind == "f"]
    others = [PROMPT] if PROMPT in arrays else list(arrays)[:1]
    names = floats[:1] + others  # In a generation, a float is the encoder's input.
    for name in names:
        value = arrays[name]
        if (rolled := np.roll(value, value.size // 3 + 1)).tobytes() != value.tobytes():
            return {name: rolled}
    if PROMPT in arrays:
        return {PROMPT: np.abs(arrays[PROMPT] - 1)}
    return {}
