"""Windows' own builds of Python, ONNX Runtime and Orchestra, under Wine."""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import tomllib
from huggingface_hub import hf_hub_download

from rig.cache import Unavailable, cached, find_tool, require_linux_x86_64, run
from rig.zoo import zoo_model

ROOT = Path(__file__).resolve().parents[2]
LOADER = Path("/usr/lib/wine/wine64")

_INSTALL = ["apt-get", "install", "--yes", "--no-install-recommends", "wine", "wine64", "binutils"]
_PYTHON = "python=3.11"
_UV = "uv>=0.8"
_TEST_TOOLS = ["hypothesis", "pip", "pytest", "pytest-xdist"]
_OPENVINO = ["onnxruntime-openvino==1.24.1", "openvino==2025.4.1"]
_WINDOWS_ML = ["windowsml[with-ort]==2.5.*"]
# numpy needs functions that only Microsoft's C runtime has. A crash must not start Wine's debugger.
_OVERRIDES = (
    "mscoree,mshtml=;winemenubuilder.exe,winedbg.exe=d;ucrtbase,msvcp140,msvcp140_1,msvcp140_2,"
    "msvcp140_atomic_wait,vcruntime140,vcruntime140_1,concrt140=n,b"
)
# It lasts until its pipe closes, as this process ends. Wine's services end a few seconds later.
_KEEP_DESKTOP = "import ctypes, os; ctypes.windll.user32.GetDesktopWindow(); print(flush=True); os.read(0, 1)"


def windows_path(path) -> str:
    return "Z:" + str(Path(path).resolve()).replace("/", "\\")


class Wine:
    """One prefix, with Windows' Python beside it."""

    def __init__(self, folder: Path):
        self.folder = folder
        self._keeper = None
        # Each of Python's own variables would hide a fault, or name a folder of Linux's packages.
        self.environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith("PYTHON")},
            "LC_ALL": "C.UTF-8",
            "ORT_DISABLE_TELEMETRY": "1",
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": _OVERRIDES,
            "WINEPREFIX": str(folder / "prefix"),
        }

    def start(self):
        """Start Wine's services and desktop apart from any command, whose pipes they would hold open."""
        if self._keeper is None:
            self.quietly("cmd", "/c", "exit")
            command = [LOADER, self.folder / "python/python.exe", "-c", _KEEP_DESKTOP]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
            self._keeper = subprocess.Popen(command, env=self.environment, start_new_session=True, **pipes)
            self._keeper.stdout.readline()

    def quietly(self, *command):
        null = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        subprocess.run([LOADER, *command], env=self.environment, check=True, start_new_session=True, **null)

    def call(self, *command, cwd=None) -> int:
        """Run a Windows program, and give its exit status. Python there cannot write to a file of Linux's."""
        self.start()
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        process = subprocess.Popen([LOADER, *command], env=self.environment, cwd=cwd, **pipes)
        # Not until the end of the pipe, which a process that the program left behind could hold for ever.
        copier = threading.Thread(target=_show, args=[process.stdout.fileno()], daemon=True)
        copier.start()
        process.wait()
        copier.join(timeout=5)
        return process.returncode

    def check(self, *command):
        if status := self.call(*command):
            raise RuntimeError(f"{' '.join(map(str, command))} exited with {status} under Wine")

    def interpreter(self, name: str, requirements: list[str], owner: str = "") -> Path:
        """The python.exe of a virtual environment. Those of different owners share their requirements."""
        packages = cached(f"wine-{name}-packages", requirements, lambda into: _download(requirements, into))

        def make(folder):
            self.check(self.folder / "python/python.exe", "-m", "venv", "--without-pip", windows_path(folder))
            site = folder / "Lib/site-packages"
            shutil.copytree(packages, site, copy_function=os.link, dirs_exist_ok=True)

        return cached(f"wine-{name}", [str(self.folder), str(packages), owner], make) / "Scripts/python.exe"

    def orchestra(self) -> Path:
        """Install this tree's wheel, and give the python.exe that has it."""
        project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
        requirements = [*project["dependencies"], *project["optional-dependencies"].get("lab", ())]
        python = self.interpreter("orchestra", [*requirements, *_TEST_TOOLS], owner=str(ROOT))
        with tempfile.TemporaryDirectory() as folder:
            _uv("build", "--quiet", "--python", sys.executable, "--out-dir", folder, ROOT)
            (wheel,) = Path(folder).glob("*.whl")
            flags = ["--quiet", "--no-index", "--no-deps", "--force-reinstall", "--no-warn-script-location"]
            self.check(python, "-m", "pip", "--isolated", "install", *flags, windows_path(wheel))
        return python

    def openvino(self) -> Path:
        """The python.exe of an environment that holds Intel's own build of ONNX Runtime."""
        return self.interpreter("openvino", _OPENVINO)


def _show(descriptor):
    with open(1, "wb", closefd=False) as screen:
        while data := os.read(descriptor, 2**16):
            screen.write(data)
            screen.flush()


def wine() -> Wine:
    require_linux_x86_64()
    _require_wine()
    return Wine(cached("wine", [_PYTHON, _OVERRIDES, str(LOADER.stat().st_mtime)], _build))


def _require_wine():
    if LOADER.exists():
        return
    if os.geteuid() or not shutil.which("apt-get"):
        raise Unavailable(f"Wine is needed, as Debian or Ubuntu installs it: sudo {' '.join(_INSTALL)}")
    print(f"Installing Wine: {' '.join(_INSTALL)}", flush=True)
    run("apt-get", "update")
    run("env", "DEBIAN_FRONTEND=noninteractive", *_INSTALL)


def _build(folder):
    conda = find_tool("micromamba", purpose="fetch Python for Windows")
    channel = ["--override-channels", "--channel", "conda-forge"]
    run(conda, "create", "--yes", "--platform", "win-64", *channel, "--prefix", folder / "python", _PYTHON)
    for name in ("lib", "bin"):  # Laid out for Linux. To Wine, the first would hide `Lib`.
        shutil.rmtree(folder / "python" / name, ignore_errors=True)
    (folder / "prefix").mkdir()
    Wine(folder).quietly("winecfg", "-v", "win10")
    # Rust's libraries, such as pydantic's, take random numbers from a DLL that Wine 8 lacks.
    library = folder / "prefix/drive_c/windows/system32/bcryptprimitives.dll"
    if not library.exists():
        exports = folder / "bcryptprimitives.def"
        exports.write_text("EXPORTS\nProcessPrng = advapi32.SystemFunction036\n", encoding="utf-8")
        linker = find_tool("ld", purpose="link a DLL")
        run(linker, "-m", "i386pep", "--shared", "-e", "0", "-o", library, exports)


def _download(requirements, folder):
    """pip would read each package's conditions as Linux, whatever platform it is asked for."""
    target = ["--python-platform", "x86_64-pc-windows-msvc", "--python-version", "3.11", "--target", folder]
    _uv("pip", "install", "--python", sys.executable, "--only-binary", ":all:", *target, *requirements)


def _uv(*arguments):
    def install(folder):
        run(sys.executable, "-m", "pip", "install", "--target", folder, _UV)

    run(cached("uv", [_UV], install) / "bin/uv", "--no-cache", *arguments)


def _transformer():
    """Under a name of its own, since the Hub's cache is made of links, which Wine lacks."""
    repository = "Xenova/all-MiniLM-L6-v2"

    def download(folder):
        hf_hub_download(repository, "onnx/model.onnx", local_dir=folder)

    return cached("wine-minilm", [repository], download) / "onnx/model.onnx"


def main(arguments):
    """Run Windows' Python with Orchestra installed: `python -m rig.wine -m orchestra providers`."""
    windows = wine()
    python = windows.orchestra()
    windows.environment["OPENVINO_PYTHON"] = windows_path(windows.openvino())
    windows.environment["WINDOWS_ML_PYTHON"] = windows_path(windows.interpreter("windows-ml", _WINDOWS_ML))
    windows.environment["REAL_CNN"] = windows_path(zoo_model("resnet18"))
    windows.environment["REAL_TRANSFORMER"] = windows_path(_transformer())
    # With -P, the wheel is what is imported, and never the tree.
    return windows.call(python, "-P", *arguments)


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except Unavailable as reason:
        sys.exit(f"error: {reason}")
