"""The tables that make a request of several steps: `generate` and `stream`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, WithJsonSchema

from orchestra._config import values
from orchestra._config.problems import Problem, shown
from orchestra._config.strict import ConfigTable, conflict

MAX_STEPS = 1_000_000
MAX_PROMPTS = 32

_Steps = Annotated[int, Field(ge=1, le=MAX_STEPS)]
_IDS = values.adapter(Annotated[list[values.Size], Field(min_length=1, max_length=MAX_STEPS)])


def _lengths(value: Any) -> Any:
    return value if value is None or isinstance(value, list) else [value]


def _prompt(value: Any) -> Any:
    if isinstance(value, list):
        return _IDS.validate_python(value, strict=True)
    if value is not None and not (isinstance(value, str) and value):
        raise ValueError(f"must be some text, or a list of token ids, not {shown(value)}")
    return value


class GenerateConfig(ConfigTable):
    """Makes each request a generation: a prompt, then greedy decoding."""

    prompt_tokens: Annotated[
        Annotated[list[_Steps], Field(min_length=1, max_length=MAX_PROMPTS)] | None,
        BeforeValidator(_lengths),
        WithJsonSchema({"type": ["integer", "array"], "minimum": 1, "items": {"type": "integer"}}),
    ] = None
    """The length of a prompt of random tokens, or a list of lengths to rotate through. 32 by default."""
    prompt: Annotated[str | list[int] | None, BeforeValidator(_prompt)] = None
    """A prompt in words, for the tokenizer beside the model, or a list of token ids."""
    chat: bool | None = None
    """Whether words go through the model's chat template. By default those of data do, if it has one."""
    new_tokens: _Steps | None = None
    """How many tokens to generate. 128 by default, or as many as the context has room for."""
    encoder: values.PathText | None = None
    """A model that runs first, and whose output the decoder reads."""
    prefill: values.PathText | None = None
    """The model for the first step, in an export that is split in two."""
    embedding: values.PathText | None = None
    """The model that turns tokens into the decoder's inputs_embeds."""
    on_cpu: list[values.Text] | None = None
    """The stages that run on the CPU. By default, those that genai_config.json leaves there."""
    roles: dict[str, Literal["positions", "length_before", "length_after", "last_position", "constant"]] = {}
    """By input, how it advances, where neither its name nor the graph shows that."""
    share_cache: bool | None = None
    """Whether one buffer is both past and present. By default it is, where the model allows."""
    cache_memory: values.MemorySetting | None = None
    """Where the cache lives. By default in device memory, if the provider has any."""

    @classmethod
    def conflicts(cls, data: dict[str, Any]) -> Iterator[Problem]:
        if "prompt" in data and "prompt_tokens" in data:
            yield conflict(("prompt_tokens",), "prompt")


class StreamConfig(ConfigTable):
    """Makes each request a stream: many steps, with the state fed back."""

    steps: _Steps | None = None
    """Steps in a stream. By default as many as the data has chunks, or 100 without data."""
    state: dict[str, values.Text] = {}
    """By input, the output that feeds it, where the graph does not show that."""
    chunk: values.Count | None = None
    """The length that data is cut into, where the model does not fix it."""
    overlap: values.Size = 0
    """How much of each chunk's end is repeated at the start of the next."""


def _switch(table: type[ConfigTable]) -> Callable[[Any], Any]:
    def parse(value: Any) -> Any:
        if not isinstance(value, bool | dict | table):
            raise ValueError(f"must be true, false or a table, not {shown(value)}")
        return value if isinstance(value, bool) else table.model_validate(value)

    return parse


Generate = Annotated[GenerateConfig | bool, BeforeValidator(_switch(GenerateConfig))]
Stream = Annotated[StreamConfig | bool, BeforeValidator(_switch(StreamConfig))]


def program_conflicts(session: dict[str, Any]) -> Iterator[Problem]:
    """Find the keys of a session that cannot go with `generate` or `stream`."""
    asked = [key for key in ("generate", "stream") if session.get(key, False) is not False]
    if len(asked) > 1:
        yield conflict(("stream",), "generate")
    verify = session.get("verify")
    if asked and isinstance(verify, dict) and verify.get("inputs"):
        yield conflict(("verify", "inputs"), asked[0])
