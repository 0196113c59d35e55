"""The bytes that the C allocator has handed out. It shows leaks far too small for the resident size."""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable

_LARGEST_CACHED_BYTES = 1040
_CACHED_BLOCKS = 8
_MALLINFO_FIELDS = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"


class _MallocInfo(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in _MALLINFO_FIELDS.split()]


@functools.cache
def _mallinfo2() -> Callable[[], _MallocInfo] | None:
    function = getattr(ctypes.CDLL(None), "mallinfo2", None) if sys.platform == "linux" else None
    if function is not None:
        function.restype = _MallocInfo
    return function


def heap_bytes() -> int | None:
    """None without glibc 2.33 or later."""
    if (function := _mallinfo2()) is None:
        return None
    _fill_caches()
    info = function()
    return int(info.uordblks + info.hblkhd)


def _fill_caches() -> None:
    """numpy and glibc each keep a few freed blocks of every small size, and those count as in use.

    Left alone, they fill over hours as our own bookkeeping meets new sizes, which looks like a slow leak.
    """
    import numpy as np

    for size in range(1, _LARGEST_CACHED_BYTES):
        blocks = [np.empty(size, np.uint8) for _ in range(_CACHED_BLOCKS if size % 8 else 4 * _CACHED_BLOCKS)]
        del blocks
