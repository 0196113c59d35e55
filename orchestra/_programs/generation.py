"""Planning a generation: its models, prompts and length."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from orchestra._base.findings import refusal, suggest
from orchestra._config.programs import GenerateConfig
from orchestra._config.schema import SessionConfig
from orchestra._config.verification import original_model
from orchestra._graph.model import Model
from orchestra._programs import prompts
from orchestra._programs.cache import Cache
from orchestra._programs.calls import Wiring, call_shapes
from orchestra._programs.decoder import Decoder
from orchestra._programs.drafts import Bounds, Draft, Shapes, assumed, unfit
from orchestra._programs.edges import find_edges
from orchestra._programs.encoder import PART, Encoder, hidden_input
from orchestra._programs.forms import find_layout
from orchestra._programs.forms.layout import Export
from orchestra._programs.given import check_keys, constant_inputs
from orchestra._protocol.programs import PROMPT, Chain, Program
from orchestra._protocol.tensors import Value
from orchestra._result.steps import GenerationResult, PromptResult, StageResult

_USUAL_PROMPT_TOKENS = 32
_USUAL_NEW_TOKENS = 128


def draft_generation(read: Callable[[str], Model], config: SessionConfig, bounds: Bounds) -> Draft:
    return _Planner(read, config, bounds).draft()


class _Planner:
    def __init__(self, read: Callable[[str], Model], config: SessionConfig, bounds: Bounds) -> None:
        self._config, self._bounds = config, bounds
        self._asked = asked = (
            config.generate if isinstance(config.generate, GenerateConfig) else GenerateConfig()
        )
        self._export = export = Export(read, config.model, asked, original_model(config.checks.against))
        self._layout = layout = find_layout(export)
        sizes = {name: size if isinstance(size, int) else size[0] for name, size in config.dims.items()}
        self._first = self._later = Decoder(layout.later, export.genai, sizes, bounds, asked.roles)
        if not self._later.pairs:
            hint = (
                "Export it with its past, as optimum's tasks that end in -with-past do. "
                "Of a split export, name decoder_with_past_model.onnx."
            )
            raise unfit("no_cache", "the model has no cache: none of its outputs feeds an input", hint)
        if layout.first:
            self._first = Decoder(layout.first, export.genai, sizes, bounds, asked.roles)
        self._models = {stage.part: stage.model for stage in (*layout.first, *layout.later)}
        self._encoder = None
        named = export.genai.encoder if export.genai else None
        if model := export.other(
            PART, "encoder_model", needed=bool(named or hidden_input(self._first)), named=named
        ):
            self._encoder = Encoder(model, config, self._first)
            self._models = {PART: model} | self._models
        check_keys(config, asked, self._models, (self._first, self._later), self._encoder)
        self._chunk = self._later.width
        if layout.first_takes_prompt:
            self._chunk = self._first.width or layout.chunk
        self._padded = layout.first_takes_prompt and (self._chunk or 1) > 1
        self._cache = self._first_cache = Cache(self._later, padded=self._padded)
        if layout.first_takes_prompt:
            self._first_cache = Cache(self._first, padded=self._padded)

    def _context(self) -> tuple[int | None, str]:
        """Give the most tokens that a sequence may have, and what sets that limit."""
        cache, genai, limits = self._cache, self._export.genai, [self._export.files.context_length()]
        if rows := self._later.position_rows():
            limits.append((rows, "the rows of its table of positions"))
        if genai and genai.context_length:
            limits.append((genai.context_length, "context_length in genai_config.json"))
        if cache.capacity is not None and not cache.is_ring:
            # The last token is never fed, and a sliding cache never holds the new one.
            limits.append((cache.capacity + (cache.padding == "left"), "the fixed length of its cache"))
        return min(filter(None, limits), default=(None, ""))

    def _longest_prompt(self, context: int | None) -> int | None:
        cache, chunk = self._first_cache, self._chunk or 1
        if cache.is_ring:
            return cache.capacity
        if self._padded and cache.padding == "left":
            return ((cache.capacity or 0) // chunk + 1) * chunk
        return context // chunk * chunk if self._padded and context else None

    def _lengths(self, given: list[list[int]], start: list[int] | None) -> tuple[list[int], int]:
        """Give the length of each prompt, and the number of new tokens. `start` follows a text encoder."""
        asked, vocabulary, (limit, cause) = self._asked, self._later.vocabulary, self._context()
        usual = _USUAL_PROMPT_TOKENS if limit is None else max(1, min(_USUAL_PROMPT_TOKENS, limit // 4))
        most = self._longest_prompt(limit)
        lengths = [*map(len, given)] or list(
            dict.fromkeys(asked.prompt_tokens or [min(usual, most or usual)])
        )
        longest = len(start) if start else max(lengths)
        new = asked.new_tokens or max(1, min(_USUAL_NEW_TOKENS, (limit or 1 << 62) - longest))
        if limit is not None and longest + new > limit:
            message = (
                f"{longest:,} prompt tokens and {new:,} new ones are more than "
                f"the model's context of {limit:,} ({cause})"
            )
            raise unfit("context_exceeded", message, "Lower generate.new_tokens, or shorten the prompt.")
        if most is not None and longest > most:
            message = f"the cache takes a prompt of at most {most:,} tokens, and this one has {longest:,}"
            raise unfit("context_exceeded", message, "Shorten the prompt.")
        if given and vocabulary and (token := max(map(max, given))) >= vocabulary:
            message = f"the token {token} is past the model's vocabulary of {vocabulary:,}"
            raise refusal("bad_prompt", message, key="generate.prompt")
        if not given and not vocabulary:
            message = "the model does not say how large its vocabulary is, so no prompt can be drawn"
            raise refusal("bad_prompt", message, key="generate.prompt", hint="Give one.")
        if not given:
            self._export.findings.append(assumed("generate.prompt", "the prompt is random tokens"))
        return lengths, new

    def _shares_cache(self) -> bool:
        layout, asked, genai = self._layout, self._asked.share_cache, self._export.genai
        possible = self._cache.can_share and (layout.first_takes_prompt or not layout.first)
        if asked and not possible:
            message = "this model copies its past into its present, so one buffer cannot be both"
            hint = "That takes GroupQueryAttention, as onnxruntime-genai's builder exports."
            raise refusal("cache_unsupported", message, key="generate.share_cache", hint=hint)
        if asked is not None:
            return asked
        return possible and (not genai or genai.shares_buffer)

    def _chains(self, wiring: Wiring) -> tuple[Chain, Chain]:
        first, later, cache = self._first, self._later, self._cache
        width = max(later.width or 1, 1 if cache.can_overwrite else self._chunk or 1)
        if width > 1 and cache.padding != "left":
            message = f"each call takes exactly {width} tokens, and the cache would keep their padding"
            raise unfit("cache_unsupported", message, "Fix the length of the tokens at 1, or leave it free.")
        if not self._layout.first_takes_prompt:
            return wiring.with_prefill(first, later, cache)
        outputs = [{pair.output.name for pair in each.pairs.values()} for each in (first, later)]
        resized = self._first_cache.capacity != cache.capacity and cache.padding != "left"
        if outputs[0] != outputs[1] or resized or first.logits.name != later.logits.name:
            message = "the prompt's stages and the later ones have different caches or logits"
            raise unfit("cache_unsupported", message, "Take all the stages from one export.")
        return wiring.chain(first, self._first_cache, self._chunk), wiring.chain(later, cache, later.width)

    def _on_cpu(self) -> frozenset[str]:
        asked, layout = self._asked.on_cpu, self._layout
        if asked is None:
            return frozenset(
                stage.part for stage in (*layout.first, *layout.later) if stage.on_cpu and stage.part
            )
        movable = [part for part in self._models if part]
        for name in asked:
            if name not in movable:
                message = f'"{name}" is no stage that can leave the session\'s provider'
                raise refusal("conflict", message, key="generate.on_cpu", hint=suggest(name, movable))
        return frozenset(asked)

    def draft(self) -> Draft:
        export, encoder, batch = self._export, self._encoder, self._later.batch
        vocabulary, context = self._later.vocabulary, self._context()[0]
        after_sound = encoder is not None and not encoder.reads_text
        given = prompts.given_prompts(export, self._config, self._asked, after_sound=after_sound)
        start = prompts.start_tokens(export) if encoder and encoder.reads_text else None
        lengths, steps = self._lengths(given, start)
        cached = [len(start) if start else length for length in lengths]
        feeds = list(itertools.product(range(len(encoder.labels) if encoder else 1), range(len(lengths))))
        heard = [encoder.shapes(index, (batch, lengths[which])) for index, which in feeds] if encoder else []
        constants = constant_inputs(self._config, (self._first, self._later))
        named = encoder.named_sizes(heard[0]) if encoder else {}
        wiring = Wiring(encoder=encoder, given=constants, named=named, shared=self._shares_cache())
        first, later = self._chains(wiring)
        program = Program(
            kind="generate",
            steps=steps,
            encoder=encoder.call if encoder else None,
            first=first,
            later=later,
            first_takes_prompt=self._layout.first_takes_prompt,
            answers=(self._later.logits.name,),
            context=context,
            longest_prompt=self._longest_prompt(context),
            edges=find_edges(export, self._later.stages, self._cache, self._chunk),
        ).sized(max(cached))
        shapes: dict[str, list[Shapes]] = {part: [] for part in self._models} | {PART: heard}
        for place, (_, which) in enumerate(feeds):
            others = {name: tuple(getattr(value, "shape", ())) for name, value in constants.items()}
            if encoder:
                others |= heard[place] | encoder.output_shapes(heard[place])
            decoders, prompt = (self._first, self._later), (batch, cached[which])
            for part, found in call_shapes(program, decoders, prompt, others, self._bounds):
                shapes[part].append(found)

        def label(index: int, which: int) -> str:
            prompt = f"prompt={lengths[which]}" if len(set(lengths)) > 1 else ""
            return ", ".join(filter(None, [prompt, encoder.labels[index] if encoder else ""]))

        def make_feed(place: int, seed: int) -> dict[str, Value]:
            index, which = feeds[place]
            if given:
                tokens = _rows(given[which], batch)
            else:
                random = np.random.default_rng([seed, lengths[which]])
                tokens = random.integers(vocabulary or 1, size=(batch, lengths[which]))
            made = encoder.feed(index, seed, tokens) if encoder else {}
            return {**made, **constants, PROMPT: _rows(start, batch) if start else tokens}

        by_label = {
            label(index, which): PromptResult(
                label=label(index, which), prompt_tokens=lengths[which], cached_tokens=cached[which]
            )
            for index, which in feeds
        }
        generation = GenerationResult(
            steps=steps,
            batch=batch,
            cache=self._cache.kind(shared=wiring.shared),
            by_prompt=[*by_label.values()],
        )
        if len(self._models) > 1:
            stages = [StageResult(name=part or self._layout.own_name, part=part) for part in self._in_order()]
            generation = replace(generation, stages=stages)
        sizes = {"new_tokens": steps} if given else {"prompt_tokens": lengths[0], "new_tokens": steps}
        return Draft(
            program=program,
            models=self._models,
            shapes=shapes,
            labels=[label(*feed) for feed in feeds],
            make_feed=make_feed,
            synthetic=not given or bool(encoder and encoder.synthetic),
            findings=[*export.findings, *(encoder.findings if encoder else ())],
            on_cpu=self._on_cpu(),
            vocabulary=vocabulary,
            tables={"generate": sizes},
            generation=generation,
        )

    def _in_order(self) -> list[str]:
        """Give the parts as they run, with a head that serves both chains last."""
        heads = {stage.part for stage in self._layout.later if stage.is_head}
        return sorted(self._models, key=heads.__contains__)


def _rows(tokens: list[int], batch: int) -> NDArray[np.int64]:
    return np.array([tokens] * batch, np.int64)
