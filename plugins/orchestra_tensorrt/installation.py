"""Finding the TensorRT release that this ONNX Runtime links to."""

from __future__ import annotations

import ctypes
import os
import re
import sys

from orchestra.plugin import ProviderSetup
from orchestra_cuda import installation as cuda
from orchestra_tensorrt.options import RUNTIME_NAME

_LINKED = re.compile(rb"libnvinfer\.so\.([0-9]+)|nvinfer_([0-9]+)\.dll")
_DISABLED = "ORT_TENSORRT_UNAVAILABLE"


def find(library: str | None) -> ProviderSetup:
    if library:
        return cuda.find_plugin(RUNTIME_NAME, library)
    provider = cuda.provider_library("tensorrt")
    if provider is None:
        return cuda.without_package("TensorRT")
    problems, facts = cuda.cuda_problems(cudnn=True), {}
    if os.environ.get(_DISABLED):
        problems.append((f"{_DISABLED} is set, which turns the provider off", f"Unset {_DISABLED}."))
    if match := _LINKED.search(provider.read_bytes()):
        major = int(match[1] or match[2])
        names = [
            f"{stem}_{major}.dll" if cuda.WINDOWS else f"lib{stem}.so.{major}"
            for stem in ("nvinfer", "nvonnxparser")
        ]
        if missing := cuda.unloadable(names):
            package = f"tensorrt-cu{cuda.cuda_major()}" if cuda.cuda_major() else "tensorrt"
            problems.append(
                (
                    f"TensorRT {major}'s libraries do not load: {', '.join(missing)}",
                    f"Install that release, and no later one, for {sys.executable}: "
                    f'pip install "{package}=={major}.*"',
                )
            )
        else:
            facts["tensorrt"] = _version(cuda.load(names[0]), major)
    return cuda.setup(problems, facts)


def _version(library: ctypes.CDLL | None, major: int) -> str:
    number = library.getInferLibVersion() if library and hasattr(library, "getInferLibVersion") else 0
    return f"{major}.{number // 100 % 100}.{number % 100}" if number // 10_000 == major else str(major)
