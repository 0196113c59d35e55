"""The CPU's gauges: psutil's everywhere, and on Linux those of cpufreq, hwmon and powercap."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from orchestra.plugin import Gauge

_SENSORS = ("coretemp", "k10temp", "zenpower", "cpu_thermal")
_WORKING = ("user", "nice", "system", "irq", "softirq")


def find(sysfs: Path = Path("/sys")) -> list[Gauge]:
    import psutil

    def busy_s() -> float:
        times = psutil.cpu_times()
        return float(sum(getattr(times, state, 0.0) for state in _WORKING)) / (psutil.cpu_count() or 1)

    def used_bytes() -> float:
        memory = psutil.virtual_memory()
        return memory.total - memory.available

    gauge = partial(Gauge, source="CPU")
    sensors = [folder for folder in sysfs.glob("class/hwmon/*") if _text(folder / "name") in _SENSORS]
    # A package's zone covers those of its cores, and the platform's zone covers more than the CPU.
    zones = [z for z in sysfs.glob("class/powercap/intel-rapl:*") if _text(z / "name").startswith("package")]
    return [
        gauge(name="utilisation", read=busy_s, cumulative=True),
        gauge(name="power", read=_Energy(zones).joules, cumulative=True),
        gauge(name="temperature", read=_highest((f for s in sensors for f in s.glob("temp*_input")), 1e-3)),
        # Idle cores rest at a low clock, so the highest is that of the cores at work.
        gauge(name="clock", read=_highest(sysfs.glob("devices/system/cpu/cpufreq/*/scaling_cur_freq"), 1e3)),
        gauge(name="memory", read=used_bytes),
    ]


def number(file: Path) -> int | None:
    """Read one of the kernel's figures. It may be absent, for root only, or of a device that is asleep."""
    with contextlib.suppress(ValueError):
        return int(_text(file))
    return None


def _text(file: Path) -> str:
    with contextlib.suppress(OSError):
        return file.read_text(encoding="utf-8").strip()
    return ""


def _highest(files: Iterable[Path], scale: float) -> Callable[[], float | None]:
    listed = list(files)
    return lambda: max((value * scale for value in map(number, listed) if value), default=None)


class _Energy:
    """The sum of counters in microjoules, each of which wraps round within minutes."""

    def __init__(self, zones: list[Path]) -> None:
        self._zones = zones
        self._last: dict[Path, int] = {}
        self._total = 0

    def joules(self) -> float | None:
        counts = {zone: count for zone in self._zones if (count := number(zone / "energy_uj"))}
        if not counts or len(counts) < len(self._zones):
            return None
        for zone, count in counts.items():
            used = count - self._last.get(zone, count)
            self._total += used if used >= 0 else used + (number(zone / "max_energy_range_uj") or -used)
        self._last = counts
        return self._total / 1e6
