"""Figures about the machine and its processes."""

from __future__ import annotations

import contextlib
import os
import platform
import re
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil


def peak_rss_bytes(pid: int) -> int:
    """The high-water mark where the system keeps one; elsewhere the present size, to be sampled."""
    with contextlib.suppress(OSError, psutil.Error):
        if sys.platform == "linux":
            match = re.search(rb"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_bytes())
            if match:
                return int(match[1]) * 1024
        memory = psutil.Process(pid).memory_info()
        return int(getattr(memory, "peak_wset", memory.rss))
    return 0


def host_facts() -> dict[str, Any]:
    return {
        "system": platform.system(),
        "release": platform.release(),
        "machine": platform.machine(),
        "cpu": _processor(),
        "cores": os.cpu_count(),
        "memory_bytes": psutil.virtual_memory().total,
        "python": platform.python_version(),
        "orchestra": metadata.version("orchestra-ort"),
    }


def _processor() -> str:
    with contextlib.suppress(OSError):
        if match := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text(encoding="utf-8")):
            return match[1]
    return platform.processor()
