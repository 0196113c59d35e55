"""The CPU's gauges: psutil's everywhere, and on Linux those of cpufreq, hwmon and powercap."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from orchestra.plugin import Gauge

_SENSORS = ("coretemp", "k10temp", "zenpower", "cpu_thermal")
_WORKING = ("user", "nice", "system", "irq", "softirq")
_RESTING = ("idle", "iowait", "steal")


def find(sysfs: Path = Path("/sys")) -> list[Gauge]:
    import psutil

    def used_bytes() -> float:
        memory = psutil.virtual_memory()
        return memory.total - memory.available

    gauge = partial(Gauge, source="CPU")
    sensors = [folder for folder in sysfs.glob("class/hwmon/*") if _text(folder / "name") in _SENSORS]
    # A package's zone covers those of its cores, and the platform's zone covers more than the CPU.
    zones = [z for z in sysfs.glob("class/powercap/intel-rapl:*") if _text(z / "name").startswith("package")]
    return [
        gauge(name="utilisation", read=_Utilisation().busy_s, cumulative=True),
        gauge(name="power", read=_Energy(zones).joules, cumulative=True),
        gauge(name="temperature", read=partial(_hottest, [f for s in sensors for f in _thermometers(s)])),
        gauge(name="clock", read=_Clock(sysfs.glob("devices/system/cpu/cpufreq/policy*")).hertz),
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


def _thermometers(sensor: Path) -> list[Path]:
    """Tctl steers the fan, and may be 27 °C above the die. Where it is, the driver gives Tdie too."""
    labels = {
        file: _text(file.with_name(file.name.replace("input", "label")))
        for file in sensor.glob("temp*_input")
    }
    return [file for file, label in labels.items() if label != "Tctl" or "Tdie" not in labels.values()]


def _hottest(files: list[Path]) -> float | None:
    return max((value / 1e3 for value in map(number, files) if value), default=None)


def _seconds(times: Any, states: tuple[str, ...]) -> float:
    return float(sum(getattr(times, state, 0.0) for state in states))


class _Utilisation:
    """The busy share of the cores that the system's times cover. On Windows that is one group of up to 64."""

    def __init__(self) -> None:
        self._last: tuple[float, float, float] | None = None
        self._total_s = 0.0

    def busy_s(self) -> float:
        import psutil

        times, now = psutil.cpu_times(), time.perf_counter()
        busy_s, all_s = _seconds(times, _WORKING), _seconds(times, _WORKING + _RESTING)
        busy_before_s, all_before_s, before = self._last or (busy_s, all_s, now)
        if all_s > all_before_s:
            self._total_s += (now - before) * (busy_s - busy_before_s) / (all_s - all_before_s)
        self._last = busy_s, all_s, now
        return self._total_s


class _Clock:
    """The clock of the core that has worked most since the last reading. An idle one's is only nominal."""

    def __init__(self, policies: Iterable[Path]) -> None:
        cores = {int(core): policy for policy in policies for core in _text(policy / "affected_cpus").split()}
        self._policies = [cores[core] for core in sorted(cores)]  # Like psutil, it lists the cores online.
        self._busy_s = [0.0] * len(cores)

    def hertz(self) -> float | None:
        import psutil

        if not self._policies:
            return None
        busy_s = [_seconds(times, _WORKING) for times in psutil.cpu_times(percpu=True)]
        worked_s = [now - before for now, before in zip(busy_s, self._busy_s, strict=False)]
        self._busy_s = busy_s
        _, busiest = max(zip(worked_s, self._policies, strict=False))
        kilohertz = number(busiest / "scaling_cur_freq")
        return kilohertz * 1e3 if kilohertz else None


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
