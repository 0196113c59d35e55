"""The inputs of a decoder that follow from its new tokens and the length of its past."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestra._protocol.programs import Chain, Source
from orchestra._protocol.tensors import ELEMENT_TYPES

Array = NDArray[Any]


def derive(chain: Chain, source: Source, tokens: Array, past: int) -> Array:
    value = _RULES[source.role](chain, source, tokens, past)
    return np.asarray(value, ELEMENT_TYPES[source.dtype].numpy, order="C")


def _written(chain: Chain, tokens: Array) -> int:
    """Give the positions that a call adds. Padding on the right is written too, and later written over."""
    new: int = tokens.shape[1]
    return new if chain.padding == "left" else chain.width or new


def _padded(chain: Chain, rows: Array) -> Array:
    missing = (chain.width or 0) - rows.shape[1]
    if missing <= 0:
        return rows
    return np.pad(rows, ((0, 0), (missing, 0) if chain.padding == "left" else (0, missing)))


def _positions(chain: Chain, source: Source, tokens: Array, past: int) -> Array:
    """With three axes, as for pictures, the first holds time, height and width. For text they are equal."""
    row = _padded(chain, np.arange(past, past + _written(chain, tokens))[None])
    if len(source.shape) == 1:
        return row.reshape(-1)
    rows = row.repeat(len(tokens), axis=0)
    return rows if len(source.shape) == 2 else np.stack([rows] * (source.shape[0] or 3))


@functools.cache
def _ones(size: int) -> Array:
    """A model's call leaves the CPU's caches cold, and making a mask anew then takes 20 µs."""
    return np.ones(size, np.int64)


def _mask(chain: Chain, source: Source, tokens: Array, past: int) -> Array:
    batch, new = len(tokens), _written(chain, tokens)
    if chain.padding is None:
        return _ones(1 << (batch * (past + new)).bit_length())[: batch * (past + new)].reshape(batch, -1)
    if chain.padding == "right":
        mask = np.zeros((batch, chain.capacity), np.int64)
        mask[:, : past + new] = 1
    else:
        mask = np.zeros((batch, chain.capacity + (chain.width or new)), np.int64)
        mask[:, chain.capacity - past : chain.capacity] = mask[:, -new:] = 1
    return mask


def _length(chain: Chain, source: Source, tokens: Array, past: int) -> Array:
    length = source.number
    if source.role == "length_before":
        length += past
    elif source.role == "length_after":
        length += past + _written(chain, tokens)
    return np.full(source.shape, min(length, source.most or length))


_RULES: dict[str, Callable[[Chain, Source, Array, int], Array]] = {
    "tokens": lambda chain, _source, tokens, _past: _padded(chain, tokens),
    "positions": _positions,
    "mask": _mask,
    "has_past": lambda _chain, _source, _tokens, past: np.array([past > 0]),
    "length_before": _length,
    "length_after": _length,
    "buffer_length": _length,
    "number": _length,
}
