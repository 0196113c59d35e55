"""Reading a pipe by lines, so that those which have arrived can be taken with no wait."""

from __future__ import annotations

from collections import deque

import anyio
from anyio.abc import ByteReceiveStream

_LONGEST_BYTES = 2**28
_BACKLOG_BYTES = 2**15  # Half of what a pipe holds. A writer that is so far ahead would soon be held up.


class LineReader:
    def __init__(self, stream: ByteReceiveStream) -> None:
        self.lines: deque[bytes] = deque()
        """Those that are whole, and not empty."""
        self._stream = stream
        self._partial = bytearray()
        self._behind = False

    async def read(self, pause_s: float) -> None:
        """Read once, after a pause in which lines gather. Raise `EndOfStream` if no more can come."""
        if pause_s and not self._behind:
            await anyio.sleep(pause_s)
        chunk = await self._stream.receive()
        self._behind = len(chunk) >= _BACKLOG_BYTES
        whole, newline, rest = chunk.rpartition(b"\n")
        if newline:
            self.lines.extend(filter(None, bytes(self._partial + whole).split(b"\n")))
            self._partial.clear()
        self._partial += rest
        if len(self._partial) > _LONGEST_BYTES:
            raise anyio.EndOfStream
