"""A GPU's gauges, from NVIDIA's management library through nvidia-ml-py."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from orchestra.plugin import Gauge
from orchestra_cuda import driver


@contextlib.contextmanager
def open_gauges(index: int) -> Iterator[list[Gauge]]:
    """Give none where the package or the driver's library is missing."""
    try:
        import pynvml as nvml
    except ImportError:
        yield []
        return
    with contextlib.ExitStack() as stack:
        gauges = []
        with contextlib.suppress(nvml.NVMLError):
            nvml.nvmlInit()
            stack.callback(nvml.nvmlShutdown)
            gauges = _gauges(nvml, _handle(nvml, index), f"GPU.{index}")
        yield gauges


def _handle(nvml: Any, index: int) -> Any:
    """CUDA numbers GPUs in an order of its own, which CUDA_VISIBLE_DEVICES changes, so go by the bus."""
    if nvml.nvmlDeviceGetCount() == 1:
        return nvml.nvmlDeviceGetHandleByIndex(0)
    return nvml.nvmlDeviceGetHandleByPciBusId(driver.pci_bus_id(index))


def _gauges(nvml: Any, gpu: Any, source: str) -> list[Gauge]:
    def reader(read: Callable[[], float]) -> Callable[[], float | None]:
        def read_if_supported() -> float | None:
            with contextlib.suppress(nvml.NVMLError):
                return read()
            return None

        return read_if_supported

    gauge = partial(Gauge, source=source)
    joules = reader(lambda: nvml.nvmlDeviceGetTotalEnergyConsumption(gpu) / 1e3)
    watts = reader(lambda: nvml.nvmlDeviceGetPowerUsage(gpu) / 1e3)
    # Only Volta and later count energy, and only the newer drivers have the second call for temperature.
    counts_energy = joules() is not None
    older = reader(lambda: nvml.nvmlDeviceGetTemperature(gpu, nvml.NVML_TEMPERATURE_GPU))
    newer = reader(lambda: nvml.nvmlDeviceGetTemperatureV(gpu, nvml.NVML_TEMPERATURE_GPU))
    has_older = hasattr(nvml, "nvmlDeviceGetTemperature") and older() is not None
    # The first version of this call counts the driver's own reserve as used. Older drivers have no other.
    allocated = reader(lambda: nvml.nvmlDeviceGetMemoryInfo(gpu, nvml.nvmlMemory_v2).used)
    with_reserve = reader(lambda: nvml.nvmlDeviceGetMemoryInfo(gpu).used)
    return [
        gauge(name="utilisation", read=reader(lambda: nvml.nvmlDeviceGetUtilizationRates(gpu).gpu / 100)),
        gauge(name="power", read=joules if counts_energy else watts, cumulative=counts_energy),
        gauge(name="temperature", read=older if has_older else newer),
        gauge(name="clock", read=reader(lambda: nvml.nvmlDeviceGetClockInfo(gpu, nvml.NVML_CLOCK_SM) * 1e6)),
        gauge(name="memory", read=with_reserve if allocated() is None else allocated),
    ]
