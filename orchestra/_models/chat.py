"""A model's chat template, which turns a user's words into the prompt that it was trained on."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any, NoReturn

from orchestra._base.findings import refusal
from orchestra._models.export_files import ExportFiles

FILES = ("chat_template.jinja", "tokenizer_config.json", "chat_template.json")
_TOKENS = ("bos_token", "eos_token", "pad_token", "unk_token")


def chat_text(files: ExportFiles, texts: Sequence[str], *, required: bool) -> list[str] | None:
    """Make each text a user's turn that awaits an answer. Give None if the model has no template."""
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    settings, hint = files.read_table(FILES[1]), "generate.chat = false sends the words as they are."
    tokens = {name: _token(settings[name]) for name in _TOKENS if settings.get(name)}
    # A template is a program from the model's author, so it runs in Jinja's sandbox.
    jinja = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    jinja.globals["raise_exception"] = _raise
    jinja.filters["tojson"] = lambda value, **options: json.dumps(value, **{"ensure_ascii": False, **options})
    table = files.read_table(FILES[2]) | {key: value for key, value in settings.items() if value}
    path = files.find(FILES[0])
    try:
        source = path.read_text(encoding="utf-8-sig") if path else table.get("chat_template")
        if isinstance(source, list):
            source = {each["name"]: each["template"] for each in source}["default"]
        if source:
            render = jinja.from_string(source).render
            turns = ([{"role": "user", "content": text}] for text in texts)
            return [render(messages=each, add_generation_prompt=True, **tokens) for each in turns]
    except Exception as error:  # A template can raise anything.
        message = f"cannot apply the model's chat template: {error}"
        raise refusal("bad_prompt", message, key="generate.chat", hint=hint) from None
    if required:
        message = f"there is no chat template beside the model, in {FILES[0]} or {FILES[1]}"
        raise refusal("bad_prompt", message, key="generate.chat", hint=hint)
    return None


def _token(entry: Any) -> Any:
    return entry.get("content", "") if isinstance(entry, dict) else entry


def _raise(message: str) -> NoReturn:
    raise ValueError(message)
