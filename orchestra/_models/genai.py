"""The `genai_config.json` that onnxruntime-genai's builder writes beside a model."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from orchestra._base.findings import refusal

FILE_NAME = "genai_config.json"
_MOST_BYTES = 1 << 20


class GenaiConfig(NamedTuple):
    head_size: int | None
    context_length: int | None
    end_tokens: tuple[int, ...]
    shares_buffer: bool
    """Whether one buffer may be both the past and the present."""
    inputs: Mapping[str, str]
    """The model's name for each, as in `"past_key_names": "past_key_values.%d.key"`."""
    outputs: Mapping[str, str]


def read_genai_config(model: Path) -> GenaiConfig | None:
    """Give None when there is no such file, or it describes another model of the folder."""
    path = model.with_name(FILE_NAME)
    if not path.is_file():
        return None
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise ValueError(f"it is over the limit of {_MOST_BYTES:,} bytes")
        whole = json.loads(path.read_bytes())
        table = whole["model"]
        decoder = table.get("decoder", {})
        if Path(decoder.get("filename", "")).name != model.name:
            return None
        ends = table.get("eos_token_id", [])
        return GenaiConfig(
            head_size=_size(decoder.get("head_size")),
            context_length=_size(table.get("context_length")),
            end_tokens=tuple(map(int, ends if isinstance(ends, list) else [ends])),
            shares_buffer=bool(whole.get("search", {}).get("past_present_share_buffer")),
            inputs=_names(decoder.get("inputs", {})),
            outputs=_names(decoder.get("outputs", {})),
        )
    except (OSError, ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else error
        hint = "It gives the sizes of the model's cache. Export it again, or move it away."
        raise refusal("genai_config", f"cannot read {path}: {reason}", key="model", hint=hint) from error


def _size(value: Any) -> int | None:
    if value is not None and (type(value) is not int or value < 0):
        raise ValueError(f"{value!r} is not a size")
    return value or None


def _names(table: Mapping[str, Any]) -> dict[str, str]:
    return {key: name for key, name in table.items() if isinstance(name, str)}
