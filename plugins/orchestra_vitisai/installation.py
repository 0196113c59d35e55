"""What this machine has of AMD's software and hardware, and why the provider is absent."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import platform
import sys
from dataclasses import replace
from pathlib import Path

from orchestra.plugin import ABSENT, Device, Finding, Host, ProviderSetup, Settings, library_stamp
from orchestra_generic import windows_ml
from orchestra_vitisai.options import RUNTIME_NAME

PHOENIX = "Phoenix or Hawk Point"
STRIX = "Strix or Krackan"
NONE = "none"

_AMD = "1022"
_NPUS = {"1502": PHOENIX, "17f0": STRIX}
_BACKENDS = {"Linux": "libonnxruntime_vitisai_ep.so", "Windows": "onnxruntime_vitisai_ep.dll"}
_STAND_IN = "Or name a stand-in with if_missing."


def find(library: str | None) -> ProviderSetup:
    """Look for the provider. A fact that cannot be found out is left out, and never makes it absent."""
    if library:
        path = Path(library)
        if not os.path.isfile(path):  # noqa: PTH113 - never raises
            return ProviderSetup(absent=f"there is no library at {path}", hint="Correct or remove `library`.")
        facts = {"library": library_stamp(path), **_hardware()}
        return ProviderSetup(libraries={RUNTIME_NAME: library}, facts=facts)
    if platform.system() not in _BACKENDS:
        return ProviderSetup(
            absent=f"AMD's Ryzen AI software is not published for {platform.system()}",
            hint='It needs Windows or Linux. Here, use provider = "cpu".',
        )
    backend = _backend()
    if backend == NONE and (setup := windows_ml.find(RUNTIME_NAME)):
        return replace(setup, facts={**setup.facts, **_hardware()})
    return ProviderSetup(facts={"backend": backend, **_conda(), **_hardware()})


def listed_device(host: Host) -> Device | None:
    """Find a plugin build's device, the NPU for choice."""
    devices = [device for device in host.devices if device.registration == RUNTIME_NAME]
    return min(devices, key=lambda device: device.type != "NPU", default=None)


def check_presence(settings: Settings, host: Host) -> list[Finding]:
    if host.assumed or listed_device(host):
        return []
    if settings.library:
        message = f"{settings.library} lists no device here"
        return _check_hardware(host) or [_absent("library", message, "Check that it is a build of VitisAI.")]
    if RUNTIME_NAME not in host.providers:
        message = f"{host.runtime_package} {host.runtime_version} has no {RUNTIME_NAME}"
        hint = (
            "It comes with AMD's Ryzen AI software, 1.6 or later, whose installer makes an environment.\n"
            'Name that environment with python = "...".'
        )
        if host.facts.get("npu") == NONE:
            hint += " It also needs a Ryzen AI NPU, and this machine has none."
        return [_absent("provider", message, hint)]
    if host.facts.get("backend") == NONE:
        message = f"{_BACKENDS[host.system]} is neither beside the runtime nor on the library path"
        hint = "Activate Ryzen AI's environment before starting Orchestra, or install it again."
        return [_absent("provider", message, hint)]
    return _check_hardware(host)


def check_activated(host: Host) -> list[Finding]:
    if "conda" not in host.facts:
        return []
    message = "the conda environment is not activated, so AMD's BF16 compiler may not be found"
    hint = "Activate it, and then start Orchestra by its full path."
    return [Finding(code="not_activated", severity="warning", key="python", message=message, hint=hint)]


def _conda() -> dict[str, str]:
    prefix = Path(sys.prefix)
    activated = Path(os.environ.get("CONDA_PREFIX", os.devnull)).resolve() == prefix.resolve()
    return {"conda": "not activated"} if (prefix / "conda-meta").is_dir() and not activated else {}


def _check_hardware(host: Host) -> list[Finding]:
    if host.facts.get("npu") == NONE:
        hint = f"It needs a Ryzen AI processor, with the NPU enabled in the firmware. {_STAND_IN}"
        return [_absent("device", "this machine has no AMD NPU", hint)]
    if host.facts.get("driver") == NONE:
        hint = f"Install AMD's amdxdna and XRT packages, and source XRT's setup script. {_STAND_IN}"
        return [_absent("device", "the NPU has no driver", hint)]
    return []


def _absent(key: str, message: str, hint: str) -> Finding:
    return Finding(code=ABSENT, key=key, message=message, hint=hint)


def _backend() -> str:
    spec = importlib.util.find_spec("onnxruntime")
    folders = [Path(spec.origin).parent / "capi"] if spec and spec.origin else []
    search_path = os.environ.get("PATH" if platform.system() == "Windows" else "LD_LIBRARY_PATH", "")
    folders += [Path(folder) for folder in search_path.split(os.pathsep) if folder]
    for folder in folders:
        with contextlib.suppress(OSError):
            return library_stamp(folder / _BACKENDS[platform.system()])
    return NONE


def _hardware() -> dict[str, str]:
    try:
        return _windows_hardware() if platform.system() == "Windows" else linux_hardware(Path("/sys"))
    except OSError:
        return {}


def linux_hardware(sysfs: Path) -> dict[str, str]:
    for device in sorted((sysfs / "bus/pci/devices").iterdir()):
        vendor, product = (_read(device / name).removeprefix("0x") for name in ("vendor", "device"))
        driver = (device / "driver").resolve().name if (device / "driver").exists() else NONE
        if vendor == _AMD and (product in _NPUS or driver == "amdxdna"):
            version = _read(sysfs / "module" / driver / "version")
            return {"npu": _NPUS.get(product, f"{vendor}:{product}"), "driver": f"{driver} {version}".strip()}
    return {"npu": NONE}


def _windows_hardware() -> dict[str, str]:
    names: list[str] = []
    if sys.platform == "win32":
        import winreg

        with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, r"SYSTEM\CurrentControlSet\Enum\PCI") as key:
            names = [winreg.EnumKey(key, index).lower() for index in range(winreg.QueryInfoKey(key)[0])]
    # No match proves nothing here: it may be an NPU newer than this table.
    found = [npu for code, npu in _NPUS.items() if any(f"ven_{_AMD}&dev_{code}" in name for name in names)]
    return {"npu": found[0]} if found else {}


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8").strip()
    except OSError:
        return ""
