"""The calls of a generation, and the shapes that they are given."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from orchestra._base.findings import refusal
from orchestra._programs.decoder import Decoder, unfit
from orchestra._programs.drafts import Shapes
from orchestra._programs.encoder import Encoder
from orchestra._programs.pairing import pairs_by_name, sounds_like_state
from orchestra._protocol.programs import Call, Program, Source
from orchestra._runtime.programs import derive

PREFILL = "prefill"


def decoder_calls(
    decoder: Decoder,
    prefill: Decoder | None,
    encoder: Encoder | None,
    shared_length: int | None,
    named: Mapping[str, int],
    given: Mapping[str, object],
) -> tuple[Call, Call]:
    """Give the first call and the later ones. `given` are the inputs that the config supplies."""
    carried = {name: decoder.carried(pair, shared_length, named) for name, pair in decoder.pairs.items()}
    renewed = [source.name for name, source in carried.items() if name not in decoder.kept]
    if prefill:
        for pair in pairs_by_name(tuple(decoder.inputs.values()), prefill.model.info.outputs):
            carried.setdefault(pair.input.name, decoder.carried(pair, None, named))
        made = {tensor.name for tensor in prefill.model.info.outputs}
        if lacking := {decoder.logits.name, *(source.name for source in carried.values())} - made:
            message = f'{prefill.model.info.path} has no output "{min(lacking)}", which the next step needs'
            raise refusal("prefill_unfit", message, key="generate.prefill")

    def inputs(model: Decoder) -> dict[str, Source]:
        return {name: carried.get(name) or _source(model, name, encoder, given) for name in model.inputs}

    later = Call(inputs=inputs(decoder), outputs=(decoder.logits.name, *renewed))
    first = replace(later, outputs=(decoder.logits.name, *(source.name for source in carried.values())))
    return replace(first, part=PREFILL, inputs=inputs(prefill)) if prefill else first, later


def _source(decoder: Decoder, name: str, encoder: Encoder | None, given: Mapping[str, object]) -> Source:
    tensor = decoder.inputs[name]
    if role := decoder.roles.get(name):
        return Source(role=role, dtype=tensor.dtype, shape=(0,) * len(tensor.shape or ()))
    if source := encoder and encoder.source(tensor):
        return source
    if name in given and tensor.bindable:
        return Source(role="fed", dtype=tensor.dtype, name=name)
    if sounds_like_state(name) and len(tensor.shape or ()) > 2:
        hint = "If another model makes it, name that in generate.prefill, or in generate.encoder."
        raise unfit("state_unpaired", f'no output pairs with the input "{name}"', hint)
    message = f'"{name}" is no token, mask, position or cache, so generate does not know what to feed it'
    hint = "Give it a value or a file, which every step is then fed."
    raise refusal("input_unknown", message, key=f"inputs.{name}", hint=hint)


def call_shapes(
    program: Program, decoder: Decoder, prompt: tuple[int, int], others: Shapes
) -> Iterator[tuple[str, Shapes]]:
    """Give the part and the inputs of the first, second and last call. `others` are by a source's name."""
    batch, length = prompt
    first = min(length, program.width or length)
    last = length + program.steps - 2
    growing = {pair.input.name for pair in decoder.caches} if decoder.capacity is None else set()
    for past, new in [(0, first), *([(first, 1), (last, 1)] if last >= first else [])]:
        call, tokens, shapes = program.later if past else program.first, np.zeros((batch, new), np.int64), {}
        for name, source in call.inputs.items():
            if source.role not in ("carried", "fed"):
                shapes[name] = derive(program, source, tokens, past).shape
            elif name in growing and source.update == "replaced":
                shapes[name] = (*source.shape[: source.axis], past, *source.shape[source.axis + 1 :])
            else:
                shapes[name] = others.get(source.name, source.shape)
        yield call.part, shapes


def check_shapes(decoder: Decoder, shapes: Shapes, bounds: Mapping[str, tuple[tuple[int, int], ...]]) -> None:
    for name in decoder.roles.keys() | {pair.input.name for pair in decoder.caches}:
        for axis, (size, fixed) in enumerate(
            zip(shapes[name], decoder.inputs[name].shape or (), strict=True)
        ):
            low, high = bounds[name][axis] if name in bounds else (0, size)
            low, high = (fixed, fixed) if isinstance(fixed, int) else (low, high)
            if not low <= size <= high:
                allowed = f"fixed at {low}" if low == high else f"limited to {low}..{high}"
                message = (
                    f'a step gives "{name}" the shape {list(shapes[name])}, but axis {axis} is {allowed}'
                )
                hint = "Fix the lengths of the tokens and of the cache, and the mask's at their sum; or none."
                raise unfit("shape_unfit", message, hint)
