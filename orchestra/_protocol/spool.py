"""Every latency of a window, on disk: batches of 32-bit floats, each under its shape's label."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

_HEADER = struct.Struct("=II")


def append(path: Path, label: str, latencies_s: Sequence[float]) -> None:
    name, data = label.encode(), np.asarray(latencies_s, dtype=np.float32).tobytes()
    with path.open("ab") as file:
        file.write(_HEADER.pack(len(name), len(data)) + name + data)


def read(path: Path, label: str | None = None) -> Iterator[NDArray[np.float32]]:
    """The batches of one label, or of all. One that was cut short is left out."""
    offset = 0
    while True:
        # Open only while looking, since a caller may be reading a thousand labels in turn.
        with path.open("rb") as file:
            file.seek(offset)
            data = _next_batch(file, label)
            offset = file.tell()
        if data is None:
            return
        yield np.frombuffer(data, dtype=np.float32)


def _next_batch(file: BinaryIO, label: str | None) -> bytes | None:
    while len(header := file.read(_HEADER.size)) == _HEADER.size:
        name_bytes, data_bytes = _HEADER.unpack(header)
        name = file.read(name_bytes)
        if label is not None and name != label.encode():
            file.seek(data_bytes, os.SEEK_CUR)
        elif len(data := file.read(data_bytes)) == data_bytes:
            return data
    return None
