"""Do-nothing CUDA and TensorRT libraries, over which the real providers and cuda-bindings load.

No kernel runs and no engine is built, so outputs and timings mean nothing. TensorRT makes a session only
when the model's operators are in `trt_op_types_to_exclude`. Calls are appended to the file that
`STUB_TRACE` names, as the function and then its stream, its size in bytes, or 0.
"""

import re
from pathlib import Path

from rig.cache import cached, find_tool, run
from rig.compiler import NATIVE, compile_library, find_compiler
from rig.runtimes import REQUIREMENTS, interpreter

# Which library owes a symbol that carries no version to say so.
OWNERS = {
    "libcuda": r"cu[A-Z]",
    "libnvonnxparser": r"\w*NvOnnx",
    "libnvinfer": r"[a-z]\w*(Infer|PluginRegistry)",
}


def cuda_stubs() -> Path:
    """A folder to put on the `LD_LIBRARY_PATH` of `interpreter("gpu")`."""
    find_compiler()

    def build(folder):
        capi = next(interpreter("gpu").parents[1].glob("lib/*/site-packages/onnxruntime/capi"))
        providers = [capi / f"libonnxruntime_providers_{name}.so" for name in ("cuda", "tensorrt")]
        for soname, symbols in wanted_symbols(providers).items():
            build_stub(folder / soname, symbols)

    return cached("cuda", [*sorted((NATIVE / "cuda").iterdir()), Path(__file__), *REQUIREMENTS["gpu"]], build)


def wanted_symbols(providers):
    """The symbols that the providers take from each of NVIDIA's libraries, by its soname."""
    readelf = find_tool("readelf", purpose="list what the CUDA provider links to")
    listing = run(readelf, "--wide", "--dynamic", "--dyn-syms", *providers)
    sonames = {"libcuda.so.1", *re.findall(r"\(NEEDED\).*\[(lib(?:cu|nv).*)\]", listing)}
    undefined = set(re.findall(r" UND (\w+)(?:@(\S+))?", listing))

    def owes(soname, symbol, version):
        pattern = OWNERS.get(stem(soname))
        return version == soname if version else pattern and re.match(pattern, symbol)

    return {
        soname: sorted({symbol for symbol, version in undefined if owes(soname, symbol, version)})
        for soname in sonames
    }


def stem(soname):
    return soname.partition(".")[0]


def build_stub(library, symbols):
    """Every symbol returns 0, unless the library's file in native/cuda gives it a body."""
    defaults = library.with_name(f"{stem(library.name)}_defaults.c")
    lines = [f"__attribute__((weak)) long {symbol}(void) {{ return 0; }}\n" for symbol in symbols]
    defaults.write_text("".join(lines), encoding="utf-8")
    bodies = (NATIVE / "cuda").glob(f"{stem(library.name)}.c")
    compile_library(library, defaults, *bodies, "-ldl", f"-Wl,-soname,{library.name}", "-Wl,--default-symver")
