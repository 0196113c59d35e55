"""The cheapest way to spoil a slot's outputs before a request, and to see the usual bytes put back."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from orchestra._protocol.tensors import size_bytes, to_bytes
from orchestra._worker.request.memory import TensorBuffer
from orchestra._worker.request.slots import BoundSlot, Slot
from orchestra._worker.watch.sieve import FirstAnswer

# Python's own comparison is the quickest, but holds the GIL, which other lanes need to read the clock.
_SHORT_BYTES = 64 << 10


class OutputProbe(NamedTuple):
    poison: Callable[[], object]
    unchanged: Callable[[], bool]
    """False also when that cannot be seen in place, as in device memory."""


def probe(slot: Slot, yardstick: FirstAnswer) -> OutputProbe:
    fixed = slot.fixed_outputs if isinstance(slot, BoundSlot) else {}
    if not all(name in fixed and fixed[name].placement.memory != "device" for name in yardstick.names):
        return OutputProbe(slot.poison, lambda: False)
    parts = [_in_place(fixed[name], yardstick.outputs[name]) for name in yardstick.names]
    return parts[0] if len(parts) == 1 else _together(parts)


def _in_place(buffer: TensorBuffer, first: Any) -> OutputProbe:
    size = size_bytes(buffer.tensor.dtype, buffer.shape)
    if not size:
        return OutputProbe(lambda: None, lambda: True)
    address = buffer.value.data_ptr()
    view = memoryview((ctypes.c_ubyte * size).from_address(address)).cast("B")
    if size <= _SHORT_BYTES:
        poison = partial(view.__setitem__, slice(None), buffer.poison_byte * size)
        return OutputProbe(poison, partial(to_bytes(first).startswith, view))
    word = np.uint8 if size % 8 else np.uint64
    now, then = np.frombuffer(view, word), np.frombuffer(first.data, word)
    return OutputProbe(
        partial(ctypes.memset, address, buffer.poison_byte[0], size), partial(np.array_equal, now, then)
    )


def _together(parts: Sequence[OutputProbe]) -> OutputProbe:
    def poison() -> None:
        for part in parts:
            part.poison()

    return OutputProbe(poison, lambda: all(part.unchanged() for part in parts))
