"""The bytes that the C allocator has handed out. It shows leaks far too small for the resident size."""

from __future__ import annotations

from orchestra._system import system

_LARGEST_CACHED_BYTES = 1040
_CACHED_BLOCKS = 8


def heap_bytes() -> int | None:
    _fill_caches()
    return system.heap_bytes()


def _fill_caches() -> None:
    """numpy and glibc each keep a few freed blocks of every small size, and those count as in use.

    Left alone, they fill over hours as our own bookkeeping meets new sizes, which looks like a slow leak.
    """
    import numpy as np

    for size in range(1, _LARGEST_CACHED_BYTES):
        blocks = [np.empty(size, np.uint8) for _ in range(_CACHED_BLOCKS if size % 8 else 4 * _CACHED_BLOCKS)]
        del blocks
