"""What a config says of a generation's inputs: refusing what cannot hold, and making the constants."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from orchestra._base.findings import refusal, suggest
from orchestra._config.programs import GenerateConfig
from orchestra._config.schema import SessionConfig
from orchestra._data import stored
from orchestra._data.convert import from_numpy, numpy_type
from orchestra._graph.model import Model
from orchestra._programs.decoder import Decoder
from orchestra._programs.encoder import PART, Encoder, dimension_names
from orchestra._programs.roles import sign_of_position
from orchestra._protocol.tensors import Value

_FEATURES = ("image_features", "audio_features")


def check_keys(
    config: SessionConfig,
    asked: GenerateConfig,
    models: Mapping[str, Model],
    decoders: Sequence[Decoder],
    encoder: Encoder | None,
) -> None:
    known = set().union(*map(dimension_names, models.values()))
    decoding = set().union(*(dimension_names(model) for part, model in models.items() if part != PART))
    for name, size in config.dims.items():
        if name not in known:
            message = f'the model has no dimension named "{name}"'
            raise refusal("unknown_dimension", message, key=f"dims.{name}", hint=suggest(name, known))
        if isinstance(size, list) and len(size) > 1 and name in decoding:
            message = "a generation sets its own lengths, so this cannot rotate through sizes"
            hint = "generate.prompt_tokens takes a list, and a matrix can vary a dimension."
            raise refusal("conflict", message, key=f"dims.{name}", hint=hint)
    for key in ("prefill", "embedding"):
        if getattr(asked, key) and key not in models:
            message = "genai_config.json names all the stages of a pipeline"
            raise refusal("conflict", message, key=f"generate.{key}", hint="Remove it.")
    loose = {name for each in decoders for name in each.inputs if name not in each.pairs}
    for name in asked.roles.keys() - loose:
        message = f'the model has no input named "{name}" that could take a role'
        raise refusal("unknown_input", message, key=f"generate.roles.{name}", hint=suggest(name, loose))
    free = loose.difference(*(each.roles for each in decoders))
    for name in config.inputs.keys() - free - (encoder.configurable if encoder else set()):
        if any(name == tensor.name for model in models.values() for tensor in model.info.inputs):
            message, hint = "generate makes this input at each step", "generate.prompt sets the tokens."
        else:
            message, hint = f'the model has no input named "{name}"', suggest(name, loose)
        raise refusal("unknown_input", message, key=f"inputs.{name}", hint=hint)
    for decoder in decoders:
        for name in sorted(free.intersection(decoder.inputs) - asked.roles.keys()):
            if "encoder" not in name and (
                sign := sign_of_position(decoder.inputs[name], decoder.takers[name])
            ):
                message = f'"{name}" is a position or a length ({sign}), and nothing says how it moves'
                hint = 'Say how: "positions", "length_before", "length_after" or "last_position".'
                raise refusal("position_unknown", message, key=f"generate.roles.{name}", hint=hint)


def constant_inputs(config: SessionConfig, decoders: Sequence[Decoder]) -> dict[str, Value]:
    """Make the decoder's inputs that every step is fed."""
    values: dict[str, Value] = {}
    for name, decoder in {name: each for each in decoders for name in each.inputs}.items():
        tensor = decoder.inputs[name]
        if name in config.inputs:
            values[name] = _given(config, decoder, name)
        elif name in _FEATURES and tensor.shape and not isinstance(tensor.shape[0], int):
            # A prompt of text has no picture and no sound.
            shape = [size if isinstance(size, int) else 0 for size in tensor.shape]
            values[name] = from_numpy(np.zeros(shape, numpy_type(tensor.dtype)))
    return values


def _given(config: SessionConfig, decoder: Decoder, name: str) -> Value:
    table, tensor, model = config.inputs[name], decoder.inputs[name], decoder.takers[name]
    if table.file:
        return stored.load(model, tensor, stored.open_file(model, tensor, Path(table.file)))
    try:
        if table.value is None:
            raise ValueError("it has neither a value nor a file")
        value = np.array(table.value, numpy_type(tensor.dtype))
        shape = table.shape or value.shape or decoder.start_shape(tensor, {})
        return from_numpy(np.broadcast_to(value, shape).copy())
    except (ValueError, TypeError, OverflowError) as error:
        message = f"cannot make what every step is fed: {error}"
        raise refusal("bad_value", message, key=f"inputs.{name}") from None
