"""What every part of a run shares."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import anyio
from anyio.abc import TaskGroup

from orchestra._base.findings import FindingsError
from orchestra._base.secrets import Secrets
from orchestra._config.schema import RunConfig
from orchestra._protocol.windows import SUSPEND_S
from orchestra._store.folder import RunFolder
from orchestra._store.log import RunLog
from orchestra.plugin import Finding

if TYPE_CHECKING:
    from orchestra._link.child import Child
    from orchestra._stats.ledger import Ledger

T = TypeVar("T")


class Observer:
    """Told of a run's progress. This one shows nothing."""

    def phase(self, text: str) -> None: ...

    def notice(self, finding: Finding) -> None: ...

    def progress(self, done: float, ledger: Ledger | None = None) -> None:
        """`done` goes from 0 to 1."""


@dataclass
class Interrupt:
    """Set from a signal handler, so it is only a flag."""

    signal: str = ""


class Freezes:
    """The time that the core has lost to a suspend, Ctrl-Z or a blocked terminal. It must be read often."""

    def __init__(self) -> None:
        self._read_at, self._total_s = time.monotonic(), 0.0

    def total_s(self) -> float:
        before, self._read_at = self._read_at, time.monotonic()
        if self._read_at - before > SUSPEND_S:
            self._total_s += self._read_at - before
        return self._total_s


class StoppedError(FindingsError):
    """Unwinds a run that was interrupted, or can no longer be stored."""

    verdict = "interrupted"


@dataclass(kw_only=True)
class Context:
    run: RunConfig
    scratch: Path
    tasks: TaskGroup
    secrets: Secrets
    folder: RunFolder
    log: RunLog
    observer: Observer
    interrupt: Interrupt
    children: set[Child] = field(default_factory=set)
    freezes: Freezes = field(default_factory=Freezes)

    @property
    def stopping(self) -> bool:
        return bool(self.interrupt.signal or self.folder.failure)


async def together(calls: Iterable[Callable[[], Awaitable[T]]]) -> list[T]:
    """Run calls at once. The first to fail cancels the rest, and its error is raised as itself."""
    values: dict[int, T] = {}
    failures: list[Exception] = []

    async def run(index: int, call: Callable[[], Awaitable[T]]) -> None:
        try:
            values[index] = await call()
        except Exception as error:
            failures.append(error)
            group.cancel_scope.cancel()

    async with anyio.create_task_group() as group:
        for index, call in enumerate(calls):
            group.start_soon(run, index, call)
    if failures:
        raise failures[0]
    return [values[index] for index in sorted(values)]
