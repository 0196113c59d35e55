"""What a model takes, for a command that writes a config from it."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from orchestra._data.sets import open_sets
from orchestra._graph.model import Model
from orchestra._models.contexts import read_seal
from orchestra._protocol.sessions import Signature


def read_signature(model: Model, data: Iterable[str]) -> Signature:
    inputs, seal = model.info.inputs, read_seal(model)
    sets = {path: open_sets(model, Path(path), set(), {})[0].inputs for path in data}
    return Signature(
        inputs=inputs,
        denotations={
            tensor.name: [dim.denotation for dim in model.types[tensor.name].tensor_type.shape.dim]
            for tensor in inputs
        },
        restricted=tuple(seal.input_shapes) if seal else (),
        data_shapes={
            path: {name: list(file.shape) for name, file in files.items() if file.shape is not None}
            for path, files in sets.items()
        },
    )
