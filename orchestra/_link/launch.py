"""How a child is started, and starting one ahead of need, so that its imports overlap the core's.

This is imported before anything slow, and so imports nothing that is.
"""

from __future__ import annotations

import atexit
import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from orchestra._system import system
from orchestra._system.interface import THREAD_TIE

ChildRole = Literal["worker", "preparer"]

_PACKAGE = Path(__file__).parent.parent


class Launch(NamedTuple):
    arguments: list[str]
    environment: dict[str, str]


def launch(
    role: ChildRole, python: str | None, lent: Mapping[str, str], *, telemetry: bool, tie: str
) -> Launch:
    """Give a child's command line and environment. `_boot.py` explains `lent` and `tie`."""
    packages = {"orchestra": str(_PACKAGE.parent), **lent}
    arguments = [python or sys.executable, str(_PACKAGE / "_boot.py"), f"orchestra._{role}.main"]
    arguments += [json.dumps(packages), tie]
    environment = os.environ | {"PYTHONIOENCODING": "utf-8:backslashreplace", "PYTHONUNBUFFERED": "1"}
    environment.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy's idle pool spins beside the lanes.
    if not telemetry:
        environment |= {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    return Launch(arguments, environment)


_waiting: dict[ChildRole, tuple[Launch, subprocess.Popen[bytes]]] = {}


def start_early() -> None:
    """Start a preparer and a worker as most configs want them. Call it once, from the main thread."""
    if not system.adopts_pipes:
        return
    atexit.register(_discard_waiting)
    roles: tuple[ChildRole, ...] = ("preparer", "worker")
    with contextlib.suppress(OSError):  # It is reported if starting the child in the usual way fails too.
        for role in roles:
            usual = launch(role, None, {}, telemetry=False, tie=THREAD_TIE)
            process = subprocess.Popen(
                [*usual.arguments, "early"],
                env=usual.environment,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                **system.child_options,
            )
            _waiting[role] = usual, process


def take_early(role: ChildRole, wanted: Launch) -> subprocess.Popen[bytes] | None:
    """Give the child that was started early, if it is just what is wanted. Any other is killed."""
    if role not in _waiting:
        return None
    usual, process = _waiting.pop(role)
    if usual == wanted:
        return process
    _discard(process)
    return None


def _discard_waiting() -> None:
    while _waiting:
        _discard(_waiting.popitem()[1][1])


def _discard(process: subprocess.Popen[bytes]) -> None:
    with process:
        process.kill()
