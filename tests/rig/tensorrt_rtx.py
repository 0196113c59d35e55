"""NVIDIA's real TensorRT-RTX provider over a stand-in driver. It compiles, and can run nothing."""

import json
import re
import sys
from pathlib import Path

from rig.cache import ahead_of, cached, find_tool, run
from rig.compiler import NATIVE, compile_library, compile_provider, find_compiler

PROVIDER = "onnxruntime-ep-nv-tensorrt-rtx-cu13==0.5.*"
MODULE = "onnxruntime_ep_nv_tensorrt_rtx"
LIBRARY = "libonnxruntime_providers_nv_tensorrt_rtx.so"

_NO_DEVICE = 100
_OWNERS = {"libcudart.so.13": r"(__)?cuda", "libcuda.so.1": r"cu[A-Z]", "libnvidia-ml.so.1": r"nvml"}
_PROBED = ("cuDriverGetVersion", "cuInit", "cuDeviceGetCount")  # By the cuda plugin.
_STAND_IN = '''\
"""The real package's start-up, beside a library that lists a GPU. Made by the test rig."""

__path__.append({package!r})
__file__ = {package!r} + "/__init__.py"
exec(open(__file__, encoding="utf-8").read())
'''


def tensorrt_rtx_package() -> Path:
    """A folder that holds NVIDIA's package and nothing else."""
    find_compiler()

    def install(folder):
        run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder, PROVIDER)

    return cached("tensorrt-rtx", [PROVIDER], install)


def tensorrt_rtx_environment() -> dict[str, str]:
    """The variables under which a child process finds the package, the driver and one GPU."""
    installed = tensorrt_rtx_package()
    package = installed / MODULE

    def build(folder):
        users = [package / name for name in (LIBRARY, "libtensorrt_plugins.so", "libtensorrt_shim.so")]
        listing = run(find_tool("nm", purpose="list what TensorRT-RTX links to"), "-Du", *users)
        symbols = sorted({*re.findall(r" U (\w+)", listing), *_PROBED})
        for soname, pattern in _OWNERS.items():
            _build_stand_in(folder / soname, [symbol for symbol in symbols if re.match(pattern, symbol)])
        (folder / MODULE).mkdir()
        (folder / MODULE / "__init__.py").write_text(_STAND_IN.format(package=str(package)), encoding="utf-8")
        real_library = json.dumps(str(package / LIBRARY), ensure_ascii=False)
        flags = [f"-DREAL_LIBRARY={real_library}", "-ldl", "-Wl,-z,nodelete"]
        compile_provider(folder / MODULE / LIBRARY, NATIVE / "rtx/gpu.c", *flags)
        for metadata in installed.glob("*.dist-info"):
            (folder / metadata.name).symlink_to(metadata)

    key = [*sorted((NATIVE / "rtx").iterdir()), Path(__file__), str(package)]
    folder = cached("tensorrt-rtx-driver", key, build)
    return {variable: ahead_of(variable, folder) for variable in ("PYTHONPATH", "LD_LIBRARY_PATH")}


def _build_stand_in(library, symbols):
    """Every symbol says that there is no device, unless the library's file in native/rtx gives it a body."""
    stem = library.name.partition(".")[0]
    defaults = library.with_name(f"{stem}_defaults.c")
    lines = [f"__attribute__((weak)) int {symbol}(void) {{ return {_NO_DEVICE}; }}\n" for symbol in symbols]
    defaults.write_text("".join(lines), encoding="utf-8")
    bodies = (NATIVE / "rtx").glob(f"{stem}.c")
    compile_library(library, defaults, *bodies, f"-Wl,-soname,{library.name}", "-Wl,--default-symver")
