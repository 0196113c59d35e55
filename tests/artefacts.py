"""What Wine does unlike Windows. A test skips under Wine only by naming one of these."""

import ctypes
import sys

import pytest

WINDOWS = sys.platform == "win32"
WINE = WINDOWS and hasattr(ctypes.WinDLL("ntdll"), "wine_get_version")
ARTEFACTS = {
    "links": "making a symbolic link or a junction reports success, and makes nothing",
    "handles": "a process's handles are counted as 0",
    "ctrl-break": "Ctrl-Break cannot be sent",
}

on_windows = pytest.mark.skipif(not WINDOWS, reason="needs Windows: `make test-windows` runs it")


def not_under_wine(artefact):
    return pytest.mark.skipif(WINE, reason=f"Wine's artefact, {artefact}: {ARTEFACTS[artefact]}")
