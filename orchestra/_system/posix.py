"""What Linux and macOS share."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, BinaryIO

from orchestra._system.interface import THREAD_TIE, System, Tie
from orchestra._system.signals import handling

if TYPE_CHECKING:
    from psutil import Process

assert sys.platform != "win32"

_WATCH = 'read group && { read nothing; kill -s KILL -- "-$group"; }'


class Group(Tie):
    """The process group that a child leads."""

    def __init__(self, token: str) -> None:
        self.token = token
        self._pid = 0

    def hold(self, pid: int) -> None:
        self._pid = pid

    def kill(self) -> None:
        if self._pid:
            with contextlib.suppress(OSError):
                os.killpg(self._pid, signal.SIGKILL)


class WatchedGroup(Group):
    """A shell waits for the end of a pipe that only the core holds, and then kills the group."""

    def __init__(self, token: str) -> None:
        super().__init__(token)
        self._watcher = subprocess.Popen(
            ["/bin/sh", "-c", _WATCH],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def hold(self, pid: int) -> None:
        super().hold(pid)
        assert self._watcher.stdin is not None
        self._watcher.stdin.write(b"%d\n" % pid)

    def kill(self) -> None:
        super().kill()
        with self._watcher:
            self._watcher.kill()


@contextlib.contextmanager
def running_under(*program: str) -> Iterator[None]:
    """Have `program`, if it is installed, run a command that ends with this context or this process."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            helper = subprocess.Popen(
                [*program, "cat"],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            stack.enter_context(helper)
            stack.callback(helper.terminate)
        yield


class Posix(System):
    child_options = MappingProxyType({"start_new_session": True})
    adopts_pipes = True
    shutdown_statuses = (-signal.SIGTERM,)
    spin_s = 0.0004
    cpu_step_s = 1e-6
    shell_keeps_bytes = True

    def new_tie(self, *, lasting_thread: bool) -> Tie:
        return WatchedGroup(THREAD_TIE if lasting_thread else "")

    def join(self, token: str) -> None:
        """A watched child has nothing to do."""

    def ending(self, status: int) -> str:
        with contextlib.suppress(ValueError):
            return f"was killed by {signal.Signals(-status).name}"
        return f"exited with status {status}"

    def stop_requests(self, on_stop: Callable[[str], None]) -> contextlib.AbstractContextManager[None]:
        numbers = [signal.SIGINT, signal.SIGTERM]
        # Under nohup the hang-up is ignored, and must stay so.
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            numbers.append(signal.SIGHUP)
        return handling(numbers, on_stop)

    def keep_time(self) -> None:
        """Timers are fine enough as they are."""

    def open_pipe(self, path: Path) -> BinaryIO:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        os.set_blocking(descriptor, True)
        return os.fdopen(descriptor, "rb")

    def flush(self, descriptor: int) -> None:
        os.fsync(descriptor)

    def replace(self, source: Path, target: Path, *, patience_s: float = 10.0) -> None:
        source.replace(target)
        with contextlib.suppress(OSError):  # The new name is in the folder, which not every disk can flush.
            folder = os.open(target.parent, os.O_RDONLY)
            try:
                self.flush(folder)
            finally:
                os.close(folder)

    def peak_rss_bytes(self, process: Process) -> int:
        return process.memory_info().rss

    def descriptors(self, process: Process) -> int:
        return process.num_fds()
