"""What NVIDIA's driver says of itself. This goes through ctypes, since cuda-bindings is optional."""

from __future__ import annotations

import ctypes
import functools
import platform
from dataclasses import dataclass

_NO_DEVICE = 100
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76
_NAME_BYTES = 256


@dataclass(frozen=True, kw_only=True)
class Driver:
    cuda_version: tuple[int, int] | None = None
    """The driver supports no CUDA newer than this."""
    gpus: tuple[str, ...] = ()
    problem: str = ""
    hint: str = ""

    @property
    def facts(self) -> dict[str, str]:
        version = {"driver": "CUDA {}.{}".format(*self.cuda_version)} if self.cuda_version else {}
        return version | {f"GPU.{index}": name for index, name in enumerate(self.gpus)}


@functools.cache
def probe() -> Driver:
    name = _library_name()
    try:
        library = ctypes.CDLL(name)
    except OSError:
        return Driver(
            problem=f"the NVIDIA driver is not installed ({name} does not load)",
            hint="Install NVIDIA's driver, so that nvidia-smi lists a GPU. A container needs --gpus all.",
        )
    version, count = ctypes.c_int(), ctypes.c_int()
    library.cuDriverGetVersion(ctypes.byref(version))
    supported = (version.value // 1000, version.value % 1000 // 10)
    status = library.cuInit(0) or library.cuDeviceGetCount(ctypes.byref(count))
    if status not in (0, _NO_DEVICE):
        return Driver(
            problem=f"the NVIDIA driver does not start (CUDA error {status})",
            hint="Run nvidia-smi for the reason. A driver that was just updated needs a reboot.",
        )
    if not count.value:
        return Driver(
            cuda_version=supported,
            problem="the NVIDIA driver finds no GPU",
            hint="Check that nvidia-smi lists one, and that CUDA_VISIBLE_DEVICES does not hide it.",
        )
    return Driver(cuda_version=supported, gpus=tuple(_describe(library, n) for n in range(count.value)))


def pci_bus_id(ordinal: int) -> str:
    """Say where the GPU that CUDA gives this number sits. It is empty if the driver does not know."""
    device, text = ctypes.c_int(), ctypes.create_string_buffer(_NAME_BYTES)
    library = ctypes.CDLL(_library_name())
    if not (library.cuInit(0) or library.cuDeviceGet(ctypes.byref(device), ordinal)):
        library.cuDeviceGetPCIBusId(text, _NAME_BYTES, device)
    return text.value.decode()


def _library_name() -> str:
    return "nvcuda.dll" if platform.system() == "Windows" else "libcuda.so.1"


def _describe(library: ctypes.CDLL, ordinal: int) -> str:
    device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    name = ctypes.create_string_buffer(_NAME_BYTES)
    library.cuDeviceGet(ctypes.byref(device), ordinal)
    library.cuDeviceGetName(name, _NAME_BYTES, device)
    library.cuDeviceGetAttribute(ctypes.byref(major), _CAPABILITY_MAJOR, device)
    library.cuDeviceGetAttribute(ctypes.byref(minor), _CAPABILITY_MINOR, device)
    return f"{name.value.decode(errors='replace')} (sm{major.value}{minor.value})"
