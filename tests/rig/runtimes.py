"""Interpreters that hold one build of ONNX Runtime and numpy, as a vendor's environment would."""

import sys
from pathlib import Path

from rig.cache import cached, require_linux_x86_64, run

REQUIREMENTS = {
    "openvino": ["onnxruntime-openvino==1.24.1"],
    "old": ["onnxruntime==1.23.2"],
    "gpu": ["onnxruntime-gpu==1.32.0", "cuda-bindings>=13,<14", "cuda-pathfinder"],
}


def interpreter(name: str) -> Path:
    """The `python` of the environment called `name` in REQUIREMENTS."""
    require_linux_x86_64()
    requirements = [*REQUIREMENTS[name], "numpy"]

    def install(folder):
        run(sys.executable, "-m", "venv", "--without-pip", folder)
        pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
        # Without the runtime's other dependencies, so that a worker which leans on one is caught.
        run(*pip, "install", "--no-deps", *requirements)

    return cached(f"python-{name}", [*requirements, sys.version, sys.base_prefix], install) / "bin/python"
