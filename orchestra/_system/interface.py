"""What every system must offer."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

if TYPE_CHECKING:
    from psutil import Process

THREAD_TIE = "thread"
"""The token of a child that is started by a thread which will outlive it."""


class HeldError(PermissionError):
    """Another program has the file open, and the system will not move or replace it meanwhile."""


class Tie(ABC):
    """Ends a child, and whatever it started, when asked to or when the core dies, however that happens.

    The end of its pipe tells a child too, but not while native code holds the GIL.
    """

    token: str
    """What the child passes to `System.join`."""

    @abstractmethod
    def hold(self, pid: int) -> None:
        """Take charge of the process that was started with `token`."""

    @abstractmethod
    def kill(self) -> None:
        """Kill what it holds, if anything, and release the tie. Call it once."""


class System(ABC):
    child_options: Mapping[str, Any]
    """Arguments of `Popen` that keep the terminal's signals from a child. The core winds things down."""
    adopts_pipes: bool
    """Whether an event loop can take over a pipe that it did not make."""
    shutdown_statuses: tuple[int, ...]
    """How a child ends when the system shuts down."""
    spin_s: float
    """How late a sleep may end, once `keep_time` has been called."""
    cpu_step_s: float
    """The step in which a process's own CPU time is counted."""
    shell_keeps_bytes: bool
    """Whether a shell's `>` is sure to store the bytes that were written."""

    @abstractmethod
    def new_tie(self, *, lasting_thread: bool) -> Tie:
        """Make the tie for one child. `lasting_thread` says that the thread which starts it outlives it."""

    @abstractmethod
    def join(self, token: str) -> None:
        """Do the child's part of a tie."""

    @abstractmethod
    def ending(self, status: int) -> str:
        """Say how a process ended, as in "was killed by SIGSEGV"."""

    @abstractmethod
    def stop_requests(self, on_stop: Callable[[str], None]) -> AbstractContextManager[None]:
        """Give `on_stop` the name of each signal that would have ended the process. Use the main thread."""

    @abstractmethod
    def keep_time(self) -> None:
        """Ask that this process's sleeps end on time."""

    @abstractmethod
    def clock_s(self) -> float:
        """Read a clock that nobody can set, and that runs on while the machine is suspended."""

    @abstractmethod
    def staying_awake(self) -> AbstractContextManager[None]:
        """Ask that the machine not go to sleep. The request ends with this process, and may be denied."""

    @abstractmethod
    def open_pipe(self, path: Path) -> BinaryIO:
        """Open a named pipe for reading, without waiting for a writer who may never come."""

    @abstractmethod
    def flush(self, descriptor: int) -> None:
        """Make what was written to a file survive a power cut."""

    @abstractmethod
    def replace(self, source: Path, target: Path, *, patience_s: float = 10.0) -> None:
        """Rename a file or folder atomically. Raise `HeldError` if one is still held after `patience_s`."""

    @abstractmethod
    def resident_bytes(self) -> int:
        """Give this process's resident size, without psutil, which a worker may lack. Zero if unknown."""

    @abstractmethod
    def heap_bytes(self) -> int | None:
        """Give the bytes that this process's C allocator has handed out, or None if it does not say."""

    @abstractmethod
    def private_bytes(self, process: Process) -> int | None:
        """Give a process's own memory, resident or not, where the system shrinks resident sizes unasked."""

    @abstractmethod
    def peak_rss_bytes(self, process: Process) -> int:
        """Give the high-water mark where the system keeps one; elsewhere the present size, to be sampled."""

    @abstractmethod
    def descriptors(self, process: Process) -> int:
        """Count a process's open files, or on Windows its handles."""

    @abstractmethod
    def processor(self) -> str:
        """Give the CPU's brand name."""
