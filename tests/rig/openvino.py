"""Make the real OpenVINO plugin list the CPU on a host that is not Intel's."""

import importlib.metadata
import json
import os
from pathlib import Path

from rig.cache import Unavailable, cached, require_linux_x86_64
from rig.compiler import NATIVE, compile_provider

MODULE = "onnxruntime_ep_openvino"
LIBRARY = "libonnxruntime_providers_openvino_plugin.so"

STAND_IN = '''\
"""The installed package, but for the library that it names. Made by the test rig."""

import runpy

globals().update((k, v) for k, v in runpy.run_path({real!r}).items() if not k.startswith("_"))


def get_library_path():
    return {wrapper!r}
'''


def openvino_environment() -> dict[str, str]:
    """The variables to add so that `get_library_path()` names a library that lists the CPU."""
    require_linux_x86_64()
    try:
        # Not by import, which may already find the stand-in.
        package = Path(importlib.metadata.distribution(MODULE).locate_file(MODULE))
    except importlib.metadata.PackageNotFoundError:
        raise Unavailable("onnxruntime-ep-openvino is not installed") from None
    if "GenuineIntel" in Path("/proc/cpuinfo").read_text(encoding="utf-8"):
        return {}
    source = NATIVE / "intel_cpu.c"

    def build(folder):
        real_library = json.dumps(str(package / LIBRARY), ensure_ascii=False)
        # The plugin keeps pointers into the wrapper after the runtime has closed it.
        compile_provider(
            folder / LIBRARY, source, f"-DREAL_LIBRARY={real_library}", "-ldl", "-Wl,-z,nodelete"
        )
        module = STAND_IN.format(real=str(package / "__init__.py"), wrapper=str(folder / LIBRARY))
        (folder / f"{MODULE}.py").write_text(module, encoding="utf-8")

    folder = str(cached("openvino", [source, Path(__file__), str(package)], build))
    others = [path for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path not in ("", folder)]
    return {"PYTHONPATH": os.pathsep.join([folder, *others])}
