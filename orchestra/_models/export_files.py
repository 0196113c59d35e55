"""What exporters write beside a language model: its settings, its tokenizer and its other models."""

from __future__ import annotations

import functools
import json
import re
from pathlib import Path
from typing import Any

from orchestra._base.findings import refusal
from orchestra._graph.model import Model
from orchestra._models import hub, sources

TOKENIZER = "tokenizer.json"
SETTINGS = ("config.json", "generation_config.json")
_MOST_BYTES = 1 << 24
_CONTEXT_KEYS = ("max_target_positions", "max_position_embeddings", "n_positions")


class ExportFiles:
    """`source` is the `model` key, and `model` what it names. `original` is what it was converted from."""

    def __init__(self, source: str, model: Model, original: str | None = None) -> None:
        self._source, self._path, self._original = source, Path(model.info.path), original

    def find(self, name: str) -> Path | None:
        """Look for a file of settings beside the model, or else its original: quantisers copy none."""
        found, original = _beside(self._source, self._path, name, or_above=True), self._original
        if found or original is None or original.startswith("builtin:"):
            return found
        return _beside(original, self._original_path, name, or_above=True)

    @functools.cached_property
    def _original_path(self) -> Path:
        return sources.fetch(str(self._original))

    def sibling(self, stem: str) -> str | None:
        """Name a model of the same variant: `decoder_model_merged_int8` has `encoder_model_int8`."""
        name, replaced = re.subn("^decoder_(model_merged|with_past_model|model)", stem, self._path.name)
        return self.source_of(name) if replaced else None

    def source_of(self, name: str) -> str | None:
        """Give the `model` key of a file beside the model, if it is there."""
        if not (path := _beside(self._source, self._path, name, or_above=False)):
            return None
        return f"{self._source.rpartition('/')[0]}/{name}" if self._source.startswith("hf:") else str(path)

    def context_length(self) -> tuple[int, str] | None:
        """Give the most tokens that a sequence may have, and where that is said."""
        table = self._settings
        key = next((key for key in _CONTEXT_KEYS if _is_id(table.get(key)) and table[key]), None)
        return (table[key], f"{key} in config.json") if key else None

    def window(self) -> int | None:
        """Give the positions that the model's windowed layers attend to, if it has any."""
        size = self._settings.get("sliding_window")
        return size if _is_id(size) and self._settings.get("use_sliding_window", True) else None

    def start_tokens(self) -> list[int] | None:
        """Give what an encoder's decoder starts from. Whisper's go on to name the language and the task."""
        first, forced = map(self._settings.get, ("decoder_start_token_id", "forced_decoder_ids"))
        if first is None:
            first = self.read_table("generation_config.json").get("decoder_start_token_id")
        pairs = [pair for pair in forced if isinstance(pair, list)] if isinstance(forced, list) else []
        tokens: list[Any] = [first, *(pair[-1] for pair in pairs if pair)]
        return list(filter(_is_id, tokens)) if _is_id(first) else None

    @functools.cached_property
    def _settings(self) -> dict[str, Any]:
        """A model of several parts keeps its decoder's in a table, and may leave them null at the top."""
        whole, settings = self.read_table("config.json"), dict[str, Any]()
        for table in (whole.get("text_config"), whole.get("decoder"), whole):
            if isinstance(table, dict):
                settings |= {key: value for key, value in table.items() if value is not None}
        return settings

    def read_table(self, name: str) -> dict[str, Any]:
        if (path := self.find(name)) is None:
            return {}
        try:
            if path.stat().st_size > _MOST_BYTES:
                raise ValueError(f"it is over the limit of {_MOST_BYTES:,} bytes")
            table = json.loads(path.read_bytes())
        except (OSError, ValueError, RecursionError) as error:
            hint = "It holds the model's settings. Export it again, or move it away."
            raise refusal("model_config", f"cannot read {path}: {error}", key="model", hint=hint) from error
        return table if isinstance(table, dict) else {}

    def special_tokens(self) -> dict[str, int]:
        added = self.read_table(TOKENIZER).get("added_tokens")
        entries = [each for each in added if isinstance(each, dict)] if isinstance(added, list) else []
        return {str(each.get("content")): each["id"] for each in entries if _is_id(each.get("id"))}

    def tokenizer(self, key: str = "generate.prompt") -> Any:
        instead = "Or give a list of token ids, or generate.prompt_tokens."
        if (path := self.find(TOKENIZER)) is None:
            message = f"a prompt in words needs a {TOKENIZER} beside the model, and there is none"
            raise refusal(
                "no_tokenizer", message, key=key, hint=f"Copy it from the model's source. {instead}"
            )
        try:
            return _read_tokenizer(path)
        except ImportError:
            message = "a prompt in words needs the tokenizers package"
            hint = f'pip install "orchestra-ort[text]". {instead}'
            raise refusal("no_tokenizer", message, key=key, hint=hint) from None
        except Exception as error:  # The library raises nothing narrower.
            raise refusal("no_tokenizer", f"cannot read {path}: {error}", key=key, hint=instead) from None


def _beside(source: str, model: Path, name: str, *, or_above: bool) -> Path | None:
    """Repositories keep their models in `onnx/`, and their settings above it."""
    if source.startswith("hf:"):
        return hub.fetch_beside(source, model, name, or_at_top=or_above)
    folders = [model.parent]
    if or_above and model.parent.name == "onnx":
        folders.append(model.parent.parent)
    return next((folder / name for folder in folders if (folder / name).is_file()), None)


def _is_id(value: object) -> bool:
    return type(value) is int and value >= 0


@functools.cache
def _read_tokenizer(path: Path) -> Any:
    from tokenizers import Tokenizer

    found = Tokenizer.from_str(path.read_text(encoding="utf-8-sig"))
    found.padding = found.truncation = None
    return found.compile()
