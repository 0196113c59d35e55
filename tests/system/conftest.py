import contextlib
import os
import time

import psutil
import pytest


@pytest.fixture
def customize(tmp_path, monkeypatch):
    """Have some Python run at the start of the core, or of the "worker" or "preparer"."""
    (folder := tmp_path / "site").mkdir()
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep if "PYTHONPATH" in os.environ else None)

    def write(script, role="core"):
        word = "orchestra" if role == "core" else f"orchestra._{role}.main"
        with (folder / "sitecustomize.py").open("a", encoding="utf-8") as file:
            file.write(f"import sys\nif {word!r} in sys.orig_argv:\n    exec({script!r}, {{}})\n")

    return write


@pytest.fixture
def wait_for():
    def wait(condition, seconds=180):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.1)

    return wait


@pytest.fixture
def survivors(project):
    """List the processes that work in the project's folder. Any that the test leaves are killed."""

    def find():
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                program = "".join(process.cmdline()[:1])  # A dying process has no command line.
                if project.folder.samefile(process.cwd()) and "python" in program.lower():
                    found.append(process)
        return found

    yield find
    for process in find():
        with contextlib.suppress(psutil.Error):
            process.kill()


@pytest.fixture
def journal(project):
    """Give the bytes of the journal in a run folder, so far."""

    def read(folder="out"):
        path = project.folder / folder / "events.jsonl"
        return path.read_bytes() if path.exists() else b""

    return read


@pytest.fixture
def intel():
    """Session keys for the Windows build of onnxruntime-openvino."""
    if not (python := os.environ.get("OPENVINO_PYTHON")):
        pytest.skip("OPENVINO_PYTHON must name a python.exe that has onnxruntime-openvino")
    return {"provider": "openvino", "device": "CPU", "python": python}
