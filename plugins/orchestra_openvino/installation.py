"""Finding out which flavour this interpreter has, without importing ONNX Runtime."""

from __future__ import annotations

import functools
import importlib
import importlib.metadata
import importlib.util
import os
import platform
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from orchestra.plugin import Host, ProviderSetup
from orchestra_generic import windows_ml
from orchestra_openvino import code_page
from orchestra_openvino.options import RUNTIME_NAME

GET_BUILT_IN = 'install onnxruntime-openvino in an environment of its own and name it with python = "..."'
GET_PLUGIN = "use ONNX Runtime's stock build with onnxruntime-ep-openvino"
NPU_COMPILER = "NPU compiler"

_PLUGIN_MODULE = "onnxruntime_ep_openvino"
_PLATFORMS = (("Linux", "x86_64"), ("Windows", "AMD64"))
_BUILT_IN_LIBRARIES = ("libonnxruntime_providers_openvino.so", "onnxruntime_providers_openvino.dll")
# Listing devices wakes the GPU and NPU drivers, which can take seconds.
_PROBE_TIMEOUT_S = 60
_PROBE = """
import os, sys
sys.path[:] = sys.argv[1:]
from onnxruntime.capi import _pybind_state
if os.environ["ORT_DISABLE_TELEMETRY"] == "1":
    _pybind_state.disable_telemetry_events()
print("\\ndevices=" + ",".join(_pybind_state.get_available_openvino_device_ids()))
"""


def is_built_in(host: Host) -> bool:
    return host.facts.get("flavour") == "built-in"


@functools.cache
def find(*, virtual: bool = False) -> ProviderSetup:
    runtime = _package_folder("onnxruntime")
    if runtime and any((runtime / "capi" / name).exists() for name in _BUILT_IN_LIBRARIES):
        return _built_in()
    if importlib.util.find_spec(_PLUGIN_MODULE):
        return _plugin(virtual)
    if setup := windows_ml.find(RUNTIME_NAME):
        return replace(setup, facts={"flavour": "plugin", **setup.facts})
    if (platform.system(), platform.machine()) not in _PLATFORMS:
        return ProviderSetup(
            absent=f"OpenVINO's provider is not published for {platform.system()} on {platform.machine()}",
            hint='It needs Linux or Windows on x86-64. Here, use provider = "cpu".',
        )
    return ProviderSetup(
        absent=f"the package onnxruntime-ep-openvino is not installed for {sys.executable}",
        hint="Install it there: pip install onnxruntime-ep-openvino",
    )


def _plugin(virtual: bool) -> ProviderSetup:
    facts = {"flavour": "plugin", **_versions("onnxruntime-ep-openvino")}
    try:
        library = importlib.import_module(_PLUGIN_MODULE).get_library_path()
    except (ImportError, AttributeError, OSError) as error:
        return ProviderSetup(
            facts=facts,
            absent=f"the package onnxruntime-ep-openvino is damaged: {error}",
            hint="Install it again: pip install --force-reinstall onnxruntime-ep-openvino",
        )
    if not virtual:
        return ProviderSetup(libraries={RUNTIME_NAME: library}, facts=facts)
    compilers = Path(library).parent.glob("*npu_compiler*")
    facts[NPU_COMPILER] = min((path.name for path in compilers), default="none")
    # Under a name that ends so, the library also lists NPUs that are not here.
    return ProviderSetup(libraries={f"{RUNTIME_NAME}.virtual": library}, facts=facts)


def _built_in() -> ProviderSetup:
    facts = {"flavour": "built-in", **_versions("onnxruntime-openvino", "openvino"), **code_page.facts()}
    environment = {}
    # The Windows wheel holds no OpenVINO libraries, and looks for those of the `openvino` package on PATH.
    if platform.system() == "Windows" and (openvino := _package_folder("openvino")):
        environment["PATH"] = os.pathsep.join([str(openvino / "libs"), os.environ.get("PATH", "")])
    try:
        facts["devices"] = _list_devices(environment)
    except (OSError, subprocess.TimeoutExpired) as error:
        reason = "it did not answer" if isinstance(error, subprocess.TimeoutExpired) else error
        return ProviderSetup(
            facts=facts,
            absent=f"onnxruntime-openvino could not list its devices: {reason}",
            hint="Install it again. On Windows, also install the openvino release that it was built for.",
        )
    return ProviderSetup(environment=environment, facts=facts)


def _list_devices(environment: dict[str, str]) -> str:
    """Ask in a child process, since this one may not import the runtime yet."""
    done = subprocess.run(
        [sys.executable, "-B", "-c", _PROBE, *sys.path],
        env={"ORT_DISABLE_TELEMETRY": "1", **os.environ, **environment},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=_PROBE_TIMEOUT_S,
    )
    for line in done.stdout.splitlines():
        if line.startswith("devices="):
            return line.removeprefix("devices=")
    raise OSError(done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}")


def _package_folder(name: str) -> Path | None:
    spec = importlib.util.find_spec(name)
    return Path(spec.origin).parent if spec and spec.origin else None


def _versions(*names: str) -> dict[str, str]:
    return {name: found.version for name in names for found in importlib.metadata.distributions(name=name)}
