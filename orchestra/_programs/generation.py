"""Planning a generation: its models, prompts and length."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from orchestra._base.findings import RefusedError, refusal, suggest
from orchestra._config.programs import GenerateConfig
from orchestra._config.schema import SessionConfig
from orchestra._data import stored
from orchestra._data.convert import from_numpy, numpy_type
from orchestra._graph.model import Model
from orchestra._models.export_files import ExportFiles
from orchestra._programs import calls
from orchestra._programs.decoder import Decoder, unfit
from orchestra._programs.drafts import Draft, Shapes, assumed
from orchestra._programs.encoder import PART, Encoder, dimension_names, hidden_input
from orchestra._protocol.programs import PROMPT, Program
from orchestra._protocol.tensors import Value
from orchestra._result.steps import GenerationResult, PromptResult
from orchestra.plugin import Finding

Bounds = Mapping[str, tuple[tuple[int, int], ...]]

_USUAL_PROMPT_TOKENS = 32
_USUAL_NEW_TOKENS = 128


def draft_generation(read: Callable[[str], Model], config: SessionConfig, bounds: Bounds) -> Draft:
    return _Planner(read, config, bounds).draft()


class _Planner:
    def __init__(self, read: Callable[[str], Model], config: SessionConfig, bounds: Bounds) -> None:
        self._read, self._config, self._bounds = read, config, bounds
        self._asked = config.generate if isinstance(config.generate, GenerateConfig) else GenerateConfig()
        self._findings: list[Finding] = []
        sizes = {name: size if isinstance(size, int) else size[0] for name, size in config.dims.items()}
        self._decoder = decoder = Decoder(read(config.model), sizes, bounds)
        self._beside = ExportFiles(config.model, decoder.model)
        if not decoder.pairs:
            hint = (
                "Export it with its past, as optimum's tasks that end in -with-past do. "
                "Of a split export, name decoder_with_past_model.onnx."
            )
            raise unfit("no_cache", "the model has no cache: none of its outputs feeds an input", hint)
        prefill = self._other_model("prefill", "decoder_model", needed=self._lacks_first_step())
        self._prefill = Decoder(prefill, sizes, {}) if prefill else None
        first = self._prefill or decoder
        encoder = self._other_model("encoder", "encoder_model", needed=bool(hidden_input(first)))
        self._encoder = Encoder(encoder, config, first) if encoder else None
        self._models = {"": decoder.model}
        self._models |= {part: m for part, m in ((calls.PREFILL, prefill), (PART, encoder)) if m}
        self._check_keys()

    def _lacks_first_step(self) -> bool:
        decoder = self._decoder
        return any(name.startswith("past") and name not in decoder.pairs for name in decoder.inputs)

    def _other_model(self, key: str, stem: str, *, needed: bool) -> Model | None:
        if source := getattr(self._asked, key):
            return self._read_under(key, source)
        if not needed or (source := self._beside.sibling(stem)) is None:
            return None
        self._findings.append(
            assumed(f"generate.{key}", f"{key} = {Path(source).name} (it lies beside the model)")
        )
        return self._read_under(key, source)

    def _read_under(self, key: str, source: str) -> Model:
        try:
            return self._read(source)
        except RefusedError as error:
            raise RefusedError(*(replace(f, key=f"generate.{key}") for f in error.findings)) from None

    def _check_keys(self) -> None:
        config, decoder, encoder = self._config, self._decoder, self._encoder
        known = set().union(*map(dimension_names, self._models.values()))
        for name, size in config.dims.items():
            if name not in known:
                message = f'the model has no dimension named "{name}"'
                raise refusal("unknown_dimension", message, key=f"dims.{name}", hint=suggest(name, known))
            if isinstance(size, list) and len(size) > 1 and name in dimension_names(decoder.model):
                message = "a generation sets its own lengths, so this cannot rotate through sizes"
                hint = "generate.prompt_tokens takes a list, and a matrix can vary a dimension."
                raise refusal("conflict", message, key=f"dims.{name}", hint=hint)
        free = decoder.inputs.keys() - decoder.roles.keys() - decoder.pairs.keys()
        free |= encoder.configurable if encoder else set()
        for name in config.inputs.keys() - free:
            if any(name == tensor.name for model in self._models.values() for tensor in model.info.inputs):
                message, hint = "generate makes this input at each step", "generate.prompt sets the tokens."
            else:
                message, hint = f'the model has no input named "{name}"', suggest(name, decoder.inputs)
            raise refusal("unknown_input", message, key=f"inputs.{name}", hint=hint)
        if config.data and not (encoder and encoder.configurable):
            message = "a generation takes data only for an encoder that reads no text"
            raise refusal("conflict", message, key="data", hint="generate.prompt sets the tokens.")
        if decoder.width not in (None, 1) and decoder.padding != "left":
            message = (
                f"each call takes exactly {decoder.width} tokens, and the cache would keep their padding"
            )
            raise unfit("cache_unsupported", message, "Fix the length of the tokens at 1, or leave it free.")

    def _fixed_prompt(self) -> list[int] | None:
        """Give the prompt's tokens, unless they are random."""
        prompt, encoder = self._asked.prompt, self._encoder
        after_sound = encoder is not None and not encoder.reads_text
        if isinstance(prompt, str):
            words = self._beside.tokenizer()
            prompt = words.encode(prompt, add_special_tokens=not after_sound).ids
            if not prompt:
                raise refusal("bad_prompt", "the tokenizer makes no token of it", key="generate.prompt")
        if prompt is None and after_sound and not self._asked.prompt_tokens:
            return self._start_tokens()
        if prompt and max(prompt) >= (vocabulary := self._decoder.vocabulary or max(prompt) + 1):
            message = f"the token {max(prompt)} is past the model's vocabulary of {vocabulary:,}"
            raise refusal("bad_prompt", message, key="generate.prompt")
        return prompt

    def _start_tokens(self) -> list[int]:
        found = self._beside.start_tokens()
        why = "from config.json" if found else "no config.json beside the model gives decoder_start_token_id"
        self._findings.append(
            assumed("generate", f"the decoder starts from the tokens {found or [0]} ({why})")
        )
        return found or [0]

    def _lengths(self, prompt: list[int] | None, start: list[int] | None) -> tuple[list[int], int]:
        """Give the length of each prompt, and the number of new tokens. `start` follows a text encoder."""
        asked = self._asked
        limit, cause = self._decoder.context(self._beside.context_length()) or (None, "")
        usual = _USUAL_PROMPT_TOKENS if limit is None else max(1, min(_USUAL_PROMPT_TOKENS, limit // 4))
        lengths = [len(prompt)] if prompt else list(dict.fromkeys(asked.prompt_tokens or [usual]))
        longest = len(start) if start else max(lengths)
        new = asked.new_tokens or max(1, min(_USUAL_NEW_TOKENS, (limit or 1 << 62) - longest))
        if limit is not None and longest + new > limit:
            message = (
                f"{longest:,} prompt tokens and {new:,} new ones are more than "
                f"the model's context of {limit:,} ({cause})"
            )
            raise unfit("context_exceeded", message, "Lower generate.new_tokens, or shorten the prompt.")
        if not prompt:
            if not self._decoder.vocabulary:
                message = "the model does not say how large its vocabulary is, so no prompt can be drawn"
                raise refusal("bad_prompt", message, key="generate.prompt", hint="Give one.")
            self._findings.append(assumed("generate.prompt", "the prompt is random tokens"))
        return lengths, new

    def _shares_cache(self) -> bool:
        decoder, asked = self._decoder, self._asked.share_cache
        possible = decoder.can_share() and self._prefill is None
        if asked and not possible:
            message = "this model copies its past into its present, so one buffer cannot be both"
            hint = "That takes GroupQueryAttention, as onnxruntime-genai's builder exports."
            raise refusal("cache_unsupported", message, key="generate.share_cache", hint=hint)
        return asked if asked is not None else possible and (not decoder.genai or decoder.genai.shares_buffer)

    def _constants(self) -> dict[str, Value]:
        """Make the decoder's inputs that the config gives."""
        decoder, values = self._decoder, dict[str, Value]()
        for name in self._config.inputs.keys() & decoder.inputs.keys():
            table, tensor = self._config.inputs[name], decoder.inputs[name]
            if table.file:
                file = stored.open_file(decoder.model, tensor, Path(table.file))
                values[name] = stored.load(decoder.model, tensor, file)
                continue
            try:
                if table.value is None:
                    raise ValueError("it has neither a value nor a file")
                value = np.array(table.value, numpy_type(tensor.dtype))
                shape = table.shape or value.shape or decoder.start_shape(tensor, {})
                values[name] = from_numpy(np.broadcast_to(value, shape).copy())
            except (ValueError, TypeError, OverflowError) as error:
                message = f"cannot make what every step is fed: {error}"
                raise refusal("bad_value", message, key=f"inputs.{name}") from None
        return values

    def draft(self) -> Draft:
        decoder, encoder, batch = self._decoder, self._encoder, self._decoder.batch
        prompt = self._fixed_prompt()
        start = self._start_tokens() if encoder and encoder.reads_text else None
        lengths, steps = self._lengths(prompt, start)
        cached = {length: len(start) if start else length for length in lengths}
        shared, constants = self._shares_cache(), self._constants()
        feeds = list(itertools.product(range(len(encoder.labels) if encoder else 1), lengths))
        heard = [encoder.shapes(index, (batch, length)) for index, length in feeds] if encoder else []
        first, later = calls.decoder_calls(
            decoder,
            self._prefill,
            encoder,
            max(cached.values()) + steps if shared else None,
            encoder.named_sizes(heard[0]) if encoder else {},
            constants,
        )
        program = Program(
            kind="generate",
            steps=steps,
            encoder=encoder.call if encoder else None,
            first=first,
            later=later,
            answers=(decoder.logits.name,),
            width=decoder.width,
            padding=decoder.padding,
            capacity=decoder.capacity or 0,
        )
        shapes: dict[str, list[Shapes]] = {part: [] for part in self._models} | {PART: heard}
        for place, (_, length) in enumerate(feeds):
            others = {name: tuple(getattr(value, "shape", ())) for name, value in constants.items()}
            if encoder:
                others |= heard[place] | {encoder.output.name: encoder.output_shape(heard[place])}
            longer = replace(program, steps=max(2, steps)) if self._prefill else program
            for part, found in calls.call_shapes(longer, decoder, (batch, cached[length]), others):
                shapes[part].append(found)
        for found in shapes[""]:
            calls.check_shapes(decoder, found, self._bounds)

        def label(index: int, length: int) -> str:
            words = [f"prompt={length}" if len(lengths) > 1 else "", encoder.labels[index] if encoder else ""]
            return ", ".join(filter(None, words))

        def make_feed(place: int, seed: int) -> dict[str, Value]:
            index, length = feeds[place]
            random = np.random.default_rng([seed, length])
            tokens = (
                _rows(prompt, batch)
                if prompt
                else random.integers(decoder.vocabulary or 1, size=(batch, length))
            )
            made = encoder.feed(index, seed, tokens) if encoder else {}
            return {**made, **constants, PROMPT: _rows(start, batch) if start else tokens}

        prompts = {
            label(*feed): PromptResult(
                label=label(*feed), prompt_tokens=feed[1], cached_tokens=cached[feed[1]]
            )
            for feed in feeds
        }
        kind = "fixed" if decoder.capacity is not None else "shared" if shared else "growing"
        sizes = {"new_tokens": steps} if prompt else {"prompt_tokens": lengths[0], "new_tokens": steps}
        return Draft(
            program=program,
            models=self._models,
            shapes=shapes,
            labels=[label(*feed) for feed in feeds],
            make_feed=make_feed,
            synthetic=not prompt or bool(encoder and encoder.synthetic),
            findings=[*self._findings, *(encoder.findings if encoder else ())],
            tables={"generate": sizes},
            generation=GenerationResult(
                steps=steps, batch=batch, cache=kind, by_prompt=list(prompts.values())
            ),
        )


def _rows(tokens: list[int], batch: int) -> NDArray[np.int64]:
    return np.array([tokens] * batch, np.int64)
