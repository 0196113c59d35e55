"""The real WebGPU provider on Mesa's software adapter: device memory and a queue, with no GPU."""

import sys
from pathlib import Path

from rig.cache import ahead_of, cached, find_tool, require_linux_x86_64, run

DRIVER = ["mesa-lavapipe=26.2", "libvulkan-loader"]
LOADER = "libvulkan.so.1"
PROVIDER = "onnxruntime-ep-webgpu==0.4.*"


def webgpu_package() -> Path:
    """A folder that holds `onnxruntime_ep_webgpu` and nothing else."""
    require_linux_x86_64()

    def install(folder):
        run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder, PROVIDER)

    return cached("webgpu", [PROVIDER], install)


def webgpu_environment() -> dict[str, str]:
    """The variables under which the provider can be imported, and finds the software adapter."""
    require_linux_x86_64()

    def install(folder):
        conda = find_tool("micromamba", "mamba", "conda", purpose="fetch a software Vulkan driver")
        channel = ["--override-channels", "--channel", "conda-forge"]
        run(conda, "create", "--yes", *channel, "--prefix", folder / "env", *DRIVER)
        # Alone in a folder, so that conda's C++ library does not stand in for the system's.
        (folder / "loader").mkdir()
        (folder / "loader" / LOADER).symlink_to(folder / "env/lib" / LOADER)

    folder = cached("lavapipe", DRIVER, install)
    return {
        "PYTHONPATH": ahead_of("PYTHONPATH", webgpu_package()),
        "LD_LIBRARY_PATH": ahead_of("LD_LIBRARY_PATH", folder / "loader"),
        "VK_ICD_FILENAMES": str(next(folder.glob("env/share/vulkan/icd.d/lvp_icd*.json"))),
        "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1",
    }
