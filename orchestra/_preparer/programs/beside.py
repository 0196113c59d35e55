"""What exporters write beside a language model: its settings, its tokenizer and its other models."""

from __future__ import annotations

import functools
import json
from pathlib import Path
from typing import Any

from orchestra._base.findings import refusal
from orchestra._preparer.model.graph import Model

TOKENIZER = "tokenizer.json"
_MOST_BYTES = 1 << 22
_CONTEXT_KEYS = ("max_target_positions", "max_position_embeddings", "n_positions")


def find(model: Model, name: str) -> Path | None:
    """Look beside the model and, since the Hub keeps models in `onnx/`, above such a folder."""
    folder = Path(model.info.path).parent
    folders = [folder, folder.parent] if folder.name == "onnx" else [folder]
    return next((each / name for each in folders if (each / name).is_file()), None)


def sibling(model: Model, stem: str) -> Path | None:
    """Find the model of the same export and variant: `decoder_model_merged_int8` has `encoder_model_int8`."""
    name = Path(model.info.path).name
    for own in ("decoder_model_merged", "decoder_with_past_model"):
        if name.startswith(own):
            return find(model, stem + name.removeprefix(own))
    return None


def context_length(model: Model) -> tuple[int, str] | None:
    """Give the most tokens that a sequence may have, and where that is said."""
    table = _settings(model)
    key = next((key for key in _CONTEXT_KEYS if _is_id(table.get(key)) and table[key]), None)
    return (table[key], f"{key} in config.json") if key else None


def start_tokens(model: Model) -> list[int] | None:
    """Give what an encoder's decoder starts from. Whisper's go on to name the language and the task."""
    table = _settings(model)
    forced = table.get("forced_decoder_ids")
    pairs = [pair for pair in forced if isinstance(pair, list)] if isinstance(forced, list) else []
    tokens = [table.get("decoder_start_token_id"), *(pair[-1] for pair in pairs if pair)]
    return [token for token in tokens if _is_id(token)] if _is_id(tokens[0]) else None  # type: ignore[misc]


def _is_id(value: object) -> bool:
    return type(value) is int and value >= 0


def _settings(model: Model) -> dict[str, Any]:
    if (path := find(model, "config.json")) is None:
        return {}
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise ValueError(f"it is over the limit of {_MOST_BYTES:,} bytes")
        table = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        hint = "It gives the model's context length. Export it again, or move it away."
        raise refusal("model_config", f"cannot read {path}: {error}", key="model", hint=hint) from error
    return table if isinstance(table, dict) else {}


def tokenizer(model: Model) -> Any:
    key, instead = "generate.prompt", "Or give a list of token ids, or generate.prompt_tokens."
    if (path := find(model, TOKENIZER)) is None:
        message = f"a prompt in words needs a {TOKENIZER} beside the model, and there is none"
        raise refusal("no_tokenizer", message, key=key, hint=f"Copy it from the model's source. {instead}")
    try:
        return _read_tokenizer(path)
    except ImportError:
        message = "a prompt in words needs the tokenizers package"
        hint = f'pip install "orchestra-ort[text]". {instead}'
        raise refusal("no_tokenizer", message, key=key, hint=hint) from None
    except Exception as error:  # The library raises nothing narrower.
        raise refusal("no_tokenizer", f"cannot read {path}: {error}", key=key, hint=instead) from None


@functools.cache
def _read_tokenizer(path: Path) -> Any:
    from tokenizers import Tokenizer

    found = Tokenizer.from_str(path.read_text(encoding="utf-8-sig"))
    found.padding = found.truncation = None
    return found.compile()
