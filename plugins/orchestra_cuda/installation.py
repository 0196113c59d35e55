"""Finding the package, driver and libraries that a provider needs, without importing ONNX Runtime.

The runtime lists NVIDIA's providers whether or not they can load, and gives the reason only in its log.
"""

from __future__ import annotations

import ctypes
import functools
import importlib.metadata
import importlib.util
import os
import platform
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from orchestra.plugin import ProviderSetup, library_stamp
from orchestra_cuda import driver

Problem = tuple[str, str]
"""A problem says what is missing, and how to get it."""

BINDINGS = "cuda-bindings"
WINDOWS = platform.system() == "Windows"

# Where NVIDIA's wheels put their libraries. The system's loader looks in none of these.
_WHEEL_FOLDERS = ("nvidia/*/lib", "nvidia/*/bin", "nvidia/*/bin/*", "tensorrt_libs", "torch/lib")
_CUDNN_MAJOR = 9
_CURAND_MAJOR = 10


def find_plugin(name: str, library: str) -> ProviderSetup:
    """Set up a plugin build. It brings its own libraries, and reports a missing one on registering."""
    path = Path(library)
    if not os.path.isfile(path):  # noqa: PTH113 - never raises
        return ProviderSetup(absent=f"there is no library at {path}", hint="Correct library, or remove it.")
    facts = {"library": library_stamp(path)}
    return ProviderSetup(
        libraries={name: str(path)},
        facts=facts | driver.probe().facts | _bindings(),
        hint="It must be a plugin provider's library, with the NVIDIA libraries that it links to in reach.",
    )


def find_built_in(*, cudnn: bool) -> ProviderSetup:
    if provider_library("cuda") is None:
        return without_package("CUDA")
    return setup(cuda_problems(cudnn=cudnn), {})


def without_package(title: str) -> ProviderSetup:
    if platform.system() not in ("Linux", "Windows"):
        return ProviderSetup(
            absent=f"{title} is not published for {platform.system()}",
            hint='It needs Linux or Windows and an NVIDIA GPU. Here, use provider = "cpu".',
        )
    package = (
        f"the ONNX Runtime of {sys.executable} has no {title} provider, which is in onnxruntime-gpu",
        'Install "onnxruntime-gpu[cuda,cudnn]" in an environment of its own and name it with python = "...".',
    )
    return setup([package, *_driver_problems()], {})


def setup(problems: Sequence[Problem], facts: Mapping[str, str]) -> ProviderSetup:
    environment = {}
    if WINDOWS and (folders := [str(folder) for folder in _wheel_folders()]):
        # cuDNN and TensorRT load their other parts by name, and Windows finds those on PATH.
        others = [part for part in os.environ.get("PATH", "").split(os.pathsep) if part not in folders]
        environment["PATH"] = os.pathsep.join([*others, *folders])
    return ProviderSetup(
        environment=environment,
        facts={**driver.probe().facts, **facts, **_bindings()},
        absent="; ".join(problem for problem, _ in problems),
        hint="\n".join(hint for _, hint in problems),
    )


def provider_library(name: str) -> Path | None:
    file = f"onnxruntime_providers_{name}.dll" if WINDOWS else f"libonnxruntime_providers_{name}.so"
    return _runtime_file(file)


@functools.cache
def cuda_major() -> int | None:
    """Give the CUDA release that the runtime was built for. A build from source may not say."""
    info = _runtime_file("build_and_package_info.py")
    match = re.search(r"cuda_version\s*=\s*['\"]([0-9]+)", info.read_text(encoding="utf-8") if info else "")
    return int(match[1]) if match else None


def cuda_problems(*, cudnn: bool) -> list[Problem]:
    problems, major = _driver_problems(), cuda_major()
    if major is None:
        return problems
    supported = driver.probe().cuda_version
    if supported and supported[0] < major:
        problems.append(
            (
                f"the NVIDIA driver supports CUDA {supported[0]}, but this ONNX Runtime needs CUDA {major}",
                f"Update the driver, or install an onnxruntime-gpu built for CUDA {supported[0]}.",
            )
        )
    # In the order in which they depend on each other.
    parts = {"cudart": major, "cublasLt": major, "cublas": major, "curand": _CURAND_MAJOR}
    if cudnn:
        parts["cudnn"] = _CUDNN_MAJOR
    if missing := unloadable(_file_name(stem, version) for stem, version in parts.items()):
        problems.append(
            (
                f"CUDA {major}'s libraries do not load: {', '.join(missing)}",
                f'Install them for {sys.executable}: pip install "onnxruntime-gpu[cuda,cudnn]"',
            )
        )
    # Only some releases link to cuFFT, whose own number is one behind CUDA's.
    load(_file_name("cufft", major - 1))
    load(f"nvrtc64_{major}0_0.dll" if WINDOWS else _file_name("nvrtc", major))  # A few kernels ask for it.
    return problems


def unloadable(names: Iterable[str]) -> list[str]:
    return [name for name in names if load(name) is None]


@functools.cache
def load(name: str) -> ctypes.CDLL | None:
    """Load a library, which the provider then finds already loaded.

    Wheels come first, as in the runtime's own preloading: cuDNN has one file name for CUDA 12 and 13.
    """
    for candidate in (*(str(folder / name) for folder in _wheel_folders()), name):
        try:
            # On Windows the default mode leaves out PATH, where NVIDIA's installers put their libraries.
            return ctypes.CDLL(candidate, winmode=0 if candidate == name else None)
        except OSError:
            continue
    return None


def _file_name(stem: str, version: int) -> str:
    return f"{stem}64_{version}.dll" if WINDOWS else f"lib{stem}.so.{version}"


def _driver_problems() -> list[Problem]:
    found = driver.probe()
    return [(found.problem, found.hint)] if found.problem else []


def _wheel_folders() -> list[Path]:
    found = (path for root in sys.path if root for part in _WHEEL_FOLDERS for path in Path(root).glob(part))
    return [path for path in found if path.is_dir()]


def _runtime_file(name: str) -> Path | None:
    spec = importlib.util.find_spec("onnxruntime")
    path = Path(spec.origin).parent / "capi" / name if spec and spec.origin else None
    return path if path and path.is_file() else None


def _bindings() -> dict[str, str]:
    try:
        return {BINDINGS: importlib.metadata.version(BINDINGS)}
    except importlib.metadata.PackageNotFoundError:
        return {}
