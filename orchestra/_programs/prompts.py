"""A generation's prompts: random tokens, the config's own, or the texts in its data."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from orchestra._base.findings import refusal
from orchestra._config.preprocess import PreprocessConfig
from orchestra._config.programs import GenerateConfig
from orchestra._config.schema import SessionConfig
from orchestra._data.sample import Listing
from orchestra._models.chat import chat_text
from orchestra._programs.drafts import assumed
from orchestra._programs.forms.layout import Export
from orchestra._protocol.preparer import DataFiles

_USUAL_TEXTS = 4
_WHISPER_START = ("<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>")


def _list_texts(config: SessionConfig) -> Listing:
    from orchestra._data.listing import list_samples

    if config.preprocess is not None and not isinstance(config.preprocess, PreprocessConfig):
        message = "a generation makes its prompts with the model's own tokenizer"
        raise refusal("conflict", message, key="preprocess", hint="Remove it.")
    listing = list_samples([Path(entry) for entry in config.data], config.preprocess or PreprocessConfig())
    if listing is None or listing.kind != "text":
        message = "a generation takes text as data, and anything else only for an encoder that reads no text"
        raise refusal("conflict", message, key="data", hint="Give a text file with a prompt on each line.")
    return listing


def list_prompt_files(config: SessionConfig) -> DataFiles:
    listing = _list_texts(config)
    files = dict.fromkeys([*listing.tables, *(sample.file for sample in listing.samples)])
    by_path = {entry: [str(file) for file in files if file.is_relative_to(entry)] for entry in config.data}
    return DataFiles(by_path, are_samples=True)


def given_prompts(
    export: Export, config: SessionConfig, asked: GenerateConfig, *, after_sound: bool
) -> list[list[int]]:
    """Give the tokens of each prompt, or none if they are random. Sound is the encoder's data."""
    from_data = bool(config.data) and not after_sound
    if from_data and (asked.prompt or asked.prompt_tokens):
        key = "generate.prompt" if asked.prompt else "generate.prompt_tokens"
        raise refusal("conflict", "the prompts come from data", key=key, hint="Remove one of the two.")
    if from_data:
        texts = _texts(export, config)
    elif isinstance(asked.prompt, str):
        texts = [asked.prompt]
    elif asked.chat:
        message = "a chat template needs words, from generate.prompt or from data"
        raise refusal("conflict", message, key="generate.chat")
    elif asked.prompt:
        return [asked.prompt]
    else:
        return [start_tokens(export)] if after_sound and not asked.prompt_tokens else []
    tokenizer = export.files.tokenizer("data" if from_data else "generate.prompt")
    chats = None
    if asked.chat or (asked.chat is None and from_data):
        chats = chat_text(export.files, texts, required=bool(asked.chat))
    if from_data:
        how = "a user's turn in the model's chat template" if chats else "plain text"
        export.findings.append(assumed("generate.chat", f"each prompt goes in as {how}"))
    # A template writes its own special tokens.
    prompts = [_encode(tokenizer, text, special=not (chats or after_sound)) for text in chats or texts]
    if not all(prompts):
        key = "data" if from_data else "generate.prompt"
        raise refusal("bad_prompt", "the tokenizer makes no token of it", key=key)
    return prompts


def _encode(tokenizer: Any, text: str, *, special: bool) -> list[int]:
    return list(tokenizer.encode(text, add_special_tokens=special).ids)


def _texts(export: Export, config: SessionConfig) -> list[str]:
    """Each prompt costs a whole generation on the reference, so a few are spread over the data."""
    listing = _list_texts(config)
    samples = listing.samples
    count = min(config.checks.samples or _USUAL_TEXTS, len(samples))
    export.findings += listing.notes
    if count < len(samples):
        message = (
            f"the prompts are {count:,} of the {len(samples):,} texts in data; verify.samples takes more"
        )
        export.findings.append(assumed("data", message))
    chosen = [samples[place * len(samples) // count] for place in range(count)]
    return ["\n".join(filter(None, [each.text, each.text_pair])) for each in chosen]


def start_tokens(export: Export) -> list[int]:
    """Give what a decoder that follows an encoder starts from."""
    found, why = export.files.start_tokens(), "from config.json"
    if not found and export.genai and export.genai.kind == "whisper":
        special = export.files.special_tokens()
        found, why = [special[name] for name in _WHISPER_START if name in special], "from tokenizer.json"
    if not found:
        found, why = [0], "no config.json beside the model gives decoder_start_token_id"
    export.findings.append(assumed("generate", f"the decoder starts from the tokens {found} ({why})"))
    return found
