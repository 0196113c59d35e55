"""The providers that Windows ML has installed. Plugins turn to them when their own package is absent."""

from __future__ import annotations

import functools
import importlib.util
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from orchestra.plugin import Host, ProviderSetup, Settings

_LIBRARY = "Windows ML library"
_TIMEOUT_S = 120
_QUERY = Path(__file__).with_name("query.py")


@functools.cache
def find(runtime_name: str) -> ProviderSetup | None:
    """Set up a provider of the catalogue. Give None if this interpreter has no `windowsml` to ask."""
    if not importlib.util.find_spec("windowsml"):
        return None
    try:
        catalogue = _ask(runtime_name)
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        reason = "it did not answer" if isinstance(error, subprocess.TimeoutExpired) else error
        hint = "Vendors' providers need Windows 11 24H2 or later."
        return ProviderSetup(absent=f"Windows ML's catalogue cannot be read: {reason}", hint=hint)
    entry = next((each for each in catalogue if each["name"].lower() == runtime_name.lower()), None)
    if entry is None:
        offered = ", ".join(each["name"] for each in catalogue) or "none"
        hint = f"It offers: {offered}. Or install the vendor's own package for {sys.executable}."
        return ProviderSetup(absent=f"Windows ML offers no {runtime_name} on this machine", hint=hint)
    if entry["state"] == "NotPresent":
        return ProviderSetup(
            absent=f"Windows ML offers {runtime_name}, but has not downloaded it",
            hint=f'To download it, run: "{sys.executable}" "{_QUERY}" {runtime_name} --download',
        )
    if not entry["library"]:
        hint = "Update Windows and the device's driver."
        return ProviderSetup(absent=f"Windows ML names no library for {runtime_name}", hint=hint)
    return ProviderSetup(
        libraries={runtime_name: entry["library"]},
        # Windows updates providers by itself, so the version must be on record, and key the compile cache.
        facts={f"Windows ML {runtime_name}": entry["version"], _LIBRARY: entry["library"]},
        hint="It needs the runtime that windowsml[with-ort] installs.",
    )


def with_library(settings: Settings, host: Host) -> Settings:
    """Give the settings as if the user had named the library that the catalogue gave."""
    return replace(settings, library=settings.library or host.facts.get(_LIBRARY))


def _ask(runtime_name: str) -> list[dict[str, str]]:
    """Ask in a child process, since some drivers crash the one that closes the catalogue."""
    done = subprocess.run(
        [sys.executable, "-B", str(_QUERY), runtime_name],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=_TIMEOUT_S,
    )
    if done.returncode:
        raise OSError(done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}")
    return list(json.loads(done.stdout.strip().rpartition("\n")[2]))
