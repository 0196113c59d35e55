"""The `genai_config.json` that onnxruntime-genai's builder writes beside a model."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from orchestra._base.findings import refusal
from orchestra._graph.files import check_inside

FILE_NAME = "genai_config.json"
_MOST_BYTES = 1 << 20


class GenaiStage(NamedTuple):
    """One model of a pipeline."""

    name: str
    file: str
    on_prompt: bool
    on_tokens: bool
    is_head: bool
    has_cache: bool
    names_provider: bool
    forwards: Mapping[str, str]
    """By output, the name under which later stages read it."""


class GenaiConfig(NamedTuple):
    head_size: int | None
    context_length: int | None
    end_tokens: tuple[int, ...]
    shares_buffer: bool
    """Whether one buffer may be both the past and the present."""
    inputs: Mapping[str, str]
    """The model's name for each, as in `"past_key_names": "past_key_values.%d.key"`."""
    outputs: Mapping[str, str]
    kind: str
    decoder: str
    """Its file. Of a pipeline, that of the first stage that holds a cache and takes a generated token."""
    encoder: str | None
    embedding: str | None
    stages: tuple[GenaiStage, ...]
    chunk: int | None
    """The tokens of a prompt that go in at once."""
    window: int | None
    """The positions that the windowed layers attend to."""
    cache_slack: int | None

    @property
    def files(self) -> list[str]:
        names = [self.decoder, self.encoder, self.embedding, *(stage.file for stage in self.stages)]
        return list(dict.fromkeys(filter(None, names)))


def read_genai_config(model: Path) -> GenaiConfig | None:
    """Give None when there is no such file, or it describes another model of the folder."""
    config = read_genai_folder(model.parent)
    if config is None:
        return None
    decoders = [config.decoder, *(stage.file for stage in config.stages)]
    return config if any(Path(name).name == model.name for name in decoders) else None


def read_genai_folder(folder: Path) -> GenaiConfig | None:
    path = folder / FILE_NAME
    if not path.is_file():
        return None
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise ValueError(f"it is over the limit of {_MOST_BYTES:,} bytes")
        config = _config(json.loads(path.read_bytes()))
        for name in config.files:
            check_inside(path, folder / name)
    except (OSError, ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else error
        hint = "It gives the sizes of the model's cache. Export it again, or move it away."
        raise refusal("genai_config", f"cannot read {path}: {reason}", key="model", hint=hint) from error
    return config


def _config(whole: Any) -> GenaiConfig:
    table = whole["model"]
    decoder, ends = table.get("decoder", {}), table.get("eos_token_id", [])
    inputs = _names(decoder.get("inputs", {}))
    cache = inputs.get("past_key_names", "past").partition("%")[0]
    stages = tuple(
        _stage(name, group[name], cache) for group in decoder.get("pipeline", []) for name in group
    )
    for_tokens = sorted((stage for stage in stages if stage.on_tokens), key=lambda stage: not stage.has_cache)
    if stages and not (for_tokens and any(stage.on_prompt for stage in stages)):
        raise ValueError("its pipeline needs a stage for the prompt, and one for generated tokens")
    # One table has two meanings. Unless `slide_inputs` is false, its window is the prompt's chunk.
    sliding = decoder.get("sliding_window", {})
    size, chunked = _size(sliding.get("window_size")), sliding.get("slide_inputs", True)
    return GenaiConfig(
        head_size=_size(decoder.get("head_size")),
        context_length=_size(table.get("context_length")),
        end_tokens=tuple(map(int, ends if isinstance(ends, list) else [ends])),
        shares_buffer=bool(whole.get("search", {}).get("past_present_share_buffer")),
        inputs=inputs,
        outputs=_names(decoder.get("outputs", {})),
        kind=str(table.get("type", "")),
        decoder=for_tokens[0].file if stages else decoder.get("filename", ""),
        encoder=table.get("encoder", {}).get("filename"),
        embedding=table.get("embedding", {}).get("filename"),
        stages=stages,
        chunk=size if chunked else None,
        window=None if chunked else size,
        cache_slack=_size(sliding.get("cache_slack")),
    )


def _stage(name: str, table: Any, cache_prefix: str) -> GenaiStage:
    if not re.fullmatch(r"\w[\w.-]*", name):  # It becomes a part of file names.
        raise ValueError(f"{name!r} is not a plain name for a stage")
    return GenaiStage(
        name=name,
        file=table["filename"],
        on_prompt=bool(table.get("run_on_prompt", True)),
        on_tokens=bool(table.get("run_on_token_gen", True)),
        is_head=bool(table.get("is_lm_head")),
        has_cache=any(each.startswith(cache_prefix) for each in table.get("inputs", [])),
        names_provider=bool(table.get("session_options", {}).get("provider_options")),
        forwards=_names(table.get("output_names_forwarder", {})),
    )


def _size(value: Any) -> int | None:
    if value is not None and (type(value) is not int or value < 0):
        raise ValueError(f"{value!r} is not a size")
    return value or None


def _names(table: Mapping[str, Any]) -> dict[str, str]:
    return {key: name for key, name in table.items() if isinstance(name, str)}
