"""The C compiler, and ONNX Runtime's headers, which no wheel holds."""

from pathlib import Path

from rig.cache import cached, find_tool, require_linux_x86_64, run

NATIVE = Path(__file__).parent / "native"
HEADERS_PACKAGE = "onnxruntime-cpp=1.24.2=*_cpu"


def headers() -> Path:
    """The folder that holds `onnxruntime_c_api.h`."""
    require_linux_x86_64()

    def install(folder):
        conda = find_tool("micromamba", "mamba", "conda", purpose="fetch ONNX Runtime's headers")
        channel = ["--override-channels", "--channel", "conda-forge"]
        run(conda, "create", "--yes", "--no-deps", *channel, "--prefix", folder / "env", HEADERS_PACKAGE)

    return cached("headers", [HEADERS_PACKAGE], install) / "env/include/onnxruntime/core/session"


def find_compiler():
    require_linux_x86_64()
    return find_tool("cc", "gcc", "clang", purpose="build the test rig's C libraries")


def compile_library(library, *arguments):
    flags = ["-shared", "-fPIC", "-O2", "-std=gnu11", "-pthread", "-Wall", "-Werror"]
    run(find_compiler(), *flags, "-o", library, *arguments)


def compile_provider(library, *arguments):
    """Build a library against the runtime's headers. Nothing is linked: the runtime hands over its API."""
    find_compiler()  # Before the download, which is of no use without one.
    compile_library(library, "-isystem", headers(), *arguments)
