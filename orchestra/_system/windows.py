"""Windows. It is tested under Wine."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, compress, repeat
from operator import and_, attrgetter, itemgetter
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, BinaryIO

assert sys.platform == "win32"

import winreg

from orchestra._system import win32
from orchestra._system.interface import HeldError, System, Tie
from orchestra._system.signals import handling

if TYPE_CHECKING:
    from psutil import Process

_RETRY_S = 0.05
_MOST_BLOCKS = 5_000_000  # A few seconds' walk. A leak of that many shows in the private bytes.
_CLOSING_S = 60.0  # Longer than Windows waits, which is five seconds for a console that is closed.
_PROCESSOR_KEY = r"HARDWARE\DESCRIPTION\System\CentralProcessor\0"
_ENDED_BY_SHUTDOWN, _ENDED_BY_CONSOLE = 0x40010004, 0xC000013A
_LEAST_FAULT_STATUS = 0x40000000
_FAULTS = {
    _ENDED_BY_SHUTDOWN: "a shutdown or a debugger",
    0x80000003: "a breakpoint",
    0xC0000005: "an access violation",
    0xC0000006: "a page that could not be read from disk",
    0xC0000017: "a lack of memory",
    0xC000001D: "an illegal instruction",
    0xC000007B: "a DLL for another architecture",
    0xC0000094: "an integer division by zero",
    0xC0000095: "an integer overflow",
    0xC00000FD: "a stack overflow",
    0xC0000135: "a missing DLL",
    0xC0000139: "a function missing from a DLL",
    _ENDED_BY_CONSOLE: "Ctrl-C, Ctrl-Break or a closed console",
    0xC0000142: "a DLL that failed to start",
    0xC0000374: "heap corruption",
    0xC0000409: "an abort",
    0xE06D7363: "an uncaught C++ exception",
}


class _Job(Tie):
    """Windows kills a job's processes when its last handle closes, and only the core keeps one.

    The child joins by name. A virtual environment's python.exe is a launcher, which may have started the
    real interpreter before the core could put it in the job.
    """

    def __init__(self) -> None:
        self.token = f"orchestra-{os.urandom(16).hex()}"
        self._job = win32.checked(win32.CreateJobObject(None, self.token))
        self._launcher: int | None = None
        limits = win32.JobLimits(flags=win32.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE)
        kind = win32.JOB_OBJECT_EXTENDED_LIMIT_INFORMATION
        win32.checked(
            win32.SetInformationJobObject(self._job, kind, ctypes.byref(limits), ctypes.sizeof(limits))
        )

    def hold(self, pid: int) -> None:
        self._launcher = win32.OpenProcess(win32.PROCESS_TERMINATE, False, pid)

    def kill(self) -> None:
        win32.TerminateJobObject(self._job, 1)
        win32.CloseHandle(self._job)
        if self._launcher:
            win32.TerminateProcess(self._launcher, 1)
            win32.CloseHandle(self._launcher)


class Windows(System):
    # A hidden console of its own, since Ctrl-Break and a close reach every process that shares ours.
    child_options = MappingProxyType({"creationflags": subprocess.CREATE_NO_WINDOW})
    adopts_pipes = False
    shutdown_statuses = (_ENDED_BY_SHUTDOWN, _ENDED_BY_CONSOLE)
    # From Python 3.11 a sleep uses a high-resolution timer. Before that it waits for a tick, of 1 ms at best.
    spin_s = 0.001 if sys.version_info >= (3, 11) else 0.002
    cpu_step_s = 1 / 64
    # Windows PowerShell decodes a program's output in the console's code page, and stores that as UTF-16.
    shell_keeps_bytes = False

    def new_tie(self, *, lasting_thread: bool) -> Tie:
        return _Job()

    def join(self, token: str) -> None:
        """It raises if the core has already gone, since the job has then gone too."""
        job = win32.checked(win32.OpenJobObject(win32.JOB_OBJECT_ASSIGN_PROCESS, False, token))
        win32.checked(win32.AssignProcessToJobObject(job, win32.THIS_PROCESS))
        win32.CloseHandle(job)

    def ending(self, status: int) -> str:
        if status < _LEAST_FAULT_STATUS:
            return f"exited with status {status}"
        return f"died of {_FAULTS.get(status, 'a fault')} ({status:#x})"

    @contextlib.contextmanager
    def stop_requests(self, on_stop: Callable[[str], None]) -> Iterator[None]:
        closing = False

        def on_event(event: int) -> bool:
            nonlocal closing
            if event < win32.CTRL_CLOSE_EVENT:  # Ctrl-C and Ctrl-Break go on to become signals.
                return False
            closing = True
            on_stop("SIGHUP")
            time.sleep(_CLOSING_S)  # Windows ends the process on our return. It ends by itself before that.
            return True

        handler = win32.ConsoleHandler(on_event)
        with handling((signal.SIGINT, signal.SIGTERM, signal.SIGBREAK), on_stop):
            win32.SetConsoleCtrlHandler(handler, True)
            try:
                yield
            finally:
                if not closing:  # Removing a handler waits for it to return.
                    win32.SetConsoleCtrlHandler(handler, False)

    def keep_time(self) -> None:
        """Windows 11 would take a process with no window for background work, and slow it and its timers."""
        ctypes.WinDLL("winmm").timeBeginPeriod(1)
        speed, timers = win32.THROTTLE_EXECUTION_SPEED, win32.THROTTLE_TIMER_RESOLUTION
        for policy in (speed, speed | timers):
            # Each call replaces the one before, and Windows 10 refuses the second.
            state = win32.PowerThrottling(version=1, controlled=policy, switched_on=0)
            win32.SetProcessInformation(
                win32.THIS_PROCESS, win32.PROCESS_POWER_THROTTLING, ctypes.byref(state), ctypes.sizeof(state)
            )

    def clock_s(self) -> float:
        return time.perf_counter()

    @contextlib.contextmanager
    def staying_awake(self) -> Iterator[None]:
        win32.SetThreadExecutionState(win32.ES_CONTINUOUS | win32.ES_SYSTEM_REQUIRED)
        try:
            yield
        finally:
            win32.SetThreadExecutionState(win32.ES_CONTINUOUS)

    def open_pipe(self, path: Path) -> BinaryIO:
        return path.open("rb")

    def flush(self, descriptor: int) -> None:
        os.fsync(descriptor)

    def replace(self, source: Path, target: Path, *, patience_s: float = 10.0) -> None:
        """A virus scanner opens each new file for a moment, and a reader may keep one for ever."""
        deadline = time.perf_counter() + patience_s
        while True:
            try:
                source.replace(target)
                return
            except PermissionError as error:
                if time.perf_counter() >= deadline:
                    reason = f"{error.strerror}; another program may have it open"
                    raise HeldError(error.errno, reason, str(target)) from None
            time.sleep(_RETRY_S)

    def resident_bytes(self) -> int:
        counters = win32.MemoryCounters()
        win32.GetProcessMemoryInfo(win32.THIS_PROCESS, ctypes.byref(counters), ctypes.sizeof(counters))
        return int(counters.working_set)

    def heap_bytes(self) -> int | None:
        """Add up the blocks of the process's heap, from which the C runtime allocates.

        Locking, walking and unlocking are all lazy, so that they happen inside one call of `sum`, with no
        bytecode between. In a loop another thread could take the GIL, allocate, and deadlock with us.
        """
        heap, entry = win32.GetProcessHeap(), win32.HeapEntry()
        allowed = iter(range(_MOST_BLOCKS))
        walk = iter(partial(win32.HeapWalk, heap, ctypes.addressof(entry)), 0)  # Each step fills `entry`.
        steps = zip(allowed, walk, map(attrgetter("size"), repeat(entry)), strict=False)
        busy = map(and_, map(attrgetter("flags"), repeat(entry)), repeat(win32.PROCESS_HEAP_ENTRY_BUSY))
        sizes = compress(map(itemgetter(2), steps), busy)
        lock, unlock = map(win32.HeapLock, [heap]), map(win32.HeapUnlock, [heap])  # Each gives None.
        total: int = sum(filter(None, chain(lock, sizes, unlock)))
        return None if next(allowed, None) is None else total

    def private_bytes(self, process: Process) -> int | None:
        return process.memory_info().vms  # Here that is the commit charge.

    def peak_rss_bytes(self, process: Process) -> int:
        return process.memory_info().peak_wset

    def descriptors(self, process: Process) -> int:
        return process.num_handles()

    def processor(self) -> str:
        with contextlib.suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, _PROCESSOR_KEY) as key:
            return str(winreg.QueryValueEx(key, "ProcessorNameString")[0]).strip()
        return ""
