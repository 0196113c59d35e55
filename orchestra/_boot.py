"""Starts a child process: `python _boot.py MODULE LENT TIE [early]`.

LENT maps pure-Python packages to the folders that hold them. Only those become importable, so a vendor's
interpreter keeps its own numpy and onnxruntime and has nothing installed into it.
TIE is the token of what kills the child when the core dies. With `early`, the child is not needed yet,
and imports what the module's `AHEAD` names in the meantime.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import json
import sys
from importlib.machinery import ModuleSpec, PathFinder


class _Lender:
    def __init__(self, folders: dict[str, str]) -> None:
        self._folders = folders

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [self._folders[name]]) if name in self._folders else None


if __name__ == "__main__":
    if sys.version_info < (3, 10):  # noqa: UP036 - a vendor's interpreter may be older than we support.
        sys.exit(f"Orchestra's worker needs Python 3.10 or later; this is {sys.version.split()[0]}")
    if not getattr(sys.flags, "safe_path", False):
        del sys.path[0]  # This script's folder, whose `plugin` and `testing` must not shadow others.
    lent = json.loads(sys.argv[2])
    if "pluggy" in lent:  # Only a vendor's interpreter is lent it, and nothing may be written there.
        sys.dont_write_bytecode = True
    sys.meta_path.insert(0, _Lender(lent))
    gc.disable()
    from orchestra._system import system

    system.join(sys.argv[3])
    child = importlib.import_module(sys.argv[1])
    if "early" in sys.argv[4:]:
        with contextlib.suppress(Exception):  # The command that needs the module will report it.
            for name in child.AHEAD:
                importlib.import_module(name)
    gc.freeze()  # What is imported stays, so no collection need look at it.
    gc.enable()
    child.main()
