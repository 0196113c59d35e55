"""What a worker prints while it carries out a command."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator

import anyio

from orchestra._base.findings import FindingsError
from orchestra._base.secrets import Secrets
from orchestra._link.child import Child
from orchestra._protocol.placement import LOG_MARK
from orchestra._protocol.worker import MarkLog
from orchestra._store.log import read_line
from orchestra.plugin import LogLine

_MOST_LINES = 500_000
_MARK_TIMEOUT_S = 10.0


@contextlib.asynccontextmanager
async def transcript(
    worker: Child, secrets: Secrets, lines: list[LogLine], *, logged: bool = True
) -> AsyncIterator[None]:
    """Fill `lines`, even if the command fails. Unless `logged`, they stay out of the run's log."""
    marked = anyio.Event()

    def hear(printed: str) -> bool:
        line, _ = read_line(printed, secrets)
        if line.text == LOG_MARK:
            marked.set()
            return True
        if line.text and len(lines) < _MOST_LINES:
            lines.append(line)
        return not logged

    async def catch_up() -> None:
        """The log has a pipe of its own, and may lag behind the answer."""
        await worker.call(MarkLog())
        with anyio.move_on_after(_MARK_TIMEOUT_S):
            await marked.wait()

    worker.intercept = hear
    try:
        yield
    except FindingsError as error:
        if error.verdict == "fail":
            await catch_up()
        raise
    else:
        await catch_up()
    finally:
        worker.intercept = None
