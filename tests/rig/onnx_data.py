"""ONNX's own test cases, as Debian packages them."""

from pathlib import Path

from rig.cache import debian_package

PACKAGE = "libonnx-testdata"
DATA = f"usr/share/{PACKAGE}/data"


def onnx_test_data() -> Path:
    """The folder that holds the suites: `node`, `simple`, `pytorch-converted` and so on."""
    installed = Path("/", DATA)
    if installed.is_dir():
        return installed

    return debian_package(PACKAGE, "onnx-test-data") / DATA
