"""Linux."""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import re
import signal
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

assert sys.platform != "win32"

from orchestra._system.interface import THREAD_TIE, Tie
from orchestra._system.posix import Group, Posix, running_under

if TYPE_CHECKING:
    from psutil import Process

_PR_SET_PDEATHSIG = 1
_CLOCK_BOOTTIME = 7
_MALLINFO_FIELDS = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"

_libc = ctypes.CDLL(None)


class _MallocInfo(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in _MALLINFO_FIELDS.split()]


class Linux(Posix):
    def new_tie(self, *, lasting_thread: bool) -> Tie:
        """The kernel can do the watching, but it watches the thread that started the child."""
        return Group(THREAD_TIE) if lasting_thread else super().new_tie(lasting_thread=False)

    def join(self, token: str) -> None:
        if token == THREAD_TIE:
            _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)

    def clock_s(self) -> float:
        return time.clock_gettime(_CLOCK_BOOTTIME)

    def staying_awake(self) -> contextlib.AbstractContextManager[None]:
        if not Path("/run/systemd/system").is_dir():  # Containers may have its programs, but do not run it.
            return contextlib.nullcontext()
        return running_under(
            "systemd-inhibit", "--what=idle:sleep", "--who=Orchestra", "--why=A soak is running"
        )

    def resident_bytes(self) -> int:
        with contextlib.suppress(OSError):
            return int(Path("/proc/self/statm").read_bytes().split()[1]) * mmap.PAGESIZE
        return 0

    def heap_bytes(self) -> int | None:
        if not hasattr(_libc, "mallinfo2"):  # It came with glibc 2.33.
            return None
        _libc.mallinfo2.restype = _MallocInfo
        info = _libc.mallinfo2()
        return int(info.uordblks + info.hblkhd)

    def private_bytes(self, process: Process) -> int | None:
        return None

    def peak_rss_bytes(self, process: Process) -> int:
        match = re.search(rb"VmHWM:\s*(\d+) kB", Path(f"/proc/{process.pid}/status").read_bytes())
        return int(match[1]) * 1024 if match else super().peak_rss_bytes(process)

    def processor(self) -> str:
        with contextlib.suppress(OSError):
            if match := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text(encoding="utf-8")):
                return match[1]
        return ""
