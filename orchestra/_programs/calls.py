"""The calls of a generation, and the shapes that they are given."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from orchestra._base.findings import refusal
from orchestra._programs.cache import Cache
from orchestra._programs.decoder import Decoder
from orchestra._programs.drafts import Bounds, Shapes, unfit
from orchestra._programs.encoder import Encoder
from orchestra._programs.pairing import pairs_by_name, sounds_like_state
from orchestra._programs.roles import derived_source
from orchestra._protocol.programs import Call, Chain, Program, Source
from orchestra._providers.shapes import resolve
from orchestra._runtime.derived import derive


@dataclass(frozen=True, kw_only=True)
class Wiring:
    """Connects each input of a decoder's stages to where it comes from."""

    encoder: Encoder | None
    given: Mapping[str, object]
    """The inputs that are the same at every step."""
    named: Mapping[str, int]
    """The sizes that the encoder's output settles."""
    shared: bool

    def chain(self, decoder: Decoder, cache: Cache, width: int | None) -> Chain:
        carried = self._carried(decoder, cache)
        wanted = [source.name for name, source in carried.items() if name not in decoder.kept]
        calls = self._calls(decoder, cache, carried, wanted)
        return Chain(calls=calls, width=width, capacity=cache.capacity or 0, padding=cache.padding)

    def with_prefill(self, prefill: Decoder, decoder: Decoder, cache: Cache) -> tuple[Chain, Chain]:
        """Give the first chain and the later one, where the first also makes what the other only reads."""
        carried = self._carried(decoder, cache)
        renewed = [source.name for name, source in carried.items() if name not in decoder.kept]
        if prefill is not decoder:
            for pair in pairs_by_name(tuple(decoder.inputs.values()), tuple(prefill.outputs.values())):
                carried.setdefault(pair.input.name, cache.source(pair, self.named, shared=False))
        made = [source.name for source in carried.values()]
        if lacking := {decoder.logits.name, *made} - prefill.outputs.keys():
            path = prefill.stages[-1].model.info.path
            message = f'{path} has no output "{min(lacking)}", which the next step needs'
            raise refusal("prefill_unfit", message, key="generate.prefill")
        later = Chain(
            calls=self._calls(decoder, cache, carried, renewed),
            width=decoder.width,
            capacity=cache.capacity or 0,
            padding=cache.padding,
        )
        return replace(later, calls=self._calls(prefill, cache, carried, made, decoder.logits.name)), later

    def _carried(self, decoder: Decoder, cache: Cache) -> dict[str, Source]:
        return {
            name: cache.source(pair, self.named, shared=self.shared) for name, pair in decoder.pairs.items()
        }

    def _calls(
        self,
        decoder: Decoder,
        cache: Cache,
        carried: Mapping[str, Source],
        states: list[str],
        logits: str = "",
    ) -> tuple[Call, ...]:
        joined = [name for joins in decoder.joins.values() for name in joins.values()]
        wanted, calls = dict.fromkeys([logits or decoder.logits.name, *joined, *states]), []
        for stage in decoder.stages:
            inputs, joins = {}, decoder.joins[stage.part]
            for name, tensor in decoder.declared[stage.part].items():
                if name in joins:
                    inputs[name] = Source(role="joined", dtype=tensor.dtype, name=joins[name])
                elif name in decoder.roles:
                    inputs[name] = derived_source(tensor, decoder.roles[name], decoder.batch)
                    if cache.is_ring and inputs[name].role == "length_after":
                        inputs[name] = replace(inputs[name], most=cache.capacity or 0)
                else:
                    inputs[name] = carried.get(name) or self._constant(decoder, name)
            made = {tensor.name for tensor in stage.model.info.outputs}
            outputs = tuple(name for name in wanted if name in made)
            if not outputs:
                message = f"no later stage reads an output of {stage.model.info.path}"
                raise unfit("stage_unused", message, "Stages are joined by the names of their tensors.")
            is_head = stage.is_head and made.isdisjoint(states)
            calls.append(Call(part=stage.part, inputs=inputs, outputs=outputs, is_head=is_head))
        return tuple(calls)

    def _constant(self, decoder: Decoder, name: str) -> Source:
        tensor = decoder.inputs[name]
        if source := self.encoder and self.encoder.source(tensor):
            return source
        if name in self.given and tensor.bindable:
            return Source(role="fed", dtype=tensor.dtype, name=name)
        if sounds_like_state(name) and len(tensor.shape or ()) > 2:
            hint = "If another model makes it, name that in generate.prefill, or in generate.encoder."
            raise unfit("state_unpaired", f'no output pairs with the input "{name}"', hint)
        message = f'"{name}" is no token, mask, position or cache, so generate does not know what to feed it'
        hint = "Give it a value or a file, which every step is then fed."
        raise refusal("input_unknown", message, key=f"inputs.{name}", hint=hint)


def call_shapes(
    program: Program,
    decoders: tuple[Decoder, Decoder],
    prompt: tuple[int, int],
    others: Shapes,
    bounds: Bounds,
) -> Iterator[tuple[str, Shapes]]:
    """Give the part and the inputs of each call of the first, second and last step, having checked them.

    `decoders` are the first chain's and the later one's. `others` are by a source's name.
    """
    batch, length = prompt
    first = min(length, program.first.width or length)
    last = max(length + program.steps - 2, first)
    for past, new in dict.fromkeys([(0, first), (first, 1), (last, 1)]):
        chain, decoder = (program.later, decoders[1]) if past else (program.first, decoders[0])
        if past and program.steps == 1 and length == first and decoders[0] is decoders[1]:
            return
        tokens, made = np.zeros((batch, new), np.int64), dict[str, tuple[int | str | None, ...]]()
        for call, stage in zip(chain.calls, decoder.stages, strict=True):
            declared, shapes = decoder.declared[call.part], {}
            for name, source in call.inputs.items():
                if source.role == "joined":
                    usual = (batch, chain.width or new)
                    shapes[name] = _joined_shape(made[source.name], declared[name].shape or (), usual)
                elif source.role not in ("carried", "fed"):
                    shapes[name] = derive(chain, source, tokens, past).shape
                elif source.sizing == "free" and source.update == "replaced":
                    shapes[name] = source.with_length(past).shape
                else:
                    shapes[name] = others.get(source.name, source.shape)
                if source.role not in ("carried", "fed") or source.axis:
                    limits = () if call.part else bounds.get(name, ())
                    _check_shape(name, shapes[name], declared[name].shape, limits)
            resolved = resolve([*stage.model.info.inputs, *stage.model.info.outputs], shapes)
            made |= {tensor.name: tensor.shape or () for tensor in resolved if tensor.role == "output"}
            yield call.part, shapes


def _joined_shape(
    made: tuple[int | str | None, ...], declared: tuple[int | str | None, ...], usual: tuple[int, int]
) -> tuple[int, ...]:
    """An unknown size is taken for the batch, the tokens, or 1. Nothing is allocated by it."""
    shape = []
    for axis in range(len(declared) or len(made)):
        sizes = (*made[axis : axis + 1], *declared[axis : axis + 1], *usual[axis : axis + 1], 1)
        shape.append(next(size for size in sizes if isinstance(size, int)))
    return tuple(shape)


def _check_shape(
    name: str,
    shape: tuple[int, ...],
    declared: tuple[int | str | None, ...] | None,
    bounds: tuple[tuple[int, int], ...],
) -> None:
    for axis, (size, fixed) in enumerate(zip(shape, declared or (), strict=False)):
        low, high = bounds[axis] if bounds else (0, size)
        if isinstance(fixed, int):
            low = high = fixed
        if not low <= size <= high:
            allowed = f"fixed at {low}" if low == high else f"limited to {low}..{high}"
            message = f'a step gives "{name}" the shape {list(shape)}, but axis {axis} is {allowed}'
            hint = "Fix the lengths of the tokens and of the cache, and the mask's at their sum; or none."
            raise unfit("shape_unfit", message, hint)
