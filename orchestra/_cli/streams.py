"""Standard streams whose writes never raise, so that no command or library has to guard its own."""

from __future__ import annotations

import errno
import io
import os
import stat
import sys
import time
from typing import Any

# A closed terminal gives EIO, and a closed pipe on Windows gives EINVAL.
_READER_GONE = (errno.EPIPE, errno.ECONNRESET, errno.EIO, errno.EINVAL)
_RETRY_S = 0.01


class Outlet(io.RawIOBase):
    """It passes bytes on until a write fails, and drops them from then on."""

    def __init__(self, target: io.RawIOBase) -> None:
        self.used = False
        self.failure: OSError | None = None
        """This is why output was lost. It stays None if the reader just left, as `head` does."""
        self._target = target
        self._dropping = False

    def write(self, data: Any) -> int:
        self.used = True
        while not self._dropping:
            try:
                if (count := self._target.write(data)) is not None:
                    return count
                time.sleep(_RETRY_S)  # Whoever shares the pipe has made it non-blocking, and it is full.
            except OSError as error:
                self._dropping = True
                if error.errno not in _READER_GONE or stat.S_ISREG(os.fstat(self.fileno()).st_mode):
                    self.failure = error
        return len(data)

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._target.fileno()

    def isatty(self) -> bool:
        return self._target.isatty()


def guard() -> Outlet:
    """Put an `Outlet` under stdout and under stderr, and give that of stdout."""
    # A stream that was closed at the start is None, and the next file to be opened would take its number.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, f"__{name}__", open(os.devnull, mode))  # noqa: PTH123, SIM115 - it stays open
            setattr(sys, name, getattr(sys, f"__{name}__"))
    _guard("stderr")
    return _guard("stdout")


def lost_output() -> str:
    """Flush stdout, and say why it could not be written, if so."""
    sys.stdout.flush()
    outlet = getattr(sys.stdout.buffer, "raw", None)
    if isinstance(outlet, Outlet) and outlet.failure:
        return f"cannot write to stdout: {outlet.failure.strerror}"
    return ""


def _guard(name: str) -> Outlet:
    stream = getattr(sys, name)
    outlet = Outlet(getattr(stream.buffer, "raw", stream.buffer))  # Under `python -u` the buffer is raw.
    # Left alone, a file or a pipe would get the system's code page, which lacks most letters.
    chosen = outlet.isatty() or os.environ.get("PYTHONIOENCODING")
    text = io.TextIOWrapper(
        io.BufferedWriter(outlet),
        stream.encoding if chosen else "utf-8",
        errors="backslashreplace",
        line_buffering=stream.line_buffering or stream.write_through,
    )
    setattr(sys, name, text)
    return outlet
