"""How much memory there is, and how many cores."""

from __future__ import annotations

import contextlib
import functools
import math
from pathlib import Path

import psutil

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_CGROUP_QUOTAS = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))


@functools.cache
def memory_limit_bytes() -> int:
    """The machine's memory, or the container's if that is less."""
    limits = [psutil.virtual_memory().total]
    for path in _CGROUP_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(path).read_bytes()))
    return int(min(limits))


def allowed_cores() -> int:
    """Count the logical cores that this process may run on."""
    affinity = getattr(psutil.Process(), "cpu_affinity", None)  # macOS has none.
    return len(affinity()) if affinity else psutil.cpu_count() or 1


def default_threads() -> int:
    """Count the threads that a session has unless it is told otherwise."""
    return min(psutil.cpu_count(logical=False) or 1, allowed_cores())


def usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """Count the cores that this process can keep busy, which a container's quota may make fewer."""
    counts = [allowed_cores()]
    for names in _CGROUP_QUOTAS:
        with contextlib.suppress(OSError, ValueError):
            quota, period = map(int, b" ".join((cgroup / name).read_bytes() for name in names).split())
            if quota > 0:
                counts.append(math.ceil(quota / period))
    return min(counts)
