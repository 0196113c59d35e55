"""The bytes that the C allocator has handed out. It shows leaks far too small for the resident size."""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable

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
    info = function()
    return int(info.uordblks + info.hblkhd)
