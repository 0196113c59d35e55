"""Set up .venv and do one of the project's tasks, on any system: `python tasks.py test`.

It needs only Python 3.11 or later. Further arguments go to the task's last command.
"""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if sys.platform == "win32" else "bin")

IN_PARALLEL = "-n auto --dist worksteal"
# What bears on the system. Each command takes several times longer under Wine, so the rest is left out.
ON_WINDOWS = """
    tests/system tests/base tests/config tests/protocol/test_tensors_and_codec.py
    tests/cli/test_report_command.py tests/commands/test_conformance_files.py tests/engine/test_library.py
    tests/engine/test_faults.py::test_a_native_crash_names_the_signal_and_the_phase
    tests/engine/test_faults.py::test_a_request_that_never_ends_is_killed[loop]
"""
# Each has the extra that it needs, and its commands, in which no argument holds a space.
TASKS = {
    "run": ("", ["orchestra run configs/npu.toml"]),
    "test": ("dev", [f"python -m pytest {IN_PARALLEL} -m not(slow)"]),
    "test-slow": ("dev", [f"python -m pytest {IN_PARALLEL} -m slow"]),
    "test-windows": ("dev", [f"python -m rig.wine -m pytest {IN_PARALLEL} -p no:cacheprovider {ON_WINDOWS}"]),
    "lint": (
        "dev",
        [
            "ruff check .",
            "ruff format --check .",
            "lint-imports",
            "mypy --platform linux",
            "mypy --platform win32 --cache-dir .mypy_cache/win32",
            "mypy --platform darwin --cache-dir .mypy_cache/darwin",
        ],
    ),
    "bench": ("bench", ["python benchmarks/against_native.py", "python benchmarks/start_up.py"]),
}


def call(*command):
    if status := subprocess.call(command, cwd=ROOT):
        sys.exit(status)


def install(extra):
    """Install the project into .venv, unless that has been done since pyproject.toml last changed."""
    marker = VENV / (f".installed-{extra}" if extra else ".installed")
    if marker.exists() and marker.stat().st_mtime >= (ROOT / "pyproject.toml").stat().st_mtime:
        return
    print(f"Installing into {VENV}", flush=True)
    call(sys.executable, "-m", "venv", VENV)
    call(BIN / "python", "-m", "pip", "install", "--quiet", "--editable", f".[{extra}]" if extra else ".")
    marker.touch()


def main(name="", *arguments):
    if name not in TASKS:
        sys.exit(f"usage: python tasks.py {{{','.join(TASKS)}}} [ARGUMENT...]")
    if sys.version_info < (3, 11):
        sys.exit(f"Orchestra needs Python 3.11 or later, and this is {sys.version.split()[0]}")
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    # The tests start hundreds of processes, each of which would compile Orchestra afresh.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    extra, lines = TASKS[name]
    install(extra)
    if name in ("test-windows", "bench"):
        os.environ["PYTHONPATH"] = str(ROOT / "tests")
    commands = [line.split() for line in lines]
    commands[-1] += arguments
    for program, *words in commands:
        print(program, *words, flush=True)
        call(BIN / program, *words)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
