"""Seeing what Python code does to the machine, through the interpreter's audit events."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Iterator
from typing import Any

_EFFECTS = {
    "ctypes.dlopen": "loads the library",
    "subprocess.Popen": "runs",
    "os.system": "runs",
    "os.putenv": "sets the environment variable",
    "os.unsetenv": "unsets the environment variable",
    "os.chdir": "changes folder to",
    "os.mkdir": "makes the folder",
    "os.remove": "removes",
    "os.rename": "renames",
}
_READS = ("open", "os.listdir", "os.scandir")
_HARDWARE = ("/dev/", "/sys/", "/proc/")
_WRITING = os.O_WRONLY | os.O_RDWR

_watchers: list[list[str]] = []


@contextlib.contextmanager
def watching() -> Iterator[list[str]]:
    """Gives a list that fills with what the body does. Reading ordinary files is no effect."""
    _install()
    had_runtime = "onnxruntime" in sys.modules
    effects: list[str] = []
    _watchers.append(effects)
    try:
        yield effects
    finally:
        _watchers.pop()
        if "onnxruntime" in sys.modules and not had_runtime:
            effects[:] = ["imports onnxruntime"]


@functools.cache
def _install() -> None:
    sys.dont_write_bytecode = True  # Or a late import would look like a hook that writes files.
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if not _watchers:
        return
    if event == "socket.__new__":
        _watchers[-1].append("opens a socket")
    elif (event in _EFFECTS or event in _READS) and isinstance(arguments[0], str | bytes | os.PathLike):
        subject = os.fsdecode(arguments[0])
        if event in _EFFECTS:
            _watchers[-1].append(f"{_EFFECTS[event]} {subject}")
        elif event == "open" and arguments[2] & _WRITING:
            _watchers[-1].append(f"writes {subject}")
        elif f"{subject}/".startswith(_HARDWARE):
            _watchers[-1].append(f"reads {subject}")
