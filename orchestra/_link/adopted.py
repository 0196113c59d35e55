"""A process that was started before the event loop, as one of anyio's. It is not for Windows."""

from __future__ import annotations

import os
import subprocess
from signal import Signals
from typing import IO

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream, Process

_POLL_S = 0.002


class _Pipe:
    def __init__(self, file: IO[bytes] | None) -> None:
        assert file is not None
        self._file = file
        os.set_blocking(file.fileno(), False)  # type: ignore[attr-defined, unused-ignore]

    def _descriptor(self) -> int:
        if self._file.closed:
            raise anyio.ClosedResourceError
        return self._file.fileno()

    async def aclose(self) -> None:
        if not self._file.closed:
            anyio.notify_closing(self._descriptor())
            self._file.close()


class _Reader(_Pipe, ByteReceiveStream):
    async def receive(self, max_bytes: int = 65536) -> bytes:
        await anyio.wait_readable(self._descriptor())
        if data := os.read(self._descriptor(), max_bytes):
            return data
        raise anyio.EndOfStream


class _Writer(_Pipe, ByteSendStream):
    def __init__(self, file: IO[bytes] | None) -> None:
        super().__init__(file)
        self._unsent = bytearray()
        self._turn = anyio.Lock()

    async def send(self, item: bytes) -> None:
        """Send what a cancelled call left over first, so that no line arrives torn."""
        self._unsent += item
        async with self._turn:
            while self._unsent:
                try:
                    del self._unsent[: os.write(self._descriptor(), self._unsent)]
                except BlockingIOError:
                    await anyio.wait_writable(self._descriptor())


class AdoptedProcess(Process):
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._process = process
        self._stdin = _Writer(process.stdin)
        self._stdout = _Reader(process.stdout)
        self._stderr = _Reader(process.stderr)

    @property
    def stdin(self) -> ByteSendStream:
        return self._stdin

    @property
    def stdout(self) -> ByteReceiveStream:
        return self._stdout

    @property
    def stderr(self) -> ByteReceiveStream:
        return self._stderr

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def returncode(self) -> int | None:
        return self._process.poll()

    async def wait(self) -> int:
        """Poll, since only a process that is dying is waited for."""
        while (status := self._process.poll()) is None:
            await anyio.sleep(_POLL_S)
        return status

    async def aclose(self) -> None:
        for pipe in (self._stdin, self._stdout, self._stderr):
            await pipe.aclose()
        await self.wait()

    def terminate(self) -> None:
        self._process.terminate()

    def kill(self) -> None:
        self._process.kill()

    def send_signal(self, signal: Signals) -> None:
        self._process.send_signal(signal)
