"""The encoder that an exporter writes beside a decoder."""

from __future__ import annotations

from pathlib import Path

from orchestra._base.findings import RefusedError
from orchestra._graph import files
from orchestra._graph.walk import declared_shape

FILE_NAME = "encoder_model.onnx"


def encoded_length(decoder: Path) -> int | None:
    """Give the length of the encoder's output, if it is fixed. The decoder leaves it free."""
    path = decoder.with_name(FILE_NAME)
    if not (decoder.name.startswith("decoder") and path.is_file()):
        return None
    try:
        shape = declared_shape(files.parse(path).graph.output[0].type) or ()
    except (RefusedError, OSError):  # It is not the model that was asked about.
        return None
    return shape[1] if len(shape) == 3 and isinstance(shape[1], int) else None
