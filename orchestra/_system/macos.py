"""macOS. mypy checks it, but it has never run there."""

from __future__ import annotations

import ctypes
import fcntl
import os
import sys
import time
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

assert sys.platform == "darwin"

from orchestra._system.posix import Posix, running_under

if TYPE_CHECKING:
    from psutil import Process

_RUSAGE_INFO_V0 = 0
_LONGEST_NAME_BYTES = 256

_libc = ctypes.CDLL(None)


class _MallocStatistics(ctypes.Structure):
    _fields_ = (
        ("blocks_in_use", ctypes.c_uint),
        ("size_in_use", ctypes.c_size_t),
        ("max_size_in_use", ctypes.c_size_t),
        ("size_allocated", ctypes.c_size_t),
    )


class _ResourceUsage(ctypes.Structure):
    _fields_ = (
        ("uuid", ctypes.c_uint8 * 16),
        ("times_wakeups_and_pageins", ctypes.c_uint64 * 5),
        ("wired_size", ctypes.c_uint64),
        ("resident_size", ctypes.c_uint64),
        ("phys_footprint", ctypes.c_uint64),
        ("start_and_exit_times", ctypes.c_uint64 * 2),
    )


class MacOS(Posix):
    def flush(self, descriptor: int) -> None:
        """Here `fsync` leaves the data in the drive's cache, but it is all that some file systems offer."""
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        except OSError:
            super().flush(descriptor)

    def clock_s(self) -> float:
        return time.clock_gettime(time.CLOCK_MONOTONIC)  # Unlike `time.monotonic`, it counts sleep here.

    def staying_awake(self) -> AbstractContextManager[None]:
        return running_under("/usr/bin/caffeinate", "-i")

    def resident_bytes(self) -> int:
        usage = _ResourceUsage()
        _libc.proc_pid_rusage(os.getpid(), _RUSAGE_INFO_V0, ctypes.byref(usage))
        return int(usage.resident_size)

    def heap_bytes(self) -> int | None:
        statistics = _MallocStatistics()
        _libc.malloc_zone_statistics(None, ctypes.byref(statistics))  # With no zone, it sums them all.
        return int(statistics.size_in_use)

    def private_bytes(self, process: Process) -> int | None:
        """The footprint counts compressed memory, and leaked memory is the first to be compressed."""
        usage = _ResourceUsage()
        failed = _libc.proc_pid_rusage(process.pid, _RUSAGE_INFO_V0, ctypes.byref(usage))
        return None if failed else int(usage.phys_footprint)

    def processor(self) -> str:
        name, size = ctypes.create_string_buffer(_LONGEST_NAME_BYTES), ctypes.c_size_t(_LONGEST_NAME_BYTES)
        _libc.sysctlbyname(b"machdep.cpu.brand_string", name, ctypes.byref(size), None, ctypes.c_size_t(0))
        return name.value.decode(errors="replace")
