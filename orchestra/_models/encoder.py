"""The encoder that an exporter writes beside a decoder."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from orchestra._base.findings import RefusedError
from orchestra._graph import files
from orchestra._graph.index import Shape, words
from orchestra._graph.model import Model
from orchestra._graph.walk import declared_shape

FILE_NAME = "encoder_model.onnx"


def encoder_lengths(shapes: Iterable[Shape]) -> list[str]:
    names = dict.fromkeys(size for shape in shapes for size in shape if isinstance(size, str))
    return [name for name in names if {"encoder", "length"} <= words(name)]


def encoded_length(decoder: Model) -> int | None:
    """Give the length of the encoder's output, if it is fixed and the decoder leaves it free."""
    own = Path(decoder.info.path)
    path, free = own.with_name(FILE_NAME), encoder_lengths(t.shape or () for t in decoder.info.inputs)
    if not (free and own.name.startswith("decoder") and path.is_file()):
        return None
    try:
        shape = declared_shape(files.parse(path).graph.output[0].type) or ()
    except (RefusedError, OSError):  # It is not the model that was asked about.
        return None
    return shape[1] if len(shape) == 3 and isinstance(shape[1], int) else None
