"""Figures about the machine and its processes."""

from __future__ import annotations

import contextlib
import os
import platform
import time
from collections.abc import Callable, Sequence
from importlib import metadata
from typing import Any

import psutil

from orchestra._base.machine import memory_limit_bytes
from orchestra._link.child import Child
from orchestra._protocol.worker import ReadUsage
from orchestra._result.soak import Usage
from orchestra._system import system

_RESERVE_SHARE = 0.05


def rss_bytes(workers: Sequence[Child]) -> int:
    return _total(workers, lambda process: process.memory_info().rss) or 0


def private_bytes(workers: Sequence[Child]) -> int | None:
    return _total(workers, lambda process: system.private_bytes(process) or 0) or None


def pages_bytes(workers: Sequence[Child]) -> int:
    """Give the private memory where the system counts it, and else the resident size."""
    return private_bytes(workers) or rss_bytes(workers)


def _total(workers: Sequence[Child], read: Callable[[Any], int]) -> int | None:
    with contextlib.suppress(psutil.Error):
        return sum(read(psutil.Process(worker.pid)) for worker in workers if worker.alive)
    return None


async def usage(workers: Sequence[Child]) -> Usage:
    own = [await worker.call(ReadUsage()) for worker in workers]
    heaps = [part.heap_bytes for part in own if part.heap_bytes is not None]
    devices = {device: used for part in own for device, used in part.device_bytes.items()}
    return Usage(
        rss_bytes=rss_bytes(workers),
        heap_bytes=sum(heaps) if heaps else None,
        private_bytes=private_bytes(workers),
        device_bytes=sum(devices.values()) if devices else None,
        threads=_total(workers, lambda process: process.num_threads()),
        descriptors=_total(workers, system.descriptors) or None,
    )


def about_to_exhaust_memory(held_bytes: int) -> bool:
    """Whether memory is nearly gone, and the workers hold enough of it for stopping them to help."""
    limit = memory_limit_bytes()
    left = min(psutil.virtual_memory().available, limit - held_bytes)
    return bool(left < _RESERVE_SHARE * limit < held_bytes)


class HostLoad:
    """How much of the machine other work has taken, a hypervisor's included, since this was made."""

    def __init__(self, pids: Sequence[int]) -> None:
        self._pids = [os.getpid(), *pids]
        self._began_s, self._others_s = time.perf_counter(), self._busy_s()

    def others(self) -> tuple[int, float]:
        """The machine's cores, and how many of them others used."""
        return psutil.cpu_count() or 1, (self._busy_s() - self._others_s) / (
            time.perf_counter() - self._began_s
        )

    def _busy_s(self) -> float:
        times = psutil.cpu_times()
        busy_s = sum(getattr(times, name, 0.0) for name in ("user", "nice", "system", "steal"))
        for pid in self._pids:
            with contextlib.suppress(psutil.Error):
                busy_s -= sum(psutil.Process(pid).cpu_times()[:2])
        return float(busy_s)


def peak_rss_bytes(pid: int) -> int:
    """The high-water mark where the system keeps one; elsewhere the present size, to be sampled."""
    with contextlib.suppress(OSError, psutil.Error):
        return system.peak_rss_bytes(psutil.Process(pid))
    return 0


def host_facts() -> dict[str, Any]:
    return {
        "system": platform.system(),
        "release": platform.release(),
        "machine": platform.machine(),
        "cpu": system.processor() or platform.processor(),
        "cores": os.cpu_count(),
        "memory_bytes": psutil.virtual_memory().total,
        "python": platform.python_version(),
        "orchestra": metadata.version("orchestra-ort"),
    }
