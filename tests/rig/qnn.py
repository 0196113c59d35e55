"""Qualcomm's own provider, whose x86-64 wheel holds the NPU's compiler and a simulator of it."""

import sys
from pathlib import Path

from rig.cache import ahead_of, cached, require_linux_x86_64, run

PROVIDER = "onnxruntime-qnn==2.7.*"


def qnn_package() -> Path:
    """A folder that holds `onnxruntime_qnn` and nothing else."""
    require_linux_x86_64()

    def install(folder):
        run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder, PROVIDER)

    return cached("qnn", [PROVIDER, sys.implementation.cache_tag], install)


def qnn_library() -> Path:
    return qnn_package() / "onnxruntime_qnn" / "libonnxruntime_providers_qnn.so"


def qnn_environment() -> dict[str, str]:
    """The variables under which a child process finds the package, as if the `qnn` extra were installed."""
    return {"PYTHONPATH": ahead_of("PYTHONPATH", qnn_package())}
