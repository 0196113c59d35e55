"""Finding the provider's library, without importing its package, which imports ONNX Runtime."""

from __future__ import annotations

import contextlib
import ctypes
import importlib.metadata
import importlib.util
import platform
import sys
from dataclasses import replace
from pathlib import Path

from orchestra.plugin import ProviderSetup
from orchestra_cuda import installation as cuda
from orchestra_generic import windows_ml
from orchestra_tensorrt_rtx.options import RUNTIME_NAME

NEEDS = "It needs Linux or Windows, NVIDIA's driver and an RTX GPU of the 30 series or later."

_MODULE = "onnxruntime_ep_nv_tensorrt_rtx"
_PACKAGE = "onnxruntime-ep-nv-tensorrt-rtx"
_STEM = "onnxruntime_providers_nv_tensorrt_rtx"


def find(library: str | None) -> ProviderSetup:
    if library:
        return cuda.find_plugin(RUNTIME_NAME, library)
    spec = importlib.util.find_spec(_MODULE)
    if spec and spec.origin:
        return _from_package(Path(spec.origin).parent)
    if setup := windows_ml.find(RUNTIME_NAME):
        return replace(setup, facts=cuda.setup([], setup.facts).facts)
    if platform.system() not in ("Linux", "Windows"):
        return ProviderSetup(absent=f"{_PACKAGE} is not published for {platform.system()}", hint=NEEDS)
    return ProviderSetup(
        absent=f"the package {_PACKAGE} is not installed for {sys.executable}",
        hint=f'Install it, or Orchestra\'s extra "tensorrt-rtx", there: pip install {_PACKAGE}\n{NEEDS}',
    )


def _from_package(folder: Path) -> ProviderSetup:
    # The wheel's CUDA runtime has no link under the name that the provider asks for.
    for bundled in folder.glob("libcudart.so.*.*"):
        if cuda.load(".".join(bundled.name.split(".")[:3])) is None:
            with contextlib.suppress(OSError):  # Registering then says what is missing.
                ctypes.CDLL(str(bundled))
    builds = (f"{_PACKAGE}-cu13", f"{_PACKAGE}-cu12")
    versions = {name: each.version for name in builds for each in importlib.metadata.distributions(name=name)}
    library = folder / (f"{_STEM}.dll" if cuda.WINDOWS else f"lib{_STEM}.so")
    return replace(
        cuda.setup([], versions),
        libraries={RUNTIME_NAME: str(library)},
        imports=(_MODULE,),  # It links and loads TensorRT's own libraries, which nothing else would find.
        hint=NEEDS,
    )
