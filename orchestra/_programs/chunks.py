"""Cutting a recording into the chunks of a stream."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestra._base.findings import refusal
from orchestra._config.programs import StreamConfig


@dataclass(frozen=True)
class Chunks:
    rows: NDArray[Any]
    """One for each step. It is a view, so overlapping chunks take no more memory."""
    how: str


def cut(
    name: str, array: NDArray[Any], shape: tuple[int | str | None, ...] | None, asked: StreamConfig
) -> Chunks | None:
    """Give None for an array that is one step's, and so is fed whole to every step."""
    declared = shape if shape is not None else (None,) * array.ndim
    if array.ndim == len(declared) + 1:
        return Chunks(array, "one for each row") if len(array) else None
    if array.ndim == 1:  # A signal of one channel.
        array = array.reshape((1,) * (len(declared) - 1) + array.shape)
    if array.ndim != len(declared):
        return None
    fixed = {axis: size for axis, size in enumerate(declared) if isinstance(size, int)}
    longer = [axis for axis, size in fixed.items() if array.shape[axis] > size]
    free = [
        axis for axis in range(array.ndim) if axis not in fixed and array.shape[axis] >= (asked.chunk or 0)
    ]
    if len(longer) == 1:
        axis, size = longer[0], fixed[longer[0]]
    elif asked.chunk and free:
        axis, size = max(free, key=lambda each: array.shape[each]), asked.chunk
    else:
        return None
    if asked.chunk not in (None, size):
        raise refusal("bad_chunk", f'the model takes "{name}" in chunks of {size:,}', key="stream.chunk")
    if asked.overlap >= size:
        raise refusal("bad_chunk", f"must be less than the chunk's length, {size:,}", key="stream.overlap")
    hop = size - asked.overlap
    how = f"{size:,} long on axis {axis}, one every {hop:,}"
    if missing := (size - array.shape[axis]) % hop:
        array = np.pad(array, [(0, missing if each == axis else 0) for each in range(array.ndim)])
        how += f"; the last is filled up with {missing:,} zeros"
    windows = np.lib.stride_tricks.sliding_window_view(array, size, axis)
    rows = np.moveaxis(np.moveaxis(windows, axis, 0)[::hop], -1, axis + 1)
    return Chunks(rows, how)
