"""The gauges of the device that OpenVINO was asked for. The NPU's come from its Linux driver."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path

from orchestra.plugin import Gauge
from orchestra_cpu import gauges as cpu


def find(kinds: tuple[str, ...], sysfs: Path = Path("/sys")) -> list[Gauge]:
    """With several kinds of device, OpenVINO does not say which it chose, so there are none."""
    if kinds == ("CPU",):
        return cpu.find(sysfs)
    npus = [file.parent for file in sysfs.glob("class/accel/*/device/npu_busy_time_us")]
    if kinds != ("NPU",) or len(npus) != 1:
        return []

    def scaled(name: str, scale: float) -> Callable[[], float | None]:
        return lambda: None if (value := cpu.number(npus[0] / name)) is None else value * scale

    gauge, hertz = partial(Gauge, source="NPU"), scaled("npu_current_frequency_mhz", 1e6)
    return [
        gauge(name="utilisation", read=scaled("npu_busy_time_us", 1e-6), cumulative=True),
        gauge(name="clock", read=lambda: hertz() or None),  # It reads zero while the NPU sleeps.
        gauge(name="memory", read=scaled("npu_memory_utilization", 1)),
    ]
