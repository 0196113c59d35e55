"""The core's pulse: a file that holds how long it has been awake.

A worker that wakes late cannot tell a suspend from a stall of its own, since native code may hold the GIL.
Only if the pulse stopped too was the whole run frozen. It is a file because the answer is needed at once.
"""

from __future__ import annotations

import contextlib
import struct
from pathlib import Path

_SECONDS = struct.Struct("d")


def write(path: Path, awake_s: float) -> None:
    """Write in place, so that a reader never finds it empty. Whatever else meets a full disk reports it."""
    with contextlib.suppress(OSError):
        path.touch()
        with path.open("r+b") as file:
            file.write(_SECONDS.pack(awake_s))


def read(path: str | None) -> float | None:
    with contextlib.suppress(OSError, struct.error):
        return float(_SECONDS.unpack(Path(path).read_bytes())[0]) if path else None
    return None


def frozen_s(path: str | None, awake_before_s: float | None, elapsed_s: float) -> float:
    """Give how much of `elapsed_s` the core spent frozen. With no pulse to go by, that is none."""
    awake_s = read(path)
    return 0.0 if awake_s is None or awake_before_s is None else elapsed_s - (awake_s - awake_before_s)
