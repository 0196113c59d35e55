"""Files of bare little-endian elements, as trtexec takes. The model has to give the type and the shape."""

from __future__ import annotations

import math
from collections.abc import Mapping
from pathlib import Path

from orchestra._base.findings import refusal
from orchestra._protocol.tensors import ELEMENT_TYPES, size_bytes
from orchestra.plugin import Tensor

SUFFIXES = (".bin", ".raw", ".dat")


def raw_shape(
    path: Path, tensor: Tensor, key: str, shape: tuple[int, ...] | None, dims: Mapping[str, int]
) -> tuple[int, ...]:
    """Give `shape`, or else the model's with `dims`. The file's size can settle one more dimension."""
    if tensor.kind != "tensor" or tensor.dtype == "string" or tensor.dtype not in ELEMENT_TYPES:
        message = f'{path} holds bare numbers, but "{tensor.name}" is a {tensor.kind} of {tensor.dtype}'
        raise refusal("data_type", message, key=key, hint="Give it as a .pb file.")
    declared = tensor.shape if shape is None else shape
    sizes = [None] if declared is None else [dims.get(n) if isinstance(n, str) else n for n in declared]
    found_bytes = path.stat().st_size
    if declared is None or sizes.count(None) > 1:
        message = (
            f'{path} does not say its shape, and the model leaves more than one size of "{tensor.name}" open'
        )
        hint = f"Set dims, or inputs.{tensor.name}.shape beside inputs.{tensor.name}.file."
        raise refusal("data_shape", message, key=key, hint=hint)
    row_bits = ELEMENT_TYPES[tensor.dtype].bits * math.prod(size for size in sizes if size is not None)
    rows = max(1, found_bytes * 8 // max(row_bits, 1))
    whole = tuple(rows if size is None else size for size in sizes)
    if size_bytes(tensor.dtype, whole) != found_bytes:
        shown = ",".join("?" if size is None else str(size) for size in sizes)
        needed = f"{'a multiple of ' if None in sizes else ''}{math.ceil(row_bits / 8):,}"
        message = (
            f'{path} has {found_bytes:,} bytes, but "{tensor.name}", {tensor.dtype}[{shown}], takes {needed}'
        )
        hint = "A raw file has no header, and holds the model's own type."
        raise refusal("data_shape", message, key=key, hint=hint)
    return whole
