"""The parts of Windows' own interface that are used, as ctypes declares them."""

from __future__ import annotations

import ctypes
import sys
from ctypes import c_size_t, c_uint64, c_void_p
from typing import Any

assert sys.platform == "win32"

from ctypes.wintypes import BOOL, DWORD, HANDLE, LPCWSTR, UINT, WORD

JOB_OBJECT_ASSIGN_PROCESS = 0x1
JOB_OBJECT_EXTENDED_LIMIT_INFORMATION = 9
JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE = 0x2000
PROCESS_HEAP_ENTRY_BUSY = 0x4
PROCESS_TERMINATE = 0x1
PROCESS_POWER_THROTTLING = 4
THROTTLE_EXECUTION_SPEED, THROTTLE_TIMER_RESOLUTION = 0x1, 0x4
ES_CONTINUOUS, ES_SYSTEM_REQUIRED = 0x80000000, 0x1
CTRL_CLOSE_EVENT = 2
THIS_PROCESS = HANDLE(-1)

ConsoleHandler = ctypes.WINFUNCTYPE(BOOL, DWORD)


class JobLimits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION, of which only the flags are set."""

    _fields_ = (
        ("time_limits", c_uint64 * 2),
        ("flags", DWORD),
        ("working_set_limits", c_size_t * 2),
        ("process_limit", DWORD),
        ("affinity", c_size_t),
        ("classes", DWORD * 2),
        ("io_counters", c_uint64 * 6),
        ("memory_limits", c_size_t * 4),
    )


class PowerThrottling(ctypes.Structure):
    _fields_ = (("version", DWORD), ("controlled", DWORD), ("switched_on", DWORD))


class MemoryCounters(ctypes.Structure):
    _fields_ = (
        ("size_and_faults", DWORD * 2),
        ("peak_working_set", c_size_t),
        ("working_set", c_size_t),
        ("quotas_and_page_file", c_size_t * 6),
    )


class HeapEntry(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("size", DWORD),
        ("overhead_and_region", WORD),
        ("flags", WORD),
        ("details", c_uint64 * 3),
    )


_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
_keeping_gil = ctypes.PyDLL("kernel32")


def _declare(name: str, result: type | None, *arguments: type, library: ctypes.CDLL = _kernel32) -> Any:
    function = library[name]
    function.restype, function.argtypes = result, arguments
    return function


def checked(result: int | None) -> int:
    """Raise the thread's last error if a call gave FALSE or NULL."""
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result


AssignProcessToJobObject = _declare("AssignProcessToJobObject", BOOL, HANDLE, HANDLE)
CloseHandle = _declare("CloseHandle", BOOL, HANDLE)
CreateJobObject = _declare("CreateJobObjectW", HANDLE, c_void_p, LPCWSTR)
GetProcessHeap = _declare("GetProcessHeap", HANDLE)
GetProcessMemoryInfo = _declare("K32GetProcessMemoryInfo", BOOL, HANDLE, c_void_p, DWORD)
HeapLock = _declare("HeapLock", None, HANDLE, library=_keeping_gil)
HeapUnlock = _declare("HeapUnlock", None, HANDLE, library=_keeping_gil)
HeapWalk = _declare("HeapWalk", BOOL, HANDLE, c_void_p, library=_keeping_gil)
OpenJobObject = _declare("OpenJobObjectW", HANDLE, DWORD, BOOL, LPCWSTR)
OpenProcess = _declare("OpenProcess", HANDLE, DWORD, BOOL, DWORD)
SetConsoleCtrlHandler = _declare("SetConsoleCtrlHandler", BOOL, ConsoleHandler, BOOL)
SetInformationJobObject = _declare("SetInformationJobObject", BOOL, HANDLE, DWORD, c_void_p, DWORD)
SetProcessInformation = _declare("SetProcessInformation", BOOL, HANDLE, DWORD, c_void_p, DWORD)
SetThreadExecutionState = _declare("SetThreadExecutionState", DWORD, DWORD)
TerminateJobObject = _declare("TerminateJobObject", BOOL, HANDLE, UINT)
TerminateProcess = _declare("TerminateProcess", BOOL, HANDLE, UINT)
