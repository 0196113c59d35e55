"""ONNX's own test cases, as Debian packages them."""

from pathlib import Path

from rig.cache import Unavailable, cached, find_tool, run

PACKAGE = "libonnx-testdata"
DATA = f"usr/share/{PACKAGE}/data"


def onnx_test_data() -> Path:
    """The folder that holds the suites: `node`, `simple`, `pytorch-converted` and so on."""
    installed = Path("/", DATA)
    if installed.is_dir():
        return installed

    def unpack(folder):
        apt_get, dpkg_deb = (find_tool(tool, purpose=f"fetch {PACKAGE}") for tool in ("apt-get", "dpkg-deb"))
        try:
            run(apt_get, "download", PACKAGE, cwd=folder)
        except RuntimeError as error:
            raise Unavailable(f"cannot fetch {PACKAGE}; try `apt-get update` first: {error}") from None
        (archive,) = folder.glob("*.deb")
        run(dpkg_deb, "--extract", archive, folder)
        archive.unlink()

    return cached("onnx-test-data", [PACKAGE], unpack) / DATA
