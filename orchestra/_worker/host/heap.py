"""The bytes that the C allocator has handed out. It shows leaks far too small for the resident size."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache, partial
from typing import TYPE_CHECKING

from orchestra._system import system

if TYPE_CHECKING:
    from orchestra._worker.load.lanes import Lane

_LARGEST_CACHED_BYTES = 1040
_CACHED_BLOCKS = 8
_PROBE_BYTES = 100_000


def heap_bytes(lanes: Iterable[Lane]) -> int | None:
    if not _is_counted():
        return None
    for lane in lanes:  # glibc's cache is for each thread, and has a bin for every 16 bytes.
        lane.submit(partial(_fill_caches, step=16)).result()
    _fill_caches(step=1)
    return system.heap_bytes()


def rough_heap_bytes() -> int | None:
    """Read the heap as it is, which is quick, and right to within what the caches hold."""
    return system.heap_bytes() if _is_counted() else None


@cache
def _is_counted() -> bool:
    """Whether the figure moves at all. Under a preloaded allocator, such as jemalloc, it stands still."""
    before, block = system.heap_bytes(), bytearray(_PROBE_BYTES)
    after = system.heap_bytes()
    return before is not None and after is not None and after - before > len(block) / 2


def _fill_caches(step: int) -> None:
    """numpy and glibc each keep a few freed blocks of every small size, and those count as in use.

    Left alone, they fill over hours as our own bookkeeping meets new sizes, which looks like a slow leak.
    """
    import numpy as np

    for size in range(max(1, step // 2), _LARGEST_CACHED_BYTES, step):
        blocks = [np.empty(size, np.uint8) for _ in range(_CACHED_BLOCKS if size % 8 else 4 * _CACHED_BLOCKS)]
        del blocks
