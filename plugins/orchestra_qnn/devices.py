"""Finding the provider's library, and its devices.

Nothing marks the simulator: it is what the NPU's backend becomes when it is given an x86-64 CPU.
"""

from __future__ import annotations

import importlib
import os
import sys
from pathlib import Path

from orchestra.plugin import ABSENT, Device, Finding, Host, ProviderSetup, Settings, library_stamp
from orchestra_generic import windows_ml
from orchestra_qnn.options import RUNTIME_NAME

SIMULATOR = "SIMULATOR"
KINDS = ("NPU", "GPU", SIMULATOR)

_MODULE = "onnxruntime_qnn"


def find(library: str | None) -> ProviderSetup:
    """Register under the provider's own name, since it writes that into every model that it compiles."""
    if library:
        if not os.path.isfile(library):  # noqa: PTH113 - never raises
            return ProviderSetup(
                absent=f"there is no library at {library}", hint="Correct or remove `library`."
            )
        return ProviderSetup(
            libraries={RUNTIME_NAME: library}, facts={"library": library_stamp(Path(library))}
        )
    try:
        package = importlib.import_module(_MODULE)
    except ImportError:
        return windows_ml.find(RUNTIME_NAME) or ProviderSetup(
            absent=f"the package onnxruntime-qnn is not installed for {sys.executable}",
            hint='Install it there: pip install "orchestra-ort[qnn]", or pip install onnxruntime-qnn',
        )
    return ProviderSetup(
        libraries={RUNTIME_NAME: package.get_library_path()},
        facts={"onnxruntime-qnn": package.__version__},
        hint="It needs ONNX Runtime 1.24.2 or later.",
    )


def check_name(settings: Settings) -> list[Finding]:
    if settings.device in ("", *KINDS):
        return []
    message = f'QNN has no device named "{settings.device}"'
    hint = f"It has: {', '.join(KINDS)}. One of several is chosen with options.device_id."
    return [Finding(code="unknown_device", key="device", message=message, hint=hint)]


def listed(settings: Settings, host: Host) -> Device | None:
    by_type = {device.type: device for device in host.devices if device.provider == RUNTIME_NAME}
    if settings.device == SIMULATOR:
        return by_type.get("CPU") if _has_simulator(host) else None
    if settings.device != "GPU" and settings.cross_compile:  # The NPU's compiler runs on any CPU.
        return by_type.get("NPU") or by_type.get("CPU")
    return by_type.get(settings.device or KINDS[0])


def check_presence(settings: Settings, host: Host) -> list[Finding]:
    if host.assumed or listed(settings, host):
        return []
    if settings.device == SIMULATOR:
        message, hint = "QNN has no simulator here", "It is in the wheel for Linux on x86-64."
    else:
        kind = settings.device or KINDS[0]
        message, hint = f"QNN found no Qualcomm {kind}", "It needs a Snapdragon, with its drivers."
        if kind == "NPU" and _has_simulator(host):
            hint += f'\nWithout one, device = "{SIMULATOR}" checks outputs and placement.'
        if kind == "NPU":
            hint += "\norchestra compile --unchecked compiles for it from here."
    return [Finding(code=ABSENT, key="device", message=message, hint=hint)]


def _has_simulator(host: Host) -> bool:
    return (host.system, host.machine) == ("Linux", "x86_64")
